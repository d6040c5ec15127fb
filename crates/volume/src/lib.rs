//! The pandofs file system as a library: files and directories kept as full-path keys in a `pandofs-store`.
//!
//! A [`Volume`] needs no mount. It offers three ways in:
//!
//! - calls on paths and on [`NodeId`]s, which behave like the system calls that they are named after;
//! - calls on whole trees, such as [`Volume::clone_tree`], whose cost does not follow the size of the tree;
//! - a [`View`] to read a tree as it was at one moment, and a [`Stage`] to build one and publish it at once.
//!
//! ```
//! use pandofs_volume::{CloneOptions, Options, Volume};
//!
//! # let directory = tempfile::tempdir()?;
//! # let image = directory.path().join("volume.img");
//! let volume = Volume::create(&image, Options::default())?;
//! volume.create_directories("/work/src")?;
//! volume.write_file("/work/src/main.c", b"int main;")?;
//!
//! volume.clone_tree("/work", "/monday", CloneOptions::new().read_only(true))?;
//! volume.write_file("/work/src/main.c", b"broken")?;
//! volume.clone_tree("/monday", "/work", CloneOptions::new().replace(true))?;
//!
//! assert_eq!(volume.read_file("/work/src/main.c")?, b"int main;");
//! volume.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Paths start at the volume's root, with or without a leading `/`. They may not hold `..`, and symbolic links in
//! them are never followed. The volume checks no permissions.
//!
//! What this documentation shows will stay. Items that are hidden from it serve the other pandofs crates, and may
//! change or go in any release.

#![forbid(unsafe_code)]

// In layers: a module uses none from a later group.
mod attributes;
mod error;
mod schema;
mod time;

mod acl;
mod blocks;
mod links;
mod migration;
mod view;

mod reconcile;

mod files;
mod nodes;
mod stale;

mod change;
mod short_numbers;
mod steps;
mod upkeep;

mod volume;

mod api;
mod audit;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod sim;

#[doc(hidden)]
pub use pandofs_store::{Access, FileDevice, Identity, codec};
pub use pandofs_store::{Compression, Device, Error as StoreError, Info, Options, Space, Stats};

#[doc(hidden)]
pub use api::{BranchInfo, Held, MergeOptions, Merged, Occupants, Renewed};
#[doc(hidden)]
pub use schema::{BranchTerms, LocalTime, Provenance, Scrubbed, SnapshotSource};
#[doc(hidden)]
pub use view::CloneSpace;

pub use api::{CloneOptions, Metadata, Publish, Stage};
pub use attributes::{Attributes, Caller, Flags, Kind, New, NodeId, NodePath, Privileges, SetAttributes};
pub use audit::{Problem, Report, Salvaged};
pub use error::{Error, Result};
pub use files::{Listed, Take};
pub use stale::Stale;
pub use steps::attributes::SetXattr;
pub use steps::data::Allocate;
pub use steps::rename::Rename;
pub use time::Timestamp;
pub use view::{Change, CloneInfo, Contents, Diff, Entry, Tree, Usage, View, Walk};
pub use volume::Volume;
#[doc(hidden)]
pub use volume::{GivesWay, Opening};

/// The unit in which file data is stored, shared and counted.
pub const BLOCK_BYTES: u64 = 4096;
/// What a new entry counts as toward a branch's limit: about what one with a name of ordinary length takes.
#[doc(hidden)]
pub const ENTRY_BYTES: u64 = 256;
/// The length of the longest name.
pub const NAME_BYTES_MAX: usize = 255;
/// The size of the largest file.
pub const FILE_BYTES_MAX: u64 = i64::MAX as u64;

/// The manual's examples, which run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/volume-library.md")]
struct Manual;
