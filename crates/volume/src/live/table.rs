//! The table of nodes: which there are, what names lead to them, and when they go.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cursors::Cursors;
use super::id_hasher::IdHasher;
use super::node::{Directory, Name, Node};
use super::{Home, Slot};
use crate::schema::{Inode, Number, Resolved};
use crate::{Attributes, Error, NodeId, Result, Timestamp};

/// Every node that is in use, and the directories above them.
pub(crate) struct NodeTable {
    nodes: HashMap<NodeId, Box<Node>, IdHasher>,
    /// The node of each hard-linked file, by link id.
    linked: HashMap<u64, NodeId, IdHasher>,
    /// The names by which those have been found.
    aliases: BTreeSet<(NodeId, Slot)>,
    /// The nodes that hold a pin, with the time at which each took it.
    pub(super) pinned: BTreeMap<NodeId, Timestamp>,
    /// The second in which the pins were last looked over.
    pub(super) pins_reviewed: i64,
    /// Hidden things whose last use has ended, and whose keys are yet to be erased.
    pub(super) abandoned: Vec<(u64, Inode)>,
    /// Changes whenever a record that was read without the lock might no longer be fit to become a node.
    pub(super) version: u64,
    pub(super) cursors: Cursors,
    /// How many entries have been offered for eviction since that last began at the first.
    pub(super) surplus_offered: usize,
    /// Whether closing has erased the hidden places.
    pub(super) is_closed: bool,
}

impl NodeTable {
    pub(crate) fn new(root: Inode) -> NodeTable {
        let mut table = NodeTable {
            nodes: HashMap::default(),
            linked: HashMap::default(),
            aliases: BTreeSet::new(),
            pinned: BTreeMap::new(),
            pins_reviewed: 0,
            abandoned: Vec::new(),
            version: 0,
            cursors: Cursors::default(),
            surplus_offered: 0,
            is_closed: false,
        };
        table.insert_as(NodeId::ROOT, root, false).home = Home::Root;
        table
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn node(&self, id: NodeId) -> Result<&Node> {
        self.nodes.get(&id).map(Box::as_ref).ok_or(Error::UnknownNode)
    }

    pub(crate) fn node_mut(&mut self, id: NodeId) -> Result<&mut Node> {
        self.nodes.get_mut(&id).map(Box::as_mut).ok_or(Error::UnknownNode)
    }

    pub(crate) fn directory(&self, id: NodeId) -> Result<&Directory> {
        self.node(id)?.directory.as_deref().ok_or(Error::NotDirectory)
    }

    pub(crate) fn directory_mut(&mut self, id: NodeId) -> Result<&mut Directory> {
        self.node_mut(id)?.directory.as_deref_mut().ok_or(Error::NotDirectory)
    }

    pub(crate) fn attributes(&self, id: NodeId) -> Result<Attributes> {
        self.node(id).map(|node| node.inode.attributes(id.0, node.read_only))
    }

    pub(super) fn linked(&self, link: u64) -> Option<NodeId> {
        self.linked.get(&link).copied()
    }

    /// The names by which a hard-linked node has been found.
    pub(super) fn aliases(&self, id: NodeId) -> impl Iterator<Item = &Slot> {
        let from_first = self.aliases.range((id, Slot { parent: NodeId(0), name: Name::default() })..);
        from_first.take_while(move |(node, _)| *node == id).map(|(_, slot)| slot)
    }

    /// The directories in which nodes have been found.
    pub(super) fn directories(&self) -> impl Iterator<Item = (NodeId, &Directory)> {
        self.nodes.iter().filter_map(|(id, node)| Some((*id, node.directory.as_deref()?)))
    }

    /// The id for a new node. Two files have one number about once in 2^32 pairs, and must not share a node then.
    pub(super) fn free_id(&self, number: Number) -> NodeId {
        let mut id = NodeId(number.into());
        while id.0 == 0 || self.nodes.contains_key(&id) {
            id.0 = id.0.wrapping_add(0x9e37_79b1 << 32);
        }
        id
    }

    /// Adds a node that has no home and no use yet.
    pub(super) fn insert(&mut self, inode: Inode, read_only: bool) -> NodeId {
        let id = self.free_id(inode.number);
        self.insert_as(id, inode, read_only);
        id
    }

    fn insert_as(&mut self, id: NodeId, inode: Inode, read_only: bool) -> &mut Node {
        let (directory, read_only) = (inode.is_directory().then(Box::default), read_only || inode.snapshot_root);
        let node = Node { inode, home: Home::Gone(None), read_only, written: false, uses: 0, directory };
        self.nodes.entry(id).insert_entry(Box::new(node)).into_mut()
    }

    /// The node that a stored entry already has, if any.
    pub(super) fn node_for(&self, slot: &Slot, found: &Resolved) -> Option<NodeId> {
        match found.link {
            Some(link) => self.linked(link),
            None => self.directory(slot.parent).ok()?.children.get(&slot.name).copied(),
        }
    }

    /// Finds or makes the node of an entry that was read from the store. The caller must count a use of it.
    pub(super) fn admit(&mut self, slot: Slot, found: Resolved) -> Result<NodeId> {
        let directory = self.directory_mut(slot.parent)?;
        if let Some(id) = directory.children.get(&slot.name) {
            return Ok(*id);
        }
        directory.unseen = directory.unseen.and_then(|unseen| unseen.checked_sub(1));
        let id = match found.link.and_then(|link| self.linked(link)) {
            Some(id) => id,
            None => {
                let id = self.insert(found.inode, self.node(slot.parent)?.read_only);
                self.set_home(id, found.link.map_or_else(|| Home::Named(slot.clone()), Home::Linked))?;
                id
            }
        };
        self.bind(slot, id)?;
        Ok(id)
    }

    /// Returns the home that the node had.
    pub(super) fn set_home(&mut self, id: NodeId, home: Home) -> Result<Home> {
        let old = std::mem::replace(&mut self.node_mut(id)?.home, home.clone());
        self.leave_home(id, &old);
        match home {
            Home::Linked(link) => drop(self.linked.insert(link, id)),
            Home::Gone(Some(pin)) => drop(self.pinned.insert(id, pin.since)),
            _ => {}
        }
        Ok(old)
    }

    fn leave_home(&mut self, id: NodeId, home: &Home) {
        match home {
            Home::Linked(link) => drop(self.linked.remove(link)),
            Home::Gone(Some(_)) => drop(self.pinned.remove(&id)),
            _ => {}
        }
    }

    pub(super) fn bind(&mut self, slot: Slot, id: NodeId) -> Result<()> {
        if let Home::Linked(_) = self.node(id)?.home {
            self.aliases.insert((id, slot.clone()));
        }
        self.directory_mut(slot.parent)?.children.insert(slot.name, id);
        Ok(())
    }

    pub(super) fn unbind(&mut self, slot: &Slot) -> Result<NodeId> {
        let children = &mut self.directory_mut(slot.parent)?.children;
        let id = children.remove(&slot.name).ok_or(Error::NotFound)?;
        if children.is_empty() {
            children.shrink_to_fit();
        }
        self.aliases.remove(&(id, slot.clone()));
        Ok(id)
    }

    /// Swaps the inodes and the children of two directories, which is how the root is replaced and keeps its id.
    pub(super) fn swap_directories(&mut self, one: NodeId, other: NodeId) -> Result<()> {
        let [Some(first), Some(second)] = self.nodes.get_disjoint_mut([&one, &other]) else {
            return Err(Error::UnknownNode);
        };
        std::mem::swap(&mut first.inode, &mut second.inode);
        std::mem::swap(&mut first.directory, &mut second.directory);
        let mut moved = Vec::new();
        for (old, parent) in [(one, other), (other, one)] {
            let children = self.directory(parent)?.children.iter();
            moved.extend(children.map(|(name, id)| (*id, old, Slot { parent, name: name.clone() })));
        }
        for (id, old, slot) in &moved {
            self.aliases.remove(&(*id, Slot { parent: *old, name: slot.name.clone() }));
        }
        for (id, _, slot) in moved {
            match &mut self.node_mut(id)?.home {
                Home::Named(own) => *own = slot,
                _ => drop(self.aliases.insert((id, slot))),
            }
        }
        Ok(())
    }

    pub(crate) fn acquire(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).map(|node| node.uses += 1)
    }

