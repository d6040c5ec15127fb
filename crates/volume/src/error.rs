//! What can go wrong, and the `errno` that stands for it.

use std::io;

use rustix::io::Errno;

use crate::StoreError;

/// The result of a call on a volume.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. An atomic call that fails has changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name does not exist, or its directory has been removed.
    #[error("no such file or directory")]
    NotFound,
    /// The name, or the extended attribute, exists already.
    #[error("it already exists")]
    Exists,
    /// The call needs a directory.
    #[error("not a directory")]
    NotDirectory,
    /// The call needs something other than a directory.
    #[error("it is a directory")]
    IsDirectory,
    /// The directory has entries.
    #[error("the directory is not empty")]
    NotEmpty,
    /// A name is longer than 255 bytes, or a link's target longer than 4,095.
    #[error("the name is too long")]
    NameTooLong,
    /// The file would grow past [`FILE_BYTES_MAX`](crate::FILE_BYTES_MAX).
    #[error("the file would be too large")]
    FileTooLarge,
    /// The file has as many names, or the directory as many subdirectories, as it can have.
    #[error("too many links")]
    TooManyLinks,
    /// A directory cannot have a second name.
    #[error("a directory cannot be hard-linked")]
    LinkToDirectory,
    /// The call would change a snapshot.
    #[error("it is part of a read-only snapshot")]
    Snapshot,
    /// A file in a snapshot cannot be given a name outside it.
    #[error("a hard link cannot lead into a snapshot")]
    CrossesSnapshot,
    /// The file or its directory is immutable or append-only.
    #[error("it is immutable or append-only")]
    Immutable,
    /// The extended attribute does not exist.
    #[error("no such extended attribute")]
    NoXattr,
    /// An extended attribute, or all those of one file together, would be too large.
    #[error("the extended attributes are too large")]
    XattrTooLarge,
    /// Only a directory can have a default ACL.
    #[error("only a directory can have a default ACL")]
    AclOnNonDirectory,
    /// A seek found nothing before the end of the file.
    #[error("past the end of the file")]
    PastEnd,
    /// The node was never looked up, or has been forgotten.
    #[error("the node is not in use")]
    UnknownNode,
    /// The file was removed or staged, and closing the volume has discarded it.
    #[error("the volume has been closed")]
    Closed,
    /// The caller has asked for the work to stop.
    #[error("it was cancelled")]
    Cancelled,
    /// The volume has an older format, and this many more bytes are needed to migrate it. Until it has them it can be
    /// read and grown, and whole trees can be removed.
    #[error("the volume needs {} MiB more space to move to the current format", .0.div_ceil(1 << 20))]
    NotMigrated(u64),
    /// An argument makes no sense.
    #[error("{0}")]
    Invalid(&'static str),
    /// The store holds something other than a volume.
    #[error("this is a pandofs key-value store, not a volume")]
    NotAVolume,
    /// The volume uses a version or feature that this release lacks.
    #[error("the volume uses {0}, which needs a newer pandofs")]
    Unsupported(String),
    /// Stored bytes passed their checksum but make no sense.
    #[error("the volume is inconsistent: {0}")]
    Corrupt(&'static str),
    /// The store is full, read-only, damaged or in use, or its device failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// The number that a system call would fail with.
    pub fn errno(&self) -> i32 {
        let errno = match self {
            Error::NotFound => Errno::NOENT,
            Error::Exists | Error::Store(StoreError::NotEmpty) => Errno::EXIST,
            Error::NotDirectory => Errno::NOTDIR,
            Error::IsDirectory => Errno::ISDIR,
            Error::NotEmpty => Errno::NOTEMPTY,
            Error::NameTooLong => Errno::NAMETOOLONG,
            Error::FileTooLarge => Errno::FBIG,
            Error::TooManyLinks => Errno::MLINK,
            Error::LinkToDirectory | Error::Immutable => Errno::PERM,
            Error::Snapshot | Error::Store(StoreError::ReadOnly(_)) => Errno::ROFS,
            Error::CrossesSnapshot => Errno::XDEV,
            Error::NoXattr => Errno::NODATA,
            Error::XattrTooLarge | Error::NotMigrated(_) | Error::Store(StoreError::Full) => Errno::NOSPC,
            Error::Cancelled | Error::Store(StoreError::Cancelled) => Errno::CANCELED,
            Error::AclOnNonDirectory => Errno::ACCESS,
            Error::PastEnd => Errno::NXIO,
            Error::UnknownNode | Error::Closed => Errno::STALE,
            Error::Invalid(_) | Error::NotAVolume => Errno::INVAL,
            Error::Store(StoreError::Invalid(_) | StoreError::NotAStore) => Errno::INVAL,
            Error::Unsupported(_) | Error::Store(StoreError::Unsupported(_)) => Errno::OPNOTSUPP,
            Error::Store(StoreError::InUse) => Errno::BUSY,
            Error::Corrupt(_) | Error::Store(_) => Errno::IO,
        };
        errno.raw_os_error()
    }

    pub(crate) fn is_full(&self) -> bool {
        matches!(self, Error::Store(StoreError::Full))
    }

    /// Whether stored data is at fault, so that trying again cannot help.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Error::Corrupt(_) | Error::Store(StoreError::Damaged(_)))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        io::Error::new(io::Error::from_raw_os_error(error.errno()).kind(), error)
    }
}

/// Turns damage into `None`, for work that must go on past it.
pub(crate) fn unless_damaged<T, E: Into<Error>>(result: std::result::Result<T, E>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_damage() => Ok(None),
        Err(error) => Err(error),
    }
}
