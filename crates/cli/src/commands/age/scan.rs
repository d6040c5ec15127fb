//! What a cold `grep -r` of a tree costs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use super::{run_tool, run_tool_allowing};
use crate::call::{Connection, Context, Operation};
use crate::commands::stats::Sample;
use crate::commands::sync::MakeDurable;
use crate::failure::{About, Result};
use crate::mount_table;
use crate::place::Place;

const DROP_CACHES: &str = "/proc/sys/vm/drop_caches";
/// A plain hard disk, on which scattered data shows whatever the real device is.
const DISK_SECONDS_PER_REQUEST: f64 = 0.005;
const DISK_BYTES_PER_SECOND: f64 = 100e6;

/// The counts are absent when the file system has no device that keeps them.
#[derive(Serialize)]
pub(super) struct Cost {
    pub(super) seconds: f64,
    pub(super) reads: Option<u64>,
    read_bytes: Option<u64>,
    /// What those reads would take on a hard disk.
    pub(super) disk_seconds: Option<f64>,
}

pub(super) struct Scanner {
    directory: PathBuf,
    cooling: Cooling,
}

enum Cooling {
    Command(String),
    DropCaches,
    Impossible,
}

impl Scanner {
    pub(super) fn new(directory: &Path, cold_command: Option<String>) -> Self {
        let is_in_memory = rustix::fs::statfs(directory).is_ok_and(|status| status.f_type == libc::TMPFS_MAGIC);
        let cooling = match cold_command {
            Some(command) => Cooling::Command(command),
            None if !is_in_memory && File::options().write(true).open(DROP_CACHES).is_ok() => Cooling::DropCaches,
            None => Cooling::Impossible,
        };
        Self { directory: directory.to_owned(), cooling }
    }

    pub(super) fn can_be_cold(&self) -> bool {
        !matches!(self.cooling, Cooling::Impossible)
    }

    pub(super) fn cost(&self, tree: &Path) -> Result<Cost> {
        self.cool()?;
        // Loading grep itself is not part of the scan.
        run_tool(Command::new("grep").arg("--version"))?;
        let (before, start) = (self.traffic()?, Instant::now());
        let mut grep = Command::new("grep");
        run_tool_allowing(grep.env("LC_ALL", "C").args(["-rlF", "--", "text that no file holds\x01"]).arg(tree), 1)?;
        let seconds = start.elapsed().as_secs_f64();
        let (reads, read_bytes) =
            before.zip(self.traffic()?).map(|(before, after)| (after.0 - before.0, after.1 - before.1)).unzip();
        let disk_seconds = reads
            .zip(read_bytes)
            .map(|(reads, bytes)| reads as f64 * DISK_SECONDS_PER_REQUEST + bytes as f64 / DISK_BYTES_PER_SECOND);
        Ok(Cost { seconds, reads, read_bytes, disk_seconds })
    }

    fn cool(&self) -> Result<()> {
        rustix::fs::syncfs(File::open(&self.directory)?)?;
        if let Some(server) = self.server()? {
            server.call(&MakeDurable { reclaim: false })?;
        }
        match &self.cooling {
            Cooling::Command(command) => {
                run_tool(Command::new("sh").args(["-c", command])).about("--cold-command")?;
            }
            Cooling::DropCaches => fs::write(DROP_CACHES, "3").about(DROP_CACHES)?,
            Cooling::Impossible => {}
        }
        self.server()?.map_or(Ok(()), |server| server.call(&EmptyCache))
    }

    /// The server, if the file system is pandofs. It is looked up each time because cooling may remount it.
    fn server(&self) -> Result<Option<Connection>> {
        let place = Place::followed(&self.directory)?;
        place.mount().map(|_| place.connect(Access::Read)).transpose()
    }

    /// The requests and bytes read from the device so far.
    fn traffic(&self) -> Result<Option<(u64, u64)>> {
        if let Some(server) = self.server()? {
            let device = server.call(&Sample)?.device;
            return Ok(Some((device.reads, device.read_bytes)));
        }
        // Btrfs hides its device behind a number of its own, so the name of the mount's source is tried too.
        let source = || {
            let mut findmnt = Command::new("findmnt");
            let source = run_tool(findmnt.args(["-nvo", "SOURCE", "-T"]).arg(&self.directory)).ok()?;
            block_traffic(rustix::fs::stat(source.lines().last()?).ok()?.st_rdev)
        };
        Ok(block_traffic(mount_table::device_of(&self.directory)?).or_else(source))
    }
}

/// The kernel counts in sectors of 512 bytes, whatever the device's own are.
fn block_traffic(device: u64) -> Option<(u64, u64)> {
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let counts = fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).ok()?;
    let count = |index| counts.split_whitespace().nth(index)?.parse::<u64>().ok();
    Some((count(0)?, count(2)? * 512))
}

/// Empties the server's own cache, which the kernel knows nothing of.
#[derive(Serialize, Deserialize)]
pub(crate) struct EmptyCache;

impl Operation for EmptyCache {
    const NAME: &str = "empty-cache";
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        context.volume.drop_cache();
        Ok(())
    }
}
