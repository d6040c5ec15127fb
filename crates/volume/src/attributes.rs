//! The plain values that calls on nodes take and return.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::Timestamp;

/// Names a file that is in use, from the call that returned it until [`Volume::forget`](crate::Volume::forget).
///
/// It equals the file's inode number, and no two files in use share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u64);

impl NodeId {
    /// The root directory, which is always in use.
    pub const ROOT: NodeId = NodeId(1);
}

/// A path that starts at a node, so that renames above that node do not change what it names.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePath {
    /// Where it starts.
    pub node: NodeId,
    /// The names that lead on from there.
    pub below: PathBuf,
}

impl NodePath {
    /// With nothing in `below`, this names the node itself, wherever that is when the path is used.
    pub fn new(node: NodeId, below: impl AsRef<Path>) -> NodePath {
        NodePath { node, below: below.as_ref().to_owned() }
    }

    /// A path from the volume's root.
    pub fn from_root(path: impl AsRef<Path>) -> NodePath {
        NodePath::new(NodeId::ROOT, path)
    }
}

/// The type of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A named pipe.
    Fifo,
    /// A Unix socket.
    Socket,
    /// A character device.
    CharDevice,
    /// A block device.
    BlockDevice,
}

impl Kind {
    /// Every kind, in the order of their codes in a record.
    pub(crate) const ALL: [Kind; 7] =
        [Kind::File, Kind::Directory, Kind::Symlink, Kind::Fifo, Kind::Socket, Kind::CharDevice, Kind::BlockDevice];

    /// The kind that an `st_mode` names.
    pub fn from_mode(mode: u32) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.mode_bits() == mode & 0o170_000)
    }

    /// The `S_IFMT` bits of an `st_mode`.
    pub fn mode_bits(self) -> u32 {
        match self {
            Kind::File => 0o100_000,
            Kind::Directory => 0o040_000,
            Kind::Symlink => 0o120_000,
            Kind::Fifo => 0o010_000,
            Kind::Socket => 0o140_000,
            Kind::CharDevice => 0o020_000,
            Kind::BlockDevice => 0o060_000,
        }
    }
}

/// What `stat` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// Stable across rename and reopening. A clone changes the upper 32 bits and keeps the lower.
    pub inode: u64,
    /// The type.
    pub kind: Kind,
    /// The permission, setuid, setgid and sticky bits.
    pub mode: u16,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The number of names; for a directory, two more than its subdirectories. Zero once removed.
    pub links: u32,
    /// The length of a file or of a link's target; one block for a directory.
    pub size_bytes: u64,
    /// The blocks that are not holes, before compression and sharing.
    pub allocated_bytes: u64,
    /// The number of a device, as `makedev` makes it.
    pub device: u64,
    /// The access time, which reading does not change.
    pub accessed: Timestamp,
    /// When the contents last changed.
    pub modified: Timestamp,
    /// When the contents or attributes last changed.
    pub changed: Timestamp,
    /// When the file, or the one that it was cloned from, was made.
    pub created: Timestamp,
    /// Whether the file is part of a snapshot.
    pub read_only: bool,
    /// What `chattr` has set.
    pub flags: Flags,
}

/// The protections that `chattr` sets. They bind root too. A clone can be removed or replaced whatever it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// Nothing can change the file, link to it, rename it or remove it.
    pub immutable: bool,
    /// The same, except that a file can be written at its end and a directory can gain entries.
    pub append_only: bool,
}

impl Attributes {
    /// The node that these attributes were returned for.
    pub fn node(&self) -> NodeId {
        NodeId(self.inode)
    }
}

/// Who makes a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    /// Becomes the owner.
    pub uid: u32,
    /// Becomes the group, unless the directory is setgid.
    pub gid: u32,
    /// The permissions to withhold, unless the directory has a default ACL.
    pub umask: u16,
}

impl Caller {
    /// This process's user and group, with a umask of 022.
    pub fn current() -> Caller {
        Caller { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw(), umask: 0o022 }
    }
}

/// What to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum New<'a> {
    /// An empty regular file.
    File,
    /// An empty directory.
    Directory,
    /// A symbolic link to this target.
    Symlink(&'a OsStr),
    /// A named pipe.
    Fifo,
    /// A Unix socket.
    Socket,
    /// A character device with this number.
    CharDevice(u64),
    /// A block device with this number.
    BlockDevice(u64),
}

/// Whether a change takes the setuid and setgid bits away, as it must when an unprivileged user makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Privileges {
    /// The bits stay.
    #[default]
    Keep,
    /// The bits go.
    Drop,
}

/// The attributes to change; `None` leaves one as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct SetAttributes {
    /// The permission, setuid, setgid and sticky bits. An access ACL follows them.
    pub mode: Option<u16>,
    /// The owner.
    pub uid: Option<u32>,
    /// The group.
    pub gid: Option<u32>,
    /// The length of a regular file. Setting it sets the modification time too.
    pub size_bytes: Option<u64>,
    /// The access time.
    pub accessed: Option<Timestamp>,
    /// The modification time.
    pub modified: Option<Timestamp>,
    /// What becomes of the setuid and setgid bits. A new owner or group always drops them, except on a directory.
    pub privileges: Privileges,
}
