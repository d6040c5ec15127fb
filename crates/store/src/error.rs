//! What can go wrong.

use std::sync::Arc;
use std::{fmt, io};

/// The result of a call on a store.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call on a store failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a request.
    #[error("{0}")]
    Io(Arc<io::Error>),
    /// The device does not begin with a pandofs superblock.
    #[error("not a pandofs image")]
    NotAStore,
    /// The image has a format version or a feature that this release does not know.
    #[error("the image uses {0}, which needs a newer pandofs")]
    Unsupported(String),
    /// Another process has the device open.
    #[error("in use by another process")]
    InUse,
    /// The device holds data, and [`Options::overwrite`](crate::Options::overwrite) was not set.
    #[error("already holds data")]
    NotEmpty,
    /// The write does not fit, even with all freed space back.
    #[error("no space left")]
    Full,
    /// The store takes no writes, for the reason given.
    #[error("read-only: {0}")]
    ReadOnly(String),
    /// Stored bytes are wrong or unreadable, and nothing can stand in for them.
    #[error("damaged: {0}")]
    Damaged(Damage),
    /// Stored upserts need the named merge function, and it was not registered.
    #[error("the merge function {0} is not registered")]
    MissingMerge(String),
    /// The caller asked for long work to stop.
    #[error("it was cancelled")]
    Cancelled,
    /// An argument or a setting is out of bounds.
    #[error("{0}")]
    Invalid(String),
}

/// Something that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The structure at fault, and how.
    pub what: String,
    /// The first and last key that may be affected, where the damage is to keys.
    pub keys: Option<(Vec<u8>, Vec<u8>)>,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.what)
    }
}

impl Error {
    pub(crate) fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged(Damage { what: what.into(), keys: None })
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

/// Turns a broken promise of stored bytes into an error.
pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::damaged(otherwise)) }
}
