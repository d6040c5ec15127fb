//! Keeps snapshots in an S3 bucket, as the frames of their streams.
//!
//! This crate touches no volume: a push reads streams and a pull writes them, so the volume may be in another process.
//! `docs/format-bucket.md` describes what is stored.
//!
//! This crate is a part of the `pandofs` command, and any release may change its interface. The libraries to depend on
//! are `pandofs-volume` and `pandofs-store`.

mod bucket;
mod catalogue;
mod error;
mod layout;
mod lease;
mod location;
mod manifest;
mod parallel;
mod pull;
mod push;
mod s3;
mod spool;
mod sweep;
mod verify;

pub use bucket::Bucket;
pub use catalogue::{Stored, Summary};
pub use error::{Error, Result};
pub use location::Location;
pub use pull::Download;
pub use push::{Outgoing, PushOptions, Upload};
pub use s3::{Choices, Settings};
pub use verify::Verdict;

/// The fuzz targets.
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::manifest::fuzzing as manifest;
    pub use crate::s3::fuzzing as s3;
}
