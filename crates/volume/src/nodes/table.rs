//! The table of nodes: which there are, what names lead to them, and when they go.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::edits::{Edits, RemovedTrees};
use super::node::Node;
use super::stamps::Stamps;
use super::{
    Counted, Directory, File, Home, IdHasher, Location, Moment, Name, Recognized, Slot, Subject, ancestry, locate,
};
use crate::links::{Count, Graph};
use crate::schema::{Body, Decoder, Encode, Inode, Number, Place, Scope};
use crate::{Attributes, Error, NodeId, Result};

/// What a node leaves behind when its last use ends.
#[derive(Clone, Copy)]
pub(crate) enum Abandoned {
    /// The hidden place with this id.
    Place(u64),
    /// Space for this many blocks.
    Reservation(u64),
}

/// Every node that is in use, and the directories above them.
pub(crate) struct NodeTable {
    nodes: HashMap<NodeId, Box<Node>, IdHasher>,
    /// The node of each hard-linked file.
    linked: BTreeMap<Body, NodeId>,
    /// The names by which those have been found.
    aliases: BTreeSet<(NodeId, Slot)>,
    pinned: BTreeSet<NodeId>,
    /// The roots of trees that have been removed, and wait for their last use to end.
    pub(crate) removed: BTreeSet<NodeId>,
    stamps: Stamps,
    graph: Arc<Graph>,
    pub(crate) abandoned: Vec<Abandoned>,
    /// Whether closing has erased the hidden places.
    pub(crate) is_closed: bool,
}

impl NodeTable {
    pub(crate) fn new(root: Inode) -> NodeTable {
        let (nodes, linked, aliases, pinned, removed, graph, abandoned) = Default::default();
        let stamps = Stamps::new();
        let mut table =
            NodeTable { nodes, linked, aliases, pinned, removed, stamps, graph, abandoned, is_closed: false };
        table.insert_as(NodeId::ROOT, File::new(root, Home::Root, false));
        table
    }

    /// The table as bytes. No node may be pinned.
    pub(crate) fn save(&self, out: &mut Vec<u8>) -> Result<()> {
        out.varint(self.nodes.len() as u64);
        for (id, node) in &self.nodes {
            out.varint(id.0);
            node.save(out)?;
        }
        out.varint(self.aliases.len() as u64);
        for (id, slot) in &self.aliases {
            out.varint(id.0);
            slot.save(out);
        }
        // Reservations are counted afresh whenever a volume is opened.
        let places =
            self.abandoned.iter().filter_map(|it| if let Abandoned::Place(id) = it { Some(*id) } else { None });
        out.varint(places.clone().count() as u64);
        places.for_each(|id| out.varint(id));
        Ok(())
    }

