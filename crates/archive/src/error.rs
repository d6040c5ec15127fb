//! Why an import or export failed.

use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an import or export failed. Its destination is then as it was before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of the user's files could not be read or written.
    #[error("{cause}")]
    File {
        /// The file.
        path: PathBuf,
        /// What the system or a decompressor said.
        cause: io::Error,
    },
    /// The stream between the two halves failed.
    #[error(transparent)]
    Stream(#[from] io::Error),
    /// The source does not start like a tar file.
    #[error("not a tar archive, plain or compressed with gzip, zstd or xz")]
    NotAnArchive,
    /// The archive stops before its end marker.
    #[error("the archive is cut short after {length_bytes} bytes")]
    Cut {
        /// How much there was, uncompressed.
        length_bytes: u64,
    },
    /// The archive breaks the rules of its format.
    #[error("the archive is damaged at byte {position_bytes}: {what}")]
    Malformed {
        /// Where the header in question starts, uncompressed.
        position_bytes: u64,
        /// What is wrong.
        what: String,
    },
    /// An entry is well formed but has no safe place in the tree.
    #[error("the entry {path:?} is refused: {why}")]
    Entry {
        /// The entry's name.
        path: PathBuf,
        /// Why it was refused.
        why: String,
    },
    /// An OCI layout is malformed, or does not hold the one image that was asked for.
    #[error("{0}")]
    Layout(String),
    /// A part of an OCI image is not what its digest says.
    #[error("{what} has the digest {found} but should have {expected}")]
    Digest {
        /// Which part.
        what: String,
        /// The digest that the image gives.
        expected: String,
        /// The digest of the bytes.
        found: String,
    },
    /// The volume refused, or is damaged.
    #[error("{}{source}", if path.as_os_str().is_empty() { String::new() } else { format!("at {path:?}: ") })]
    Volume {
        /// The entry in hand, from the tree's root. Empty for the tree as a whole.
        path: PathBuf,
        /// What the volume said.
        source: pandofs_volume::Error,
    },
}

impl Error {
    pub(crate) fn entry(path: &Path, why: impl Into<String>) -> Error {
        Error::Entry { path: path.into(), why: why.into() }
    }

    /// Says which entry the volume failed at.
    pub(crate) fn at(self, path: &Path) -> Error {
        match self {
            Error::Volume { source, .. } => Error::Volume { path: path.into(), source },
            other => other,
        }
    }
}

impl From<pandofs_volume::Error> for Error {
    fn from(source: pandofs_volume::Error) -> Error {
        Error::Volume { path: PathBuf::new(), source }
    }
}

/// Marks a failed system call as being about one of the user's files.
pub(crate) trait OnFile<T> {
    fn on(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> OnFile<T> for std::result::Result<T, E> {
    fn on(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.into(), cause: cause.into() })
    }
}
