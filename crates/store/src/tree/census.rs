//! Which nodes the tree has, and which parts of which runs they refer to. This stands in for stored reference counts.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Edge, Node, Usage};
use crate::range::Range;
use crate::run::Reader;

/// Ids of nodes. Most nodes have one parent, and most runs one holder.
type Ids = SmallVec<[u64; 2]>;

/// Stands for the tree itself, as the parent of its root.
const TREE: u64 = u64::MAX;

#[derive(Default)]
pub(crate) struct Census {
    root: Option<u64>,
    /// Each node with a parent for each edge to it.
    nodes: HashMap<u64, (Arc<Node>, Ids)>,
    /// For each run, a node for each slice of it.
    holders: HashMap<u64, Ids>,
}

/// What a census tells as it follows the tree.
pub(crate) enum Event<'a> {
    /// The node is new, or may share less than it did.
    NodeChanged(&'a Node),
    NodeGone(&'a Node),
    /// The run with this id is new, or less of it may be visible.
    RunChanged(u64),
    RunGone(u64),
}

/// For a range of a run, by how many the slices with just that range have grown.
type Growth = HashMap<(u64, Range), i64>;

impl Census {
    pub(crate) fn of(root: Option<&Edge>) -> Self {
        let mut census = Self::default();
        census.follow(root, |_| {});
        census
    }

    /// Becomes the census of another tree, in time that follows what the two do not share.
    pub(crate) fn follow(&mut self, root: Option<&Edge>, mut tell: impl FnMut(Event<'_>)) {
        let mut growth = Growth::new();
        if let Some(root) = root {
            self.add(&root.node, TREE, &mut growth, &mut tell);
        }
        if let Some(old) = std::mem::replace(&mut self.root, root.map(|root| root.node.id)) {
            self.remove(old, TREE, &mut growth, &mut tell);
        }
        let shrunk: HashSet<u64> =
            growth.into_iter().filter(|(_, slices)| *slices < 0).map(|((run, _), _)| run).collect();
        for run in shrunk {
            match self.holders.get(&run) {
                None => tell(Event::RunGone(run)),
                Some(holders) => {
                    tell(Event::RunChanged(run));
                    holders.iter().for_each(|id| tell(Event::NodeChanged(self.node(*id))));
                }
            }
        }
    }

    fn add(&mut self, node: &Arc<Node>, parent: u64, growth: &mut Growth, tell: &mut impl FnMut(Event<'_>)) {
        let (_, parents) = self.nodes.entry(node.id).or_insert_with(|| (node.clone(), Ids::new()));
        parents.push(parent);
        if parents.len() > 1 {
            return;
        }
        tell(Event::NodeChanged(node));
        for slice in node.slices() {
            let holders = self.holders.entry(slice.run.id).or_default();
            holders.push(node.id);
            if holders.len() == 1 {
                tell(Event::RunChanged(slice.run.id));
            } else {
                *growth.entry((slice.run.id, slice.range_in_run())).or_default() += 1;
            }
        }
        node.targets().for_each(|edge| self.add(&edge.node, node.id, growth, tell));
    }

    fn remove(&mut self, id: u64, parent: u64, growth: &mut Growth, tell: &mut impl FnMut(Event<'_>)) {
        let Entry::Occupied(mut entry) = self.nodes.entry(id) else { unreachable!("a node was never counted") };
        if !take_one(&mut entry.get_mut().1, parent) {
            return;
        }
        let (node, _) = entry.remove();
        tell(Event::NodeGone(&node));
        for slice in node.slices() {
            if self.holders.get_mut(&slice.run.id).is_some_and(|holders| take_one(holders, id)) {
                self.holders.remove(&slice.run.id);
            }
            *growth.entry((slice.run.id, slice.range_in_run())).or_default() -= 1;
        }
        node.targets().for_each(|edge| self.remove(edge.node.id, id, growth, tell));
    }

    /// How many nodes there are.
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn leaves(&self) -> usize {
        self.nodes.values().filter(|(node, _)| node.height == 0).count()
    }

    pub(crate) fn runs(&self) -> usize {
        self.holders.len()
    }

    pub(crate) fn node(&self, id: u64) -> &Node {
        &self.nodes[&id].0
    }

    /// The nodes that have slices of a run.
    pub(crate) fn holders(&self, run: u64) -> impl Iterator<Item = u64> {
        self.holders[&run].iter().copied()
    }

    pub(crate) fn usage(&self, run: u64) -> Usage<'_> {
        let mut holders = self.holders[&run].clone();
        holders.sort_unstable();
        holders.dedup();
        Usage::of(holders.iter().flat_map(|id| self.node(*id).slices()).filter(|slice| slice.run.id == run))
    }

    /// Some nodes, and all that lie on a way to them.
    pub(crate) fn with_ancestors(&self, nodes: impl Iterator<Item = u64>) -> HashSet<u64> {
        let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(nodes));
        while let Some(id) = pending.pop() {
            if id != TREE && found.insert(id) {
                pending.extend(&self.nodes[&id].1);
            }
        }
        found
    }

    /// The device bytes that would be left if every run were compacted.
    pub(crate) fn visible_device_bytes(&self, reader: &Reader) -> u64 {
        let usages = self.holders.keys().map(|run| self.usage(*run));
        usages.map(|usage| usage.visible_share(reader, usage.run.device_bytes())).sum()
    }
}

/// Returns whether none is left.
fn take_one(ids: &mut Ids, id: u64) -> bool {
    ids.swap_remove(ids.iter().position(|other| *other == id).expect("a reference was never counted"));
    ids.is_empty()
}
