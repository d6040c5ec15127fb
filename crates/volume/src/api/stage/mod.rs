//! A tree that is built out of sight, with exact attributes, and then published whole.

mod clones;
mod edit;
mod metadata;
mod publish;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use metadata::Metadata;
pub use publish::Publish;

use super::held::Held;
use crate::change::Plan;
use crate::nodes::Home;
use crate::schema::{Inode, Number, Place, names_in};
use crate::steps::create::create_hidden;
use crate::steps::names::put_down;
use crate::steps::trees::{Nested, clone_node};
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
        let inode = Inode::root(0o755, self.clock().now());
        Ok(Stage::new(self, self.change_for_node(None, |plan| make_root(plan, inode.clone()))?))
    }

    /// Starts a stage with a clone of a file or directory. Snapshots inside it become writable.
    pub fn stage_from(&self, source: impl AsRef<Path>) -> Result<Stage> {
        let source = Held::path(self, NodeId::ROOT, source.as_ref())?;
        Ok(Stage::new(self, self.change_for_node(None, |plan| clone_root(plan, source.id))?))
    }
}

fn make_root(plan: &mut Plan, mut inode: Inode) -> Result<NodeId> {
    inode.number = Number::for_stage(plan.serial());
    create_hidden(plan, inode)
}

fn clone_root(plan: &mut Plan, source: NodeId) -> Result<NodeId> {
    let hidden = plan.serial();
    let (id, payload) = clone_node(plan, source, Nested::Flatten, &Place::hidden(hidden))?;
    put_down(plan, id, payload, Home::Hidden(hidden)).map(|()| id)
}

impl Stage {
    /// Takes over one use of a hidden node.
    fn new(volume: &Volume, root: NodeId) -> Stage {
        Stage { volume: volume.clone(), root, recent: VecDeque::new() }
    }

    fn hold(&self, path: impl AsRef<Path>) -> Result<Held<'_>> {
        Held::path(&self.volume, self.root, path.as_ref())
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
        let [tree] = self.volume.trees_at([found.id])?;
        let mut entry = tree.root();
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
        self.volume.trees_at([self.root]).map(|[tree]| tree)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.forget_recent();
        self.volume.forget(self.root, 1);
    }
}
