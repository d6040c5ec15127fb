//! Queries. They run on immutable state and take no lock of the store.

mod diff;
mod lookup;
mod merger;
mod scan;
mod stack;
mod subgraph;

use std::ops::RangeBounds;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use crate::error::Result;
use crate::memtable::Memtable;
use crate::message::Functions;
use crate::options::Shape;
use crate::range::Range;
use crate::run::Reader;
use crate::tree::Tree;
pub use diff::{Diff, Difference};
pub(crate) use lookup::Lookup;
pub(crate) use merger::{Merger, Source};
pub use scan::Scan;

/// What every query needs.
pub(crate) struct Context {
    pub reader: Reader,
    pub functions: Functions,
    pub shape: Shape,
}

/// A memtable that may have to be sorted first.
pub(crate) type LazyMemtable = LazyLock<Memtable, Box<dyn FnOnce() -> Memtable + Send>>;

/// A memtable that takes no more writes and waits to be sealed.
#[derive(Clone)]
pub(crate) struct Frozen {
    pub memtable: Arc<LazyMemtable>,
    /// The last batch in it.
    pub sequence: u64,
    pub charged_bytes: u64,
    pub promised_bytes: u64,
}

/// All of a store but the memtable that takes writes.
#[derive(Clone)]
pub(crate) struct Version {
    /// Newest first.
    pub frozen: Vec<Frozen>,
    pub tree: Arc<Tree>,
    /// The last batch in the tree.
    pub sealed_sequence: u64,
    pub context: Arc<Context>,
    /// See [`View::beneath_damage`].
    pub skips_damage: bool,
}

/// A store as it was at one moment.
///
/// A view is cheap to take and to clone, and any thread may use it. The memory and the space of what it sees are
/// not reused until it and its scans are dropped.
#[derive(Clone)]
pub struct View {
    pub(crate) active: Memtable,
    pub(crate) version: Arc<Version>,
}

impl View {
    /// The value of a key.
    ///
    /// # Errors
    /// [`Error::Damaged`](crate::Error::Damaged) if something that may hold the key cannot be read.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        Lookup::start(key.as_ref(), &self.active).finish(&self.version)
    }

    /// The keys in a range, with their values.
    pub fn range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Scan {
        Scan::new(self.clone(), Range::from_bounds(&range))
    }

    /// The keys that start with `prefix`, with their values.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Scan {
        Scan::new(self.clone(), Range::prefix(prefix.as_ref()))
    }

    /// Where the keys under two prefixes differ. What one shares with the other through clones is not read.
    pub fn diff(&self, prefix_a: impl AsRef<[u8]>, prefix_b: impl AsRef<[u8]>) -> Diff {
        Diff::new(self.clone(), prefix_a.as_ref(), prefix_b.as_ref())
    }

    /// A view that takes every block that cannot be read for empty. Where this view gives an error, that one may give
    /// the right value, an earlier one or none, and nothing tells which.
    #[doc(hidden)]
    pub fn beneath_damage(&self) -> View {
        let version = Arc::new(Version { skips_damage: true, ..Version::clone(&self.version) });
        View { active: self.active.clone(), version }
    }

    /// Newest first.
    pub(crate) fn memtables(&self) -> impl DoubleEndedIterator<Item = &Memtable> {
        std::iter::once(&self.active).chain(self.version.frozen.iter().map(|frozen| &**frozen.memtable))
    }
}
