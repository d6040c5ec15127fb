//! containerd's snapshotter interface, served from branches.
//!
//! containerd calls every root file system a snapshot, writable or not. Here that is a *root*, since a snapshot of
//! pandofs is always read-only. Each root is one tree in a directory of [`Trees`], and all that is known of it is in
//! that tree's labels. So every call that changes something is one atomic change of the volume.
//!
//! | containerd's kind | Its tree |
//! |---|---|
//! | Active | A branch of its parent |
//! | Committed | A snapshot, which took the place of that branch |
//! | View | An empty branch. What is mounted is its parent, so all views of a root share one page cache. |
//!
//! This crate is a part of the `pandofs` command, and any release may change its interface.

mod catalogue;
mod error;
mod filter;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod grpc;
mod labels;
pub mod messages;
mod record;
mod snapshotter;
mod trees;

pub use error::{Error, Result};
pub use grpc::serve;
pub use labels::Limits;
pub use snapshotter::Snapshotter;
pub use trees::{Added, Change, Labels, Terms, Trees};
