//! Snapshots as streams of bytes, whole or against a base.
//!
//! [`send`] writes a stream and [`receive`] makes a snapshot of it in another volume. The copy keeps the identity of
//! the original, so either can later serve as the base of a stream to the other. `docs/format-stream.md` describes the
//! bytes.
//!
//! This crate is a part of the `pandofs` command, and any release may change its interface. The libraries to depend on
//! are `pandofs-volume` and `pandofs-store`.
//!
//! ```
//! use std::path::Path;
//! use pandofs_stream::{ReceiveOptions, Snapshot, receive, send};
//! use pandofs_volume::{CloneOptions, NodePath, Options, Volume};
//!
//! # let directory = tempfile::tempdir()?;
//! let here = Volume::create(directory.path().join("here.img"), Options::default())?;
//! here.create_directories("work")?;
//! here.write_file("work/notes", b"hello")?;
//! here.clone_tree("work", "monday", CloneOptions::new().read_only(true))?;
//!
//! let mut stream = Vec::new();
//! send(&Snapshot::open(&here.view(), Path::new("monday"))?, None, &mut stream)?;
//!
//! let there = Volume::create(directory.path().join("there.img"), Options::default())?;
//! receive(&there, &stream[..], &NodePath::from_root("monday"), ReceiveOptions::default())?;
//! assert_eq!(there.read_file("monday/notes")?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod encoder;
mod error;
mod frame;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod receive;
mod record;
#[cfg(test)]
mod samples;
mod send;
mod snapshot;
mod window;
mod wire;

use std::path::{Path, PathBuf};

pub use error::{Error, Result};
pub use frame::Frames;
pub use pandofs_volume::Provenance;
pub use receive::{ReceiveOptions, Received, receive};
pub use send::{send, send_unchanged};
pub use snapshot::Snapshot;

/// As [`Path::join`], but the empty path, which names a tree's root, adds no slash.
fn join(root: &Path, relative: &Path) -> PathBuf {
    if relative.as_os_str().is_empty() { root.to_owned() } else { root.join(relative) }
}
