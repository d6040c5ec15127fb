//! What a cache above the volume must know in order to let removed trees go.

use std::ffi::OsString;

use crate::{NodeId, Volume};

impl Volume {
    /// Whether any removed tree is still in use.
    #[doc(hidden)]
    pub fn has_removed_trees(&self) -> bool {
        !self.files().nodes.lock().removed.is_empty()
    }

    /// Whether a directory lies in such a tree, or is its root.
    #[doc(hidden)]
    pub fn is_in_removed_tree(&self, directory: NodeId) -> bool {
        self.files().nodes.lock().is_in_removed_tree(directory)
    }

    /// Gives back a use of a tree that never came into sight. For any other uses, it counts as removed.
    #[doc(hidden)]
    pub fn throw_away(&self, tree: NodeId) {
        let mut nodes = self.files().nodes.lock();
        if nodes.is_top(tree) {
            nodes.removed.insert(tree);
        }
        drop(nodes);
        self.forget(tree, 1);
    }

    /// Erases the removed trees that only hard links from outside were keeping.
    #[doc(hidden)]
    pub fn erase_trees_kept_by_links(&self) {
        let has_abandoned = self.files().nodes.lock().shed_removed_aliases();
        if has_abandoned {
            self.erase_abandoned();
        }
    }

    /// The names in removed trees that have nodes, each with its directory.
    #[doc(hidden)]
    pub fn names_in_removed_trees(&self) -> Vec<(NodeId, OsString)> {
        let names = self.files().nodes.lock().removed_names();
        names.iter().map(|(slot, _)| slot.to_entry()).collect()
    }
}
