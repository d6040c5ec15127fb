//! Why a call failed. containerd acts on the code of the status, and shows its text.

use tonic::{Code, Status};

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No root has this name.
    #[error("the snapshot {0:?} does not exist")]
    NotFound(String),
    /// A root has this name already.
    #[error("the snapshot {0:?} exists already")]
    Exists(String),
    /// The request is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The root is not in a state that allows the call.
    #[error("{0}")]
    Refused(String),
    /// The volume is not mounted, or another process serves from it.
    #[error("{0}")]
    Unreachable(String),
    /// The volume refused or failed. A change may have been made all the same.
    #[error("{0}")]
    Volume(String),
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let code = match error {
            Error::NotFound(_) => Code::NotFound,
            Error::Exists(_) => Code::AlreadyExists,
            Error::Invalid(_) => Code::InvalidArgument,
            Error::Refused(_) => Code::FailedPrecondition,
            Error::Unreachable(_) => Code::Unavailable,
            Error::Volume(_) => Code::Unknown,
        };
        Status::new(code, error.to_string())
    }
}