    /// Gives back uses. A node goes when it has neither uses nor children, and its directory may then follow.
    pub(super) fn release(&mut self, id: NodeId, uses: u64) {
        let Ok(node) = self.node_mut(id) else { return };
        node.uses = node.uses.saturating_sub(uses);
        let (mut next, mut others) = (Some(id), Vec::new());
        while let Some(id) = next.take().or_else(|| others.pop()) {
            let Some(node) = self.remove_if_idle(id) else { continue };
            self.leave_home(id, &node.home);
            match node.home {
                Home::Named(slot) => next = Some(self.lose_sight_of(&slot)),
                Home::Linked(_) => {
                    let aliases: Vec<Slot> = self.aliases(id).cloned().collect();
                    others.extend(aliases.iter().map(|slot| self.lose_sight_of(slot)));
                }
                Home::Hidden(hidden) => self.abandoned.push((hidden, node.inode)),
                Home::Root | Home::Gone(_) => {}
            }
        }
    }

    fn remove_if_idle(&mut self, id: NodeId) -> Option<Box<Node>> {
        let node = self.nodes.get(&id)?;
        let has_children = node.directory.as_ref().is_some_and(|directory| !directory.children.is_empty());
        if node.uses > 0 || has_children || id == NodeId::ROOT {
            return None;
        }
        self.version += 1;
        self.nodes.remove(&id)
    }

    /// Notes that an entry still exists but has no node any more, and returns its directory.
    fn lose_sight_of(&mut self, slot: &Slot) -> NodeId {
        if let (Ok(_), Ok(directory)) = (self.unbind(slot), self.directory_mut(slot.parent)) {
            directory.unseen = directory.unseen.map(|unseen| unseen + 1);
        }
        slot.parent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn files_with_one_number_get_different_nodes() {
        let mut table = NodeTable::new(Inode::blank(Kind::Directory, 0o755, Timestamp::default()));
        let mut inode = Inode::blank(Kind::File, 0o644, Timestamp::default());
        inode.number = Number { upper: 5, lower: 9 };
        let [first, second] = [b"a", b"b"].map(|name| {
            table.admit(Slot::new(NodeId::ROOT, name), Resolved { inode: inode.clone(), link: None }).unwrap()
        });
        assert_eq!(first, NodeId(5 << 32 | 9));
        assert_ne!(second, first);
        assert_eq!(second.0 as u32, 9);
    }
}
