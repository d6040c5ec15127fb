//! A position in a directory tree that needs one descriptor, however deep it is and however long its path.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};

const PATH_BYTES_MAX: usize = 4095;

pub(super) const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub(super) struct Cursor {
    directory: OwnedFd,
    root: PathBuf,
    path: PathBuf,
    /// The device and inode of each directory above, to confirm that `..` leads back to it.
    ancestors: Vec<(u64, u64)>,
}

impl Cursor {
    pub(super) fn new(directory: OwnedFd, root: &Path) -> Cursor {
        Cursor { directory, root: root.into(), path: PathBuf::new(), ancestors: Vec::new() }
    }

    /// The current directory, from the root.
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Moves into `child`, which was opened as `name` in the current directory.
    pub(super) fn enter(&mut self, name: &OsStr, child: OwnedFd) -> io::Result<()> {
        self.ancestors.push(identity(&self.directory)?);
        self.path.push(name);
        self.directory = child;
        Ok(())
    }

    /// Moves up, and returns the directory that was left.
    pub(super) fn leave(&mut self) -> io::Result<OwnedFd> {
        let parent = fs::openat(&self.directory, "..", DIRECTORY, Mode::empty())?;
        if Some(identity(&parent)?) != self.ancestors.pop() {
            return Err(io::Error::other("the directory was moved meanwhile"));
        }
        self.path.pop();
        Ok(std::mem::replace(&mut self.directory, parent))
    }

    /// A path to `name` in the current directory, for the calls that take no descriptor.
    pub(super) fn reach(&self, name: &OsStr) -> PathBuf {
        let path = self.root.join(&self.path).join(name);
        if path.as_os_str().len() <= PATH_BYTES_MAX {
            return path;
        }
        Path::new("/proc/self/fd").join(self.directory.as_raw_fd().to_string()).join(name)
    }
}

impl AsFd for Cursor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.directory.as_fd()
    }
}

fn identity(directory: &OwnedFd) -> io::Result<(u64, u64)> {
    let status = fs::fstat(directory)?;
    Ok((status.st_dev, status.st_ino))
}
