//! `umount.fuse.pandofs`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use clap::Parser;
use rustix::mount::UnmountFlags;

use super::{MOUNT_FAILURE, Namespace};
use crate::commands::unmount;
use crate::failure::Result;
use crate::output::{note, shown};

/// People force an unmount, or make it lazy, when a server may never answer. It is given this long to sync.
const SYNC_PATIENCE: Duration = Duration::from_secs(3);

const UNMOUNT_EXAMPLES: &str = "\
Examples:
  umount /srv/work";

/// Unmount a pandofs volume for umount(8)
///
/// The kernel does not wait for a FUSE server. With this helper, umount returns only when everything is durable.
#[derive(Parser)]
#[command(name = "umount.fuse.pandofs", version, after_help = UNMOUNT_EXAMPLES)]
pub(super) struct UnmountHelper {
    /// Detach the mount even if it is busy; the server stays until its last file is closed
    #[arg(short)]
    lazy: bool,
    /// If the mount is busy or its server does not answer, cut the server off
    #[arg(short)]
    force: bool,
    #[command(flatten)]
    namespace: Namespace,
    /// Accepted and ignored, as are -r and -v
    #[arg(short = 'n', short_aliases = ['r', 'v'], action = clap::ArgAction::Count)]
    ignored: u8,
    /// Accepted and ignored
    #[arg(short = 't', value_name = "TYPE")]
    kind: Option<String>,
    /// The mount point
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl UnmountHelper {
    pub(super) fn run(self) -> Result<()> {
        self.namespace.enter().and_then(|()| self.unmount()).map_err(|failure| failure.status(MOUNT_FAILURE))
    }

    fn unmount(&self) -> Result<()> {
        if !self.lazy && !self.force {
            return unmount::unmount(&self.directory);
        }
        let stuck = sync_briefly(&self.directory)?;
        if stuck.is_some() {
            note(format!(
                "{}: the server has not answered, so the last changes may not be durable yet",
                shown(&self.directory)
            ));
        } else if !self.lazy && unmount::unmount(&self.directory).is_ok() {
            return Ok(());
        }
        let mut flags = UnmountFlags::empty();
        flags.set(UnmountFlags::DETACH, self.lazy);
        flags.set(UnmountFlags::FORCE, self.force);
        let unmount = || Ok(pandofs_fuse::unmount_with(&self.directory, flags)?);
        match (unmount(), stuck) {
            // The sync itself kept the mount busy, and cutting the server off has ended it.
            (Err(_), Some(mut sync)) if self.force && rustix::process::geteuid().is_root() => {
                sync.wait().map_err(Into::into).and_then(|_| unmount())
            }
            (outcome, _) => outcome,
        }
    }
}

/// Syncs in another process, since a request that a server has taken cannot be given up. Returns that if it is stuck.
fn sync_briefly(directory: &Path) -> io::Result<Option<Child>> {
    let mut sync = Command::new("/proc/self/exe");
    sync.arg0("pandofs").args(["sync", "--"]).arg(directory).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut sync, deadline) = (sync.spawn()?, Instant::now() + SYNC_PATIENCE);
    while sync.try_wait()?.is_none() {
        if Instant::now() > deadline {
            return sync.kill().map(|()| Some(sync));
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(None)
}
