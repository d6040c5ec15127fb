//! The server's own way into its mount.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use pandofs_volume::{NodeId, Volume};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};

use crate::protocol::TRANSFER_BYTES_MAX;

/// Where the volume was mounted. The mount may since have been moved, covered or detached.
pub(crate) struct MountPoint {
    pub(crate) directory: PathBuf,
    device: OnceLock<u64>,
}

impl MountPoint {
    pub(crate) fn new(directory: &Path) -> Self {
        Self { directory: directory.into(), device: OnceLock::new() }
    }

    /// Learns the mount's device number. Requests must be being served: under an audit rule, the kernel asks for an
    /// extended attribute of each path that any system call names.
    pub(crate) fn identify(&self) -> io::Result<u64> {
        let device = device_at(CWD, &self.directory)?;
        Ok(*self.device.get_or_init(|| device))
    }

    pub(crate) fn device(&self) -> Option<u64> {
        self.device.get().copied()
    }

    /// Whether the directory still leads to this mount.
    pub(crate) fn is_current(&self) -> bool {
        self.device().is_none_or(|device| device_at(CWD, &self.directory).is_ok_and(|now| now == device))
    }

    /// Opens a node through the mount, with `O_PATH`. No serving thread may call it.
    pub(crate) fn reach(&self, volume: &Volume, node: NodeId) -> io::Result<OwnedFd> {
        let path = volume.path_of(node).map_err(io::Error::other)?;
        let path = self.directory.join(path.strip_prefix("/").unwrap_or(&path));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let file = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        let is_node = Some(device_at(&file, Path::new(""))?) == self.device() && node_of(&file)? == Some(node);
        if is_node { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }
}

/// Lets read-ahead on a mount fill a whole request. Only root may; others keep the kernel's 128 KiB.
pub(crate) fn widen_read_ahead(device: u64) -> io::Result<()> {
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    fs::write(format!("/sys/class/bdi/{major}:{minor}/read_ahead_kb"), (TRANSFER_BYTES_MAX / 1024).to_string())
}

/// The device that holds `path`, or `directory` itself if that is empty. It asks nothing of a server.
pub fn device_at(directory: impl AsFd, path: &Path) -> rustix::io::Result<u64> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let status = rustix::fs::statx(directory, path, flags, StatxFlags::empty())?;
    Ok(rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor))
}

/// The node of an open file, or `None` if it is not in a FUSE mount. It asks nothing of a server.
///
/// The inode number would not do, since the mount shortens it. The kernel's file handle holds the node's own.
pub fn node_of(file: impl AsFd) -> io::Result<Option<NodeId>> {
    /// `struct file_handle`, with room for what FUSE puts in it.
    #[repr(C)]
    #[derive(Default)]
    struct Handle {
        length_bytes: u32,
        kind: i32,
        node_halves: [u32; 2],
        generation: u32,
    }
    const FUSE_KIND: i32 = 0x81;

    let (mut handle, mut mount) = (Handle { length_bytes: 12, ..Handle::default() }, 0i32);
    let (file, empty, flags) = (file.as_fd().as_raw_fd(), c"".as_ptr(), libc::AT_EMPTY_PATH);
    // SAFETY: the handle has as much room as it says, and every pointer is valid for the call.
    if unsafe { libc::syscall(libc::SYS_name_to_handle_at, file, empty, &raw mut handle, &raw mut mount, flags) } < 0 {
        let error = io::Error::last_os_error();
        return if matches!(error.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EOVERFLOW)) {
            Ok(None)
        } else {
            Err(error)
        };
    }
    let [upper, lower] = handle.node_halves.map(u64::from);
    Ok((handle.kind == FUSE_KIND).then_some(NodeId(upper << 32 | lower)))
}
