//! Why mounting, unmounting or reaching a server failed.

use std::io;
use std::path::PathBuf;

/// The result of a call to this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its message names the path, the cause and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `/dev/fuse` is missing or may not be opened.
    #[error("/dev/fuse: {0}; load the fuse module and allow access (in a container, pass --device /dev/fuse)")]
    NoDevice(io::Error),
    /// This user needs `fusermount3`, which is not on the path.
    #[error("fusermount3: not found, and only root can do without it; install the fuse3 package")]
    NoHelper,
    /// The kernel or `fusermount3` refused.
    #[error("{}: {reason}", directory.display())]
    Refused {
        /// The mount point.
        directory: PathBuf,
        /// What it said.
        reason: String,
    },
    /// The directory is missing, is something else, or may not be opened.
    #[error("{}: {source}", directory.display())]
    Directory {
        /// The path that was given.
        directory: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// A process is using the mount.
    #[error("{}: the mount is busy; leave it and close its files (`fuser -vm` lists who is using it)", .0.display())]
    Busy(PathBuf),
    /// The path does not belong to a pandofs mount.
    #[error("{}: not a pandofs mount", .0.display())]
    NotMounted(PathBuf),
    /// The mount is still attached, but nothing serves it.
    #[error("{}: the server of this mount is gone; run `pandofs unmount` on it and mount it again", .0.display())]
    ServerGone(PathBuf),
    /// The server has no room for another command.
    #[error("{}: the server cannot take another command: {}; try again, or raise its limits on files and threads", .0.display(), .1)]
    Exhausted(PathBuf, io::Error),
    /// The server answered, but its socket cannot be reached.
    #[error("{}: the server is in another network namespace and cannot reach this process; run the command where it was mounted, or mount as root", .0.display())]
    Unreachable(PathBuf),
    /// The command came through a container's root.
    #[error("{}: a container's root takes commands only from the host; run the command where the volume was mounted", .0.display())]
    Confined(PathBuf),
    /// Any other failure of a system call.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Explains a failure to reach `directory`.
    pub(crate) fn at(directory: impl Into<PathBuf>, cause: impl Into<io::Error>) -> Self {
        let (directory, source) = (directory.into(), cause.into());
        match source.raw_os_error() {
            Some(libc::ENOTCONN | libc::ECONNABORTED) => Self::ServerGone(directory),
            _ => Self::Directory { directory, source },
        }
    }
}
