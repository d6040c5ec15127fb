//! What can go wrong in sending or receiving.

use std::io;
use std::path::{Path, PathBuf};

/// The result of sending or receiving.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a stream was not sent or not received. After any of these, a receiving volume is as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input had no bytes at all.
    #[error("the input is empty; see whether the sender failed")]
    Empty,
    /// The input does not begin as a stream does.
    #[error("the input is not a pandofs stream; `pandofs send` makes one")]
    NotAStream,
    /// The stream needs the named version or feature.
    #[error("the stream needs {0}, which this pandofs lacks; upgrade it")]
    Unsupported(String),
    /// The input ended inside a stream.
    #[error("the stream is cut short after {offset} bytes; send it again")]
    Cut {
        /// How many bytes arrived.
        offset: u64,
    },
    /// A checksum failed, or the stream breaks a rule of the format.
    #[error("the stream is damaged in the frame at byte {offset}: {what}; send it again")]
    Damaged {
        /// Where the frame begins.
        offset: u64,
        /// What is wrong with it.
        what: &'static str,
    },
    /// The volume holds no snapshot with the identity of the stream's base.
    #[error(
        "this volume lacks the stream's base, snapshot {identity:032x} (the sender's {}); \
         receive that first, or send without a base",
        .path.display()
    )]
    MissingBase {
        /// The identity of the base.
        identity: u128,
        /// Where the sender kept it.
        path: PathBuf,
    },
    /// Of several streams in a row, one does not have the one before it as its base.
    #[error("the stream at byte {offset} is not based on the one before it; give streams in the order they were made")]
    WrongBase {
        /// Where that stream begins.
        offset: u64,
    },
    /// The input ended with another snapshot than the one that was expected.
    #[error("the input ended with snapshot {received:032x}, not {expected:032x}")]
    WrongSnapshot {
        /// The identity that was asked for.
        expected: u128,
        /// The identity that arrived.
        received: u128,
    },
    /// The tree to send, or its base, could still change.
    #[error("{} is not a snapshot; make one with `pandofs clone --read-only`", .0.display())]
    NotASnapshot(PathBuf),
    /// The snapshot holds something that no receiver would take.
    #[error("{} cannot be sent: {what}", .path.display())]
    Unsendable {
        /// The path in the snapshot.
        path: PathBuf,
        /// What a receiver would say.
        what: &'static str,
    },
    /// The volume refused or failed.
    #[error("{}: {cause}", .path.display())]
    Volume {
        /// The path in the volume.
        path: PathBuf,
        /// What the volume said.
        cause: pandofs_volume::Error,
    },
    /// Reading the input failed.
    #[error("cannot read the stream: {0}")]
    Input(io::Error),
    /// Writing the output failed.
    #[error("cannot write the stream: {0}")]
    Output(io::Error),
}

/// Gives an error of the volume the path that it lacks.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for pandofs_volume::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Volume { path: path.to_owned(), cause })
    }
}

impl Error {
    /// Turns a path relative to a tree into the path in the volume.
    pub(crate) fn below(self, root: &Path) -> Error {
        match self {
            Error::Volume { path, cause } => Error::Volume { path: crate::join(root, &path), cause },
            other => other,
        }
    }
}
