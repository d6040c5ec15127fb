//! The nodes in removed trees. Any one of them keeps its whole tree, with all its space.

use super::{NodeTable, Slot, ancestry};
use crate::NodeId;

impl NodeTable {
    pub(crate) fn is_in_removed_tree(&self, id: NodeId) -> bool {
        !self.removed.is_empty() && ancestry(id, |id| self.file(id)).any(|(id, _)| self.removed.contains(&id))
    }

    /// Each name in a removed tree that has a node, with that node. A directory comes before what is in it.
    pub(crate) fn removed_names(&self) -> Vec<(Slot, NodeId)> {
        let (mut names, mut pending) = (Vec::new(), Vec::from_iter(self.removed.iter().copied()));
        while let Some(parent) = pending.pop() {
            for (name, id) in self.directory(parent).into_iter().flat_map(|directory| directory.children()) {
                names.push((Slot { parent, name: name.clone() }, *id));
                pending.push(*id);
            }
        }
        names
    }

    /// Stops hard-linked files that are in use by another name from keeping removed trees. Returns whether that has
    /// abandoned anything.
    pub(crate) fn shed_removed_aliases(&mut self) -> bool {
        let mut shed = self.removed_names();
        shed.retain(|(_, id)| self.aliases(*id).any(|slot| !self.is_in_removed_tree(slot.parent)));
        shed.iter().filter(|(slot, _)| self.shed_alias(slot)).count() > 0
    }
}
