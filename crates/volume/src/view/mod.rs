//! Reading a volume as it was at one moment. Nothing here takes a lock or makes a node.

mod cancel;
mod change;
mod contents;
mod diff;
mod entry;
mod space;
mod tree;
mod walk;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use cancel::Cancel;
pub use change::Change;
pub use contents::Contents;
pub use diff::Diff;
pub use entry::Entry;
pub use space::CloneSpace;
pub use tree::{Tree, Usage};
pub use walk::Walk;

use crate::links::Graph;
use crate::schema::{Body, Inode, Mark, Number, Place, Provenance};
use crate::{Result, Timestamp};

/// A walk or a diff keeps what it has read ahead for this many directories above the current one. Few trees are
/// deeper, and in one that is, a scan at every level would take memory that grows with the square of the depth.
const OPEN_LEVELS: usize = 16;
/// Counting a body's names for each of them takes quadratic time, so counts from this one up are remembered.
const REMEMBERED_LINKS_MIN: u32 = 16;

/// A volume as it was at one moment.
///
/// A view, and the trees, walks and diffs that come from it, keep the space that they see from being reused. They hold
/// up no change and can be sent to other threads. Their calls have the errors that all reads of a
/// [`Volume`](crate::Volume) have in common.
#[derive(Clone)]
pub struct View {
    moment: Arc<Moment>,
    cancel: Cancel,
}

struct Moment {
    store: pandofs_store::View,
    graph: Graph,
    large_counts: Mutex<HashMap<Body, u32>>,
}

/// The root of a clone or snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloneInfo {
    /// Where it is, from the volume's root.
    pub path: PathBuf,
    /// Where its source was when it was made; empty if it was published from a stage.
    pub origin: PathBuf,
    /// When it was made or published.
    pub created: Timestamp,
    /// Whether it is a snapshot.
    pub read_only: bool,
    /// A snapshot's identity. Snapshots that have the same one, in any volume, have the same contents.
    pub identity: Option<u128>,
    /// Present if [`take_snapshot`](crate::Volume::take_snapshot) made it, or the snapshot that it is a copy of.
    #[doc(hidden)]
    pub provenance: Option<Provenance>,
    /// The buckets that were [noted](crate::Volume::note_push) for it.
    #[doc(hidden)]
    pub pushed_to: BTreeSet<String>,
}

impl CloneInfo {
    fn new(place: &Place, mark: Mark) -> CloneInfo {
        CloneInfo {
            path: place.visible_path().unwrap_or_default(),
            origin: mark.origin.visible_path().unwrap_or_default(),
            created: mark.created,
            read_only: mark.identity.is_some(),
            identity: mark.identity,
            provenance: mark.provenance,
            pushed_to: mark.pushed_to,
        }
    }
}

impl View {
    pub(crate) fn new(store: pandofs_store::View, cancel: Cancel) -> View {
        View { moment: Arc::new(Moment { store, graph: Graph::default(), large_counts: Mutex::default() }), cancel }
    }

    pub(crate) fn store(&self) -> &pandofs_store::View {
        &self.moment.store
    }

    /// The inode of a hard-linked file, with its names counted.
    fn load_body(&self, body: Body) -> Result<Inode> {
        let Moment { store, graph, large_counts } = &*self.moment;
        let (mut inode, known) = (Inode::load_body(store, body)?, large_counts.lock().get(&body).copied());
        inode.links = known.map_or_else(|| graph.count(store, body).map(|count| count.shown()), Ok)?;
        if inode.links >= REMEMBERED_LINKS_MIN {
            large_counts.lock().insert(body, inode.links);
        }
        Ok(inode)
    }

    /// The names of a body at or below a place, relative to that.
    fn names_below(&self, body: Body, place: &Place) -> Result<Vec<Place>> {
        let names = self.moment.graph.names(self.store(), body);
        names.filter_map(|name| name.map(|(_, name)| name.relative_to(place)).transpose()).collect()
    }

    /// The tree whose root is a directory, or any other single entry.
    pub fn tree(&self, path: impl AsRef<Path>) -> Result<Tree> {
        let inode = Inode::load(self.store(), &Place::tree(), Number::ZERO)?;
        Tree::new(self.clone(), Place::tree(), inode, None).subtree(path)
    }

    /// The clones and snapshots at and below a path, depth first.
    pub fn clones(&self, below: impl AsRef<Path>) -> Result<Vec<CloneInfo>> {
        self.tree(below)?.clones().map(|found| found.map(|(_, clone)| clone)).collect()
    }

    /// The path of a snapshot that has this identity.
    #[doc(hidden)]
    pub fn find_snapshot(&self, identity: u128) -> Result<Option<PathBuf>> {
        Ok(self.clones("/")?.into_iter().find(|clone| clone.identity == Some(identity)).map(|clone| clone.path))
    }
}

impl std::fmt::Debug for View {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("View").finish_non_exhaustive()
    }
}
