//! The disk under test: a loop device over a file of ours, with no cache of its own.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cgroup::Throttle;
use crate::system::{self, run, warn_on};

/// The baseline of a general-purpose cloud volume.
const THROTTLED_REQUESTS_PER_SECOND: u64 = 3000;
const THROTTLED_BYTES_PER_SECOND: u64 = 125_000_000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Speed {
    /// As fast as the disk that holds the scratch directory
    Local,
    /// 3,000 requests and 125 MB a second, in each direction
    Throttled,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Traffic {
    pub reads: u64,
    pub read_bytes: u64,
    pub writes: u64,
    pub written_bytes: u64,
}

impl Traffic {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            reads: self.reads - earlier.reads,
            read_bytes: self.read_bytes - earlier.read_bytes,
            writes: self.writes - earlier.writes,
            written_bytes: self.written_bytes - earlier.written_bytes,
        }
    }
}

struct Loop(PathBuf);

impl Loop {
    fn over(backing: &Path) -> Result<Self> {
        let device = Self(run!("losetup", "--find", "--show", "--direct-io=on", backing)?.trim().into());
        let is_direct = system::read(device.attribute("loop/dio"))?.trim() == "1";
        ensure!(is_direct, "{} does not take direct I/O, so no read would be cold", backing.display());
        // File systems lay themselves out differently on what they take for a spinning disk.
        system::write(device.attribute("queue/rotational"), "0")?;
        Ok(device)
    }

    fn attribute(&self, name: &str) -> PathBuf {
        Path::new("/sys/block").join(self.0.file_name().unwrap_or_default()).join(name)
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        warn_on(run!("losetup", "--detach", &self.0));
    }
}

pub struct Disk {
    top: Loop,
    /// Dropped after the device above it, and the throttle before its device.
    _beneath: Option<(Throttle, Loop)>,
}

/// Writes all of a backing file, so that no file system pays for the host's allocation.
pub fn make_backing(path: &Path, size_mib: u64) -> Result<()> {
    let (target, count) = (format!("of={}", path.display()), format!("count={}", size_mib.div_ceil(8)));
    run!("dd", "if=/dev/zero", target, "bs=8M", count, "oflag=direct", "conv=fsync").map(drop)
}

impl Disk {
    pub fn attach(backing: &Path, speed: Speed) -> Result<Self> {
        let device = Loop::over(backing)?;
        if speed == Speed::Local {
            return Ok(Self { top: device, _beneath: None });
        }
        let number = system::read(device.attribute("dev"))?;
        let throttle = Throttle::new(number.trim(), THROTTLED_REQUESTS_PER_SECOND, THROTTLED_BYTES_PER_SECOND)
            .context("cannot throttle the disk; --disks local does without")?;
        // A real disk sees requests after the kernel has joined adjacent ones. A second device on top does that.
        let disk = Self { top: Loop::over(&device.0)?, _beneath: Some((throttle, device)) };

        let start = Instant::now();
        run!("dd", format!("if={}", disk.path().display()), "of=/dev/null", "bs=1M", "count=128", "iflag=direct")?;
        let bytes_per_second = f64::from(128 << 20) / start.elapsed().as_secs_f64();
        ensure!(bytes_per_second < 1.25 * THROTTLED_BYTES_PER_SECOND as f64, "the throttle has no effect");
        Ok(disk)
    }

    pub fn path(&self) -> &Path {
        &self.top.0
    }

    pub fn traffic(&self) -> Result<Traffic> {
        let text = system::read(self.top.attribute("stat"))?;
        let fields = text.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
        let [reads, _, read_sectors, _, writes, _, written_sectors] =
            *fields.first_chunk().context("short stat file")?;
        Ok(Traffic { reads, read_bytes: read_sectors * 512, writes, written_bytes: written_sectors * 512 })
    }
}
