//! A crash-safe key-value store on a Bε-tree, which clones or renames any range of keys in constant time.
//!
//! Writes are messages that wait in the upper nodes of the tree and move down in large batches, so none of them
//! reads anything. A clone shares its source's data until enough has changed to pay for a copy.
//!
//! ```
//! use pandofs_store::{Batch, Options, Store};
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("example");
//! let store = Store::create(path, Options::default())?;
//! let mut batch = Batch::new();
//! batch.put("main/colour", "green").clone_prefix("main/", "fork/").put("fork/colour", "red");
//! store.write(batch)?;
//! store.sync()?;
//!
//! assert_eq!(store.get("main/colour")?.unwrap(), "green");
//! assert_eq!(store.get("fork/colour")?.unwrap(), "red");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Later releases keep all that is documented here. Hidden items serve this project's own tests, and may change.

#![deny(unsafe_code)]

mod batch;
#[doc(hidden)]
pub mod codec;
mod device;
mod durable;
mod engine;
mod error;
mod figures;
mod indexed;
mod ledger;
mod memtable;
mod message;
mod options;
mod pool;
mod range;
mod read;
mod run;
mod space;
mod store;
mod tree;
mod wakeup;

pub use batch::{Batch, MAX_BATCH_BYTES, MAX_BATCH_CLONES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
pub use bytes::Bytes;
pub use device::{Access, Device, FileDevice};
pub use durable::identity::Identity;
pub use engine::Report;
#[doc(hidden)]
pub use engine::{Overlay, Prepared};
pub use error::{Damage, Error, Result};
pub use figures::{Info, Space, Stats};
pub use indexed::{Change, Index, IndexedTable, Row, Rows};
#[doc(hidden)]
pub use ledger::{Holding, Ledger};
pub use message::Merge;
pub use options::{Compression, MAX_LABEL_BYTES, Options};
pub use read::{Diff, Difference, Scan, View};
#[doc(hidden)]
pub use space::Need;
pub use store::Store;

/// Devices for tests.
#[doc(hidden)]
pub mod sim {
    pub use crate::device::gated::Gate;
    pub use crate::device::sim::*;
}
