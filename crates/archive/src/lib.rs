//! Moves trees between a volume and directories, tar files and OCI images.
//!
//! Each direction has two halves that a byte stream joins, so that the user's files are touched only with the user's
//! rights while the volume may belong to another process:
//!
//! | | Beside the user's files | Beside the volume |
//! |---|---|---|
//! | in | [`Source::send`] | [`Import::receive`] |
//! | out | [`Target::receive`] | [`export`] |
//!
//! The stream must tell success from failure: when the sending half fails or dies, the receiving half's read must
//! fail, and not merely end. Both halves must come from one release. Every call blocks, and starts no thread.
//!
//! This crate is a part of the `pandofs` command, and any release may change its interface. The libraries to depend on
//! are `pandofs-volume` and `pandofs-store`.

mod builder;
mod compression;
mod directory;
mod entry;
mod error;
mod export;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod import;
mod links;
mod oci;
mod pump;
mod summary;
mod tar;

pub use compression::Compression;
pub use error::{Error, Result};
pub use export::{Target, export};
pub use import::{ImageArchive, Import, Plan, Source};
pub use summary::Summary;

/// Is told how many more bytes have been dealt with.
pub type Progress<'a> = &'a dyn Fn(u64);
