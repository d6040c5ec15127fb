//! Reading a volume as it was at one moment. Nothing here takes a lock or makes a node.

mod contents;
mod diff;
mod tree;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use contents::Contents;
pub use diff::{Change, Diff};
pub use tree::{Entry, Tree, Usage};
pub use walk::Walk;

use crate::schema::{CloneMark, Inode, Mark, Number, Place, Resolved, marks_below};
use crate::{Result, Timestamp};

/// A volume as it was at one moment.
///
/// A view, and the trees, walks and diffs that come from it, keep the space that they see from being reused. They hold
/// up no change and can be sent to other threads. Their calls have the errors that all reads of a
/// [`Volume`](crate::Volume) have in common.
#[derive(Clone)]
pub struct View {
    store: Arc<pandofs_store::View>,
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
}

impl CloneInfo {
    fn new(place: &Place, mark: CloneMark) -> CloneInfo {
        CloneInfo {
            path: place.visible_path().unwrap_or_default(),
            origin: mark.origin.visible_path().unwrap_or_default(),
            created: mark.created,
            read_only: mark.identity.is_some(),
            identity: mark.identity,
        }
    }
}

impl View {
    pub(crate) fn new(store: pandofs_store::View) -> View {
        View { store: Arc::new(store) }
    }

    pub(crate) fn store(&self) -> &pandofs_store::View {
        &self.store
    }

    /// The tree whose root is a directory, or any other single entry.
    pub fn tree(&self, path: impl AsRef<Path>) -> Result<Tree> {
        let inode = Inode::load(&self.store, &Place::tree(), Number::ZERO)?;
        Tree::new(self.clone(), Place::tree(), Resolved { inode, link: None }, false).subtree(path)
    }

    /// The clones and snapshots at and below a path, depth first.
    pub fn clones(&self, below: impl AsRef<Path>) -> Result<Vec<CloneInfo>> {
        let mut clones = Vec::new();
        for marked in marks_below(&self.store, self.tree(below)?.place()) {
            if let (place, Mark::Clone(mark)) = marked? {
                clones.push(CloneInfo::new(&place, mark));
            }
        }
        Ok(clones)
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