    /// Takes up what [`save`](Self::save) wrote, in a table that is new.
    pub(crate) fn restore(&mut self, input: &mut Decoder) -> Result<()> {
        let count = input.varint::<usize>()?.min(input.0.len());
        let mut names = Vec::with_capacity(count);
        self.nodes.reserve(count);
        for _ in 0..count {
            let (id, node) = (NodeId(input.varint()?), Node::restore(input)?);
            self.enter_home(id, &node.file.home);
            self.removed.extend(node.file.is_removed_tree().then_some(id));
            if let Home::Named(slot) = &node.file.home {
                names.push((slot.clone(), id));
            }
            self.nodes.insert(id, Box::new(node));
        }
        for (slot, id) in names {
            self.directory_mut(slot.parent)?.children.insert(slot.name, id);
        }
        for _ in 0..input.varint::<u64>()? {
            let id = NodeId(input.varint()?);
            self.bind(Slot::restore(input)?, id);
        }
        for _ in 0..input.varint::<u64>()? {
            self.abandoned.push(Abandoned::Place(input.varint()?));
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    fn node_mut(&mut self, id: NodeId) -> Result<&mut Node> {
        self.nodes.get_mut(&id).map(Box::as_mut).ok_or(Error::UnknownNode)
    }

    pub(crate) fn file(&self, id: NodeId) -> Result<&File> {
        self.nodes.get(&id).map(|node| &node.file).ok_or(Error::UnknownNode)
    }

    pub(crate) fn directory(&self, id: NodeId) -> Result<&Directory> {
        self.nodes.get(&id).ok_or(Error::UnknownNode)?.directory.as_deref().ok_or(Error::NotDirectory)
    }

    pub(crate) fn directory_mut(&mut self, id: NodeId) -> Result<&mut Directory> {
        self.node_mut(id)?.directory.as_deref_mut().ok_or(Error::NotDirectory)
    }

    pub(crate) fn directories(&self) -> impl Iterator<Item = (NodeId, &Directory)> {
        self.nodes.iter().filter_map(|(id, node)| Some((*id, node.directory.as_deref()?)))
    }

    /// The link count may be [outdated](Counted::Outdated).
    pub(crate) fn attributes(&self, id: NodeId) -> Result<Attributes> {
        self.file(id).map(|file| file.inode.attributes(id.0, file.read_only))
    }

    pub(crate) fn locate(&self, id: NodeId) -> Result<Location> {
        locate(id, self.is_closed, |id| self.file(id))
    }

    /// Whether a node lies in no directory.
    pub(crate) fn is_top(&self, id: NodeId) -> bool {
        self.file(id).is_ok_and(|file| matches!(file.home, Home::Hidden(_)))
    }

    /// The place of one of a node's names in the visible tree.
    pub(crate) fn visible_place(&self, id: NodeId) -> Option<Place> {
        let own = self.locate(id).ok().filter(|location| location.stored).map(|location| location.place);
        let aliases = self.aliases(id).filter_map(|slot| Some(self.locate(slot.parent).ok()?.place.child(&slot.name)));
        own.into_iter().chain(aliases).find(Place::is_visible)
    }

    /// The names on the way up from a node, and where that ends. A hard-linked file goes by the first of its names.
    pub(crate) fn names_up_to_top(&self, id: NodeId) -> (NodeId, Vec<Name>) {
        let slot_of = |id| match &self.file(id).ok()?.home {
            Home::Named(slot) => Some(slot),
            _ => self.aliases(id).next(),
        };
        let slots = Vec::from_iter(std::iter::successors(slot_of(id), |slot| slot_of(slot.parent)));
        (slots.last().map_or(id, |slot| slot.parent), slots.iter().map(|slot| slot.name.clone()).collect())
    }

    pub(crate) fn linked(&self, body: Body) -> Option<NodeId> {
        self.linked.get(&body).copied()
    }

    pub(crate) fn linked_in(&self, scope: Scope, ids: &RangeInclusive<u64>) -> impl Iterator<Item = NodeId> + use<'_> {
        self.linked.range(Body { scope, id: *ids.start() }..=Body { scope, id: *ids.end() }).map(|(_, id)| *id)
    }

    /// The names by which a hard-linked node has been found.
    pub(crate) fn aliases(&self, id: NodeId) -> impl Iterator<Item = &Slot> {
        let from_first = self.aliases.range((id, Slot { parent: NodeId(0), name: Name::default() })..);
        from_first.take_while(move |(node, _)| *node == id).map(|(_, slot)| slot)
    }

    pub(crate) fn pinned(&self) -> &BTreeSet<NodeId> {
        &self.pinned
    }

    /// With a view that is taken under the same lock, this tells where directories are.
    pub(crate) fn graph(&self) -> Arc<Graph> {
        self.graph.clone()
    }

    pub(crate) fn now(&self) -> Moment {
        self.stamps.now()
    }

    pub(crate) fn is_unchanged(&self, subject: Subject, since: Moment) -> bool {
        self.stamps.is_unchanged(subject, since)
    }

    /// Brings an outdated link count up to date, unless it has changed again `since` it was counted.
    pub(crate) fn recount(&mut self, body: Body, count: Count, since: Moment) {
        let id = self.linked(body).filter(|_| self.is_unchanged(Subject::Body(body), since));
        if let Some(node) =
            id.and_then(|id| self.nodes.get_mut(&id)).filter(|node| node.file.counted == Counted::Outdated)
        {
            node.file.set_count(count);
        }
    }

    /// The id for a new node. Two files have one number about once in 2^32 pairs, and must not share a node then.
    pub(crate) fn free_id(&self, number: Number) -> NodeId {
        let mut id = NodeId(number.inode());
        while id.0 == 0 || self.nodes.contains_key(&id) {
            id.0 = id.0.wrapping_add(0x9e37_79b1 << 32);
        }
        id
    }

    /// Adds a node that has no use yet.
    pub(crate) fn insert(&mut self, file: File) -> NodeId {
        let id = self.free_id(file.inode.number);
        self.insert_as(id, file);
        id
    }

    fn insert_as(&mut self, id: NodeId, file: File) {
        self.enter_home(id, &file.home);
        let directory = file.inode.is_directory().then(Box::default);
        self.nodes.insert(id, Box::new(Node { file, uses: 0, directory }));
    }

    /// Makes a stored name lead to its node, and counts a use of that.
    pub(crate) fn admit(&mut self, slot: Slot, entry: Recognized) -> Result<NodeId> {
        let id = match entry {
            Recognized::Node(id) => id,
            Recognized::New(file) => self.insert(file),
        };
        let directory = self.directory_mut(slot.parent)?;
        if !directory.children.contains_key(&slot.name) {
            directory.unseen = directory.unseen.and_then(|unseen| unseen.checked_sub(1));
            self.bind(slot, id);
        }
        self.acquire(id).map(|()| id)
    }

    fn enter_home(&mut self, id: NodeId, home: &Home) {
        match home {
            Home::Linked(body, _) => drop(self.linked.insert(*body, id)),
            Home::Gone(Some(_)) => drop(self.pinned.insert(id)),
            _ => {}
        }
    }

    fn leave_home(&mut self, id: NodeId, home: &Home) {
        match home {
            Home::Linked(body, _) => {
                self.linked.remove(body);
                self.stamps.touch(Subject::Body(*body));
            }
            Home::Gone(Some(_)) => drop(self.pinned.remove(&id)),
            _ => {}
        }
    }

    fn bind(&mut self, slot: Slot, id: NodeId) {
        if self.file(id).is_ok_and(|file| file.body().is_some()) {
            self.aliases.insert((id, slot.clone()));
        }
        if let Ok(directory) = self.directory_mut(slot.parent) {
            directory.children.insert(slot.name, id);
        }
    }

    fn unbind(&mut self, slot: &Slot) -> Option<&mut Directory> {
        self.stamps.touch(Subject::Entry(slot.parent, &slot.name));
        let directory = self.nodes.get_mut(&slot.parent)?.directory.as_deref_mut()?;
        if let Some(id) = directory.children.remove(&slot.name) {
            self.aliases.remove(&(id, slot.clone()));
        }
        if directory.children.is_empty() {
            directory.children.shrink_to_fit();
        }
        Some(directory)
    }

    /// Follows a change that the store has just taken. Returns the other nodes whose link counts it may have changed.
    pub(crate) fn apply(&mut self, edits: Edits) -> Vec<NodeId> {
        for (id, file) in edits.files {
            let Ok(node) = self.node_mut(id) else { continue };
            let (home, is_removed_tree) = (file.home.clone(), file.is_removed_tree());
            let old = std::mem::replace(&mut node.file, file);
            self.removed.extend(is_removed_tree.then_some(id));
            self.leave_home(id, &old.home);
            self.enter_home(id, &home);
        }
        for (slot, id) in edits.names {
            self.stamps.touch(Subject::Names(slot.parent));
            if let Some(directory) = self.unbind(&slot) {
                directory.missing.take_if(|missing| *missing == slot.name);
                directory.offsets.note_change();
            }
            id.into_iter().for_each(|id| self.bind(slot.clone(), id));
        }
        for id in edits.uncounted {
            self.directory_mut(id).into_iter().for_each(|directory| directory.unseen = None);
        }
        if edits.moves_links {
            self.graph = Arc::default();
        }
        let outdated = edits.removed_trees.map_or_else(Vec::new, |trees| self.outdate_counts(trees));
        edits.new_root.into_iter().for_each(|id| self.swap_with_root(id));
        outdated
    }

    fn outdate_counts(&mut self, RemovedTrees { roots, scopes }: RemovedTrees) -> Vec<NodeId> {
        self.stamps.touch_all();
        let candidates: Vec<NodeId> = match scopes {
            Some(scopes) => scopes.into_iter().flat_map(|scope| self.linked_in(scope, &(0..=u64::MAX))).collect(),
            None => self.linked.values().copied().collect(),
        };
        let (mut outdated, mut is_inside) = (Vec::new(), HashMap::<NodeId, bool, IdHasher>::default());
        for id in candidates {
            let (mut inside, mut outside) = (0, 0);
            for slot in self.aliases(id) {
                let look = || ancestry(slot.parent, |id| self.file(id)).any(|(id, _)| roots.contains(&id));
                *if *is_inside.entry(slot.parent).or_insert_with(look) { &mut inside } else { &mut outside } += 1;
            }
            let Ok(Node { file, .. }) = self.node_mut(id) else { continue };
            // If all its names were inside, it shows the count that it had.
            if file.counted == Counted::Live && inside == file.inode.links && outside == 0 {
                file.counted = Counted::Removed;
            } else {
                file.counted = Counted::Outdated;
                outdated.push(id);
            }
        }
        outdated
    }

    fn swap_with_root(&mut self, other: NodeId) {
        self.stamps.touch_all();
        let [Some(first), Some(second)] = self.nodes.get_disjoint_mut([&NodeId::ROOT, &other]) else { return };
        std::mem::swap(&mut first.file, &mut second.file);
        std::mem::swap(&mut first.directory, &mut second.directory);
        // A listing of the root that is under way goes on in the new one.
        if let (Some(new), Some(old)) = (&mut first.directory, &mut second.directory) {
            std::mem::swap(&mut new.offsets, &mut old.offsets);
            new.offsets.note_change();
        }
        if self.removed.remove(&NodeId::ROOT) {
            self.removed.insert(other);
        }
        let mut moved = Vec::new();
        for (old, parent) in [(NodeId::ROOT, other), (other, NodeId::ROOT)] {
            let children = self.directory(parent).into_iter().flat_map(|directory| &directory.children);
            moved.extend(children.map(|(name, id)| (*id, old, Slot { parent, name: name.clone() })));
        }
        for (id, old, slot) in &moved {
            self.aliases.remove(&(*id, Slot { parent: *old, name: slot.name.clone() }));
        }
        for (id, _, slot) in moved {
            match self.node_mut(id).map(|node| &mut node.file.home) {
                Ok(Home::Named(own)) => *own = slot,
                _ => drop(self.aliases.insert((id, slot))),
            }
        }
    }

    pub(crate) fn acquire(&mut self, id: NodeId) -> Result<()> {
        self.node_mut(id).map(|node| node.uses += 1)
    }

    /// Gives back uses. A node goes when it has neither uses nor children, and its directory may then follow.
    /// Returns whether that has abandoned anything.
    pub(crate) fn release(&mut self, id: NodeId, uses: u64) -> bool {
        let Ok(node) = self.node_mut(id) else { return false };
        node.uses = node.uses.saturating_sub(uses);
        let (mut next, mut others, abandoned_before) = (Some(id), Vec::new(), self.abandoned.len());
        while let Some(id) = next.take().or_else(|| others.pop()) {
            let Some(Node { file, .. }) = self.remove_if_idle(id) else { continue };
            self.leave_home(id, &file.home);
            match file.home {
                Home::Named(slot) => next = Some(self.lose_sight_of(&slot)),
                Home::Linked(..) => {
                    let aliases: Vec<Slot> = self.aliases(id).cloned().collect();
                    others.extend(aliases.iter().map(|slot| self.lose_sight_of(slot)));
                }
                Home::Hidden(hidden) => {
                    self.removed.remove(&id);
                    self.abandoned.push(Abandoned::Place(hidden));
                }
                Home::Gone(Some(pin)) if pin.reserved_blocks > 0 => {
                    self.abandoned.push(Abandoned::Reservation(pin.reserved_blocks));
                }
                Home::Root | Home::Gone(_) => {}
            }
        }
        self.abandoned.len() > abandoned_before
    }

    /// Forgets a name of a hard-linked file, unless its directory is in use. Returns whether that has abandoned anything.
    pub(super) fn shed_alias(&mut self, slot: &Slot) -> bool {
        self.nodes.get(&slot.parent).is_some_and(|directory| directory.uses == 0) && {
            self.lose_sight_of(slot);
            self.release(slot.parent, 0)
        }
    }

    fn remove_if_idle(&mut self, id: NodeId) -> Option<Node> {
        let node = self.nodes.get(&id)?;
        let has_children = node.directory.as_ref().is_some_and(|directory| !directory.children.is_empty());
        if node.uses > 0 || has_children || id == NodeId::ROOT {
            return None;
        }
        self.nodes.remove(&id).map(|node| *node)
    }

    /// Notes that an entry still exists but has no node any more, and returns its directory.
    fn lose_sight_of(&mut self, slot: &Slot) -> NodeId {
        if let Some(directory) = self.unbind(slot) {
            directory.unseen = directory.unseen.map(|unseen| unseen + 1);
        }
        slot.parent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Timestamp};

    #[test]
    fn files_with_one_number_get_different_nodes() {
        let mut table = NodeTable::new(Inode::blank(Kind::Directory, 0o755, Timestamp::default()));
        let mut inode = Inode::blank(Kind::File, 0o644, Timestamp::default());
        inode.number = Number { scope: Scope(5), lower: 9 };
        let [first, second] = [(); 2].map(|()| table.insert(File::new(inode.clone(), Home::Gone(None), false)));
        assert_eq!(first, NodeId(5 << 32 | 9));
        assert_ne!(second, first);
        assert_eq!(second.0 as u32, 9);
    }
}
