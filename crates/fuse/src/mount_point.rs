//! The server's own way into its mount.

use std::path::{Path, PathBuf};
use std::{fs, io};

use pandofs_volume::{NAME_BYTES_MAX, NodeId};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, Statx, StatxFlags};

use crate::protocol::TRANSFER_BYTES_MAX;

/// Where the volume was mounted. The mount may since have been moved, covered or detached.
#[derive(Clone)]
pub(crate) struct MountPoint {
    pub(crate) directory: PathBuf,
    pub(crate) device_number: (u32, u32),
}

impl MountPoint {
    /// Describes the mount that has just been made on `directory`.
    pub(crate) fn new(directory: &Path) -> io::Result<Self> {
        let status = rustix::fs::statx(CWD, directory, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
        Ok(Self { directory: directory.into(), device_number: device_number(&status) })
    }

    /// Whether the directory still leads to this mount.
    pub(crate) fn is_current(&self) -> bool {
        Self::new(&self.directory).is_ok_and(|now| now.device_number == self.device_number)
    }

    /// Lets read-ahead on this mount fill a whole request. Only root may; others keep the kernel's 128 KiB.
    pub(crate) fn widen_read_ahead(&self) -> io::Result<()> {
        let (major, minor) = self.device_number;
        fs::write(format!("/sys/class/bdi/{major}:{minor}/read_ahead_kb"), (TRANSFER_BYTES_MAX / 1024).to_string())
    }

    /// Waits until the kernel has cached the answers to all lookups and listings now under way in a directory.
    ///
    /// Recent kernels invalidate a name without waiting for these, and would then cache an outdated answer for good.
    /// They hold the directory's lock, so this takes it too, by trying to remove a name too long to exist.
    pub(crate) fn wait_for_lookups(&self, node: NodeId, path_in_volume: &Path) -> io::Result<()> {
        let path = self.directory.join(path_in_volume.strip_prefix("/").unwrap_or(path_in_volume));
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        let status =
            rustix::fs::statx(&directory, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::INO)?;
        let is_node = status.stx_ino == node.0 || node == NodeId::ROOT;
        if device_number(&status) != self.device_number || !is_node {
            return Err(io::ErrorKind::NotFound.into());
        }
        let _too_long = rustix::fs::unlinkat(&directory, "-".repeat(NAME_BYTES_MAX + 1), AtFlags::empty());
        Ok(())
    }
}

fn device_number(status: &Statx) -> (u32, u32) {
    (status.stx_dev_major, status.stx_dev_minor)
}
