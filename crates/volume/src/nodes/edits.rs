//! What a plan hands to the table of nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{File, IdHasher, Slot};
use crate::NodeId;
use crate::schema::Scope;

/// What one change does to the nodes. All that it names are in use.
#[derive(Default)]
pub(crate) struct Edits {
    pub(crate) files: HashMap<NodeId, File, IdHasher>,
    /// What names lead to from now on.
    pub(crate) names: BTreeMap<Slot, Option<NodeId>>,
    /// Directories that lose an entry which has no node.
    pub(crate) uncounted: Vec<NodeId>,
    /// Whether a directory with links below it moves or goes.
    pub(crate) moves_links: bool,
    pub(super) removed_trees: Option<RemovedTrees>,
    /// The directory that takes the root's place. The two swap ids, since the root's never changes.
    pub(crate) new_root: Option<NodeId>,
}

/// Trees that go, and may take names of hard-linked files with them.
pub(super) struct RemovedTrees {
    /// A tree whose record cannot be read has no node.
    pub(super) roots: BTreeSet<NodeId>,
    /// The scopes that they use; `None` if they cannot be known.
    pub(super) scopes: Option<BTreeSet<Scope>>,
}

impl Edits {
    /// Adds to the [`RemovedTrees`].
    pub(crate) fn remove_tree(&mut self, root: Option<NodeId>, scopes: Option<BTreeSet<Scope>>) {
        let none = || RemovedTrees { roots: BTreeSet::new(), scopes: Some(BTreeSet::new()) };
        let removed = self.removed_trees.get_or_insert_with(none);
        removed.roots.extend(root);
        match (&mut removed.scopes, scopes) {
            (Some(all), Some(more)) => all.extend(more),
            (all, _) => *all = None,
        }
    }
}
