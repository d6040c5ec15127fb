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
    /// The source does not hold images in the way that was asked for.
    #[error("not {expected}")]
    NotAnImage {
        /// That way, and how it is recognised.
        expected: &'static str,
        /// The prefix for the kind that it seems to be.
        instead: Option<&'static str>,
    },
    /// An image's description is malformed, or a part is missing.
    #[error("{0}")]
    Layout(String),
    /// The tag names no image, or several.
    #[error("{0}")]
    Choice(String),
    /// An image archive could not be copied to a temporary file.
    #[error("cannot keep a temporary copy in {}: {cause}", directory.display())]
    Spool {
        /// Where the copy was to be.
        directory: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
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

    /// Says that the stream that failed was read from one of the user's files.
    pub(crate) fn in_file(self, path: &Path) -> Error {
        match self {
            Error::Stream(cause) => Error::File { path: path.into(), cause },
            other => other,
        }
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
