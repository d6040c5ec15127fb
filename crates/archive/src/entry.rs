//! One name in a tree, as every source gives it and every target takes it.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use pandofs_volume::Metadata;

pub(crate) const ACCESS_ACL: &str = "system.posix_acl_access";
pub(crate) const DEFAULT_ACL: &str = "system.posix_acl_default";

/// The setuid and setgid bits, which must not pass to another owner.
pub(crate) const SET_ID_BITS: u16 = 0o6000;

/// Bytes of a file that are not a hole.
pub(crate) type Extent = Range<u64>;

pub(crate) struct Entry {
    /// Plain names only, from the tree's root. The root's own path is empty.
    pub(crate) path: PathBuf,
    pub(crate) body: Body,
    pub(crate) metadata: Metadata,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Body {
    /// The data of the extents, which are in order, follows the entry.
    File {
        size_bytes: u64,
        extents: Vec<Extent>,
    },
    Directory,
    Symlink(PathBuf),
    /// One more name for an earlier entry, whose path has the same form as [`Entry::path`].
    HardLink(PathBuf),
    CharDevice(u64),
    BlockDevice(u64),
    Fifo,
    Socket,
}

impl Body {
    pub(crate) fn dense_file(size_bytes: u64) -> Body {
        Body::File { size_bytes, extents: std::iter::once(0..size_bytes).collect() }
    }
}

pub(crate) fn data_bytes(extents: &[Extent]) -> u64 {
    extents.iter().map(|extent| extent.end - extent.start).sum()
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Drops `.` and leading, doubled and trailing slashes. The error says why a name cannot be that of an entry.
pub(crate) fn plain_path(name: &[u8]) -> Result<PathBuf, &'static str> {
    if name.contains(&0) {
        return Err("holds a NUL byte");
    }
    let mut path = PathBuf::with_capacity(name.len());
    for component in path_of(name).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => return Err("contains `..`, which could lead outside the tree"),
            _ => {}
        }
    }
    Ok(path)
}

/// A path's directory and last name, unless it is the root.
pub(crate) fn split(path: &Path) -> Option<(&Path, &OsStr)> {
    path.parent().zip(path.file_name())
}
