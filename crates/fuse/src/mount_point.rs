//! The server's own way into its mount.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use pandofs_volume::{NodeId, Volume};
use parking_lot::RwLock;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mount::OpenTreeFlags;

use crate::doors::Doors;
use crate::handover::Shared;
use crate::protocol::TRANSFER_BYTES_MAX;

/// The root of a connection's mount, and the ways from there to its nodes.
pub(crate) struct MountPoint {
    root: Root,
    device: OnceLock<u64>,
    pub(crate) doors: Doors,
}

enum Root {
    /// Where the volume was mounted. The mount may since have been moved, covered or detached.
    At(PathBuf),
    /// A mount that is attached nowhere. The kernel keeps its caches for as long as the server holds it.
    Held(RwLock<Option<Shared>>),
}

impl MountPoint {
    pub(crate) fn at(directory: &Path) -> Self {
        Self { root: Root::At(directory.into()), device: OnceLock::new(), doors: Doors::default() }
    }

    pub(crate) fn holding(mount: Shared) -> Self {
        Self { root: Root::Held(Some(mount).into()), device: OnceLock::new(), doors: Doors::default() }
    }

    /// For a mount that an earlier server has [identified](Self::identify).
    pub(crate) fn known_as(self, device: u64) -> Self {
        Self { device: device.into(), ..self }
    }

    /// Gives up a mount that is held. Unless another shows the same files, closing it makes the kernel drop its caches.
    pub(crate) fn let_go(&self) -> Option<Shared> {
        if let Root::Held(mount) = &self.root { mount.write().take() } else { None }
    }

    /// Opens a path from the root, with `O_PATH`.
    fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        let open = |start: BorrowedFd, path: PathBuf| {
            rustix::fs::openat2(start, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        };
        Ok(match &self.root {
            Root::At(directory) => open(CWD, directory.join(path))?,
            Root::Held(mount) => open(mount.read().as_ref().ok_or(Errno::NOTCONN)?.as_fd(), Path::new(".").join(path))?,
        })
    }

    fn device_now(&self) -> rustix::io::Result<u64> {
        match &self.root {
            Root::At(directory) => device_at(CWD, directory),
            Root::Held(mount) => device_at(mount.read().as_ref().ok_or(Errno::NOTCONN)?, Path::new("")),
        }
    }

    /// Learns the mount's device number. Requests must be being served: under an audit rule, the kernel asks for an
    /// extended attribute of each path that any system call names.
    pub(crate) fn identify(&self) -> io::Result<u64> {
        let device = self.device_now()?;
        Ok(*self.device.get_or_init(|| device))
    }

    pub(crate) fn device(&self) -> Option<u64> {
        self.device.get().copied()
    }

    /// The directory at which the volume was mounted, if that still leads to this mount.
    pub(crate) fn current_directory(&self) -> Option<&Path> {
        let Root::At(directory) = &self.root else { return None };
        self.device().is_none_or(|device| self.device_now() == Ok(device)).then_some(directory)
    }

    /// Whether a program has remounted it with flags that hold for every mount of its connection.
    pub(crate) fn has_been_remounted(&self) -> bool {
        let flags = StatVfsMountFlags::RDONLY | StatVfsMountFlags::SYNCHRONOUS | StatVfsMountFlags::MANDLOCK;
        let status = self.open(Path::new("")).and_then(|root| Ok(rustix::fs::fstatvfs(root)?));
        status.map_or(true, |status| status.f_flag.intersects(flags))
    }

    fn path_to(&self, volume: &Volume, node: NodeId) -> Option<PathBuf> {
        let (top, path) = volume.path_from_top(node);
        if top == NodeId::ROOT {
            return Some(path);
        }
        let door = self.doors.of(top)?;
        Some(self.path_to(volume, door.directory)?.join(door.name).join(path))
    }

    /// Opens a node through the mount, with `O_PATH`. No serving thread may call it.
    pub(crate) fn reach(&self, volume: &Volume, node: NodeId) -> io::Result<OwnedFd> {
        let file = self.open(&self.path_to(volume, node).ok_or(io::ErrorKind::NotFound)?)?;
        let is_node = Some(device_at(&file, Path::new(""))?) == self.device() && node_of(&file)? == Some(node);
        if is_node { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    /// A mount of a directory that is attached nowhere, and so keeps no other busy. Only a privileged server gets one.
    pub(crate) fn mount_apart(&self, volume: &Volume, directory: NodeId) -> io::Result<OwnedFd> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
        Ok(rustix::mount::open_tree(self.reach(volume, directory)?, "", flags)?)
    }

    /// Opens a directory through the mount, for reading.
    pub(crate) fn open_directory(&self, volume: &Volume, node: NodeId) -> io::Result<OwnedFd> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(self.reach(volume, node)?, ".", flags, Mode::empty())?)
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
