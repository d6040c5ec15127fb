//! A tree that is built out of sight, with exact attributes, and then published whole.

mod clones;
mod edit;
mod metadata;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use metadata::Metadata;

use super::cloning::Nested;
use super::publish::Displace;
use super::{Publish, Stale};
use crate::live::{Held, Home, Slot};
use crate::paths::names_in;
use crate::schema::{Inode, Number, Resolved};
use crate::{Entry, Error, Kind, NodeId, Result, Tree, Volume};

/// While all of a new directory's entries are in use, adding another needs no lookup in the store.
const RECENT_NODES: usize = 16 << 10;

/// A hidden tree that [`publish`](Stage::publish) makes visible all at once.
///
/// If it is dropped instead, or the process dies, it is discarded and its space returns. Paths are relative to its
/// root. No call changes a time, inherits anything or revokes a privilege of its own accord.
///
/// Its calls have the errors that those of a [`Volume`] have in common. One that fails may have done a part of its
/// work, such as removing what was in its way. Any number of stages can be filled at once, each by one thread.
#[derive(Debug)]
pub struct Stage {
    volume: Volume,
    root: NodeId,
    recent: VecDeque<NodeId>,
}

impl Volume {
    /// Starts a stage with an empty directory that belongs to the current user.
    pub fn stage(&self) -> Result<Stage> {
        Ok(Stage::new(self, self.make_hidden(Inode::root(0o755, self.shared.clock.now()))?))
    }

    /// Starts a stage with a clone of a file or directory. Snapshots inside it become writable.
    pub fn stage_from(&self, source: impl AsRef<Path>) -> Result<Stage> {
        let source = self.hold_path(NodeId::ROOT, source.as_ref())?;
        Ok(Stage::new(self, self.clone_hidden(source.id, Nested::Flatten)?))
    }

    fn make_hidden(&self, mut inode: Inode) -> Result<Held<'_>> {
        let made = self.transact_for_node(None, |transaction| {
            inode.number = Number::ZERO.for_child(transaction.serials.take());
            transaction.create_hidden(inode)
        })?;
        Ok(Held::adopt(self, made.node()))
    }
}

impl Stage {
    fn new(volume: &Volume, root: Held) -> Stage {
        Stage { volume: volume.clone(), root: root.keep(), recent: VecDeque::new() }
    }

    fn hold(&self, path: impl AsRef<Path>) -> Result<Held<'_>> {
        self.volume.hold_path(self.root, path.as_ref())
    }

    /// Takes over one use of a node, and gives it back once many others have come after it.
    fn remember(&mut self, id: NodeId) {
        self.recent.push_back(id);
        if self.recent.len() > RECENT_NODES {
            self.recent.pop_front().inspect(|oldest| self.volume.forget(*oldest, 1));
        }
    }

    fn forget_recent(&mut self) {
        self.recent.drain(..).for_each(|id| self.volume.forget(id, 1));
    }

    /// Takes over one use of a hidden node, as the new root.
    fn set_root(&mut self, root: NodeId) {
        self.forget_recent();
        self.volume.forget(std::mem::replace(&mut self.root, root), 1);
    }

    fn find(&self, path: &Path) -> Result<Option<Held<'_>>> {
        match self.hold(path) {
            Err(Error::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The entry at a path; `None` if it or one of its parents is missing.
    #[doc(hidden)]
    pub fn entry(&self, path: impl AsRef<Path>) -> Result<Option<Entry>> {
        let Some(found) = self.find(path.as_ref())? else { return Ok(None) };
        let mut entry = self.tree_at(found.id)?.root();
        entry.path = names_in(path.as_ref())?.into_iter().map(OsStr::from_bytes).collect();
        Ok(Some(entry))
    }

    /// The kind of the entry at a path; `None` if it or one of its parents is missing.
    #[doc(hidden)]
    pub fn kind(&self, path: impl AsRef<Path>) -> Result<Option<Kind>> {
        self.find(path.as_ref())?.map(|found| Ok(self.volume.attributes(found.id)?.kind)).transpose()
    }

    /// The names in a directory, sorted.
    #[doc(hidden)]
    pub fn names(&self, directory: impl AsRef<Path>) -> Result<Vec<OsString>> {
        Ok(self.volume.entries(self.hold(directory)?.id)?.into_iter().map(|(name, _)| name).collect())
    }

    /// What has been staged so far.
    pub fn tree(&self) -> Result<Tree> {
        self.tree_at(self.root)
    }

    fn tree_at(&self, id: NodeId) -> Result<Tree> {
        let table = self.volume.shared.table.lock();
        let node = table.node(id)?;
        let link = if let Home::Linked(link) = node.home { Some(link) } else { None };
        Ok(Tree::new(self.volume.view(), table.locate(id)?.place, Resolved { inode: node.inode.clone(), link }, false))
    }

    /// Makes the tree visible at a path of the volume, atomically.
    ///
    /// # Errors
    /// [`Error::Exists`] if the destination does and is not to be replaced, or [`Error::Invalid`] if the root would
    /// become a snapshot. The stage is then discarded.
    pub fn publish(self, destination: impl AsRef<Path>, publish: Publish) -> Result<Stale> {
        self.publish_over(destination.as_ref(), Displace::anything_if(publish.replace), publish)
    }

    /// Like [`publish`](Stage::publish), but takes the place of an empty, writable directory even without `replace`.
    #[doc(hidden)]
    pub fn publish_if_vacant(self, destination: impl AsRef<Path>, publish: Publish) -> Result<Stale> {
        let displace = if publish.replace { Displace::Anything } else { Displace::EmptyDirectory };
        self.publish_over(destination.as_ref(), displace, publish)
    }

    fn publish_over(mut self, destination: &Path, displace: Displace, publish: Publish) -> Result<Stale> {
        self.forget_recent();
        let parent = self.volume.hold_parent(NodeId::ROOT, destination)?;
        let slot = parent.as_ref().map(|(parent, name)| Slot::new(parent.id, name));
        let _one_at_a_time = self.volume.shared.publishing.lock();
        self.volume.publish(self.root, slot, displace, publish, None)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.forget_recent();
        self.volume.forget(self.root, 1);
    }
}
