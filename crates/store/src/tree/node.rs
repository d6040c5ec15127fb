//! Nodes, the edges between them, and drafts of new ones.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::policy::{self, Chore};
use super::{Layer, Slice};
use crate::options::Shape;
use crate::range::{Range, RangeRef};
use crate::run::Size;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// A header. Its keys are lifted: they lack the longest prefix that they all share, which its edges supply.
pub(crate) struct Node {
    /// Never stored, and never used twice in a process.
    pub id: u64,
    /// Zero for a leaf, whose layers are all slices.
    pub height: usize,
    /// Newest first.
    pub layers: Vec<Layer>,
    /// Sorted and disjoint, each to a node one lower.
    pub edges: Vec<Edge>,
    /// The smallest range around the layers and edges.
    pub extent: Range,
    pub chore: Option<Chore>,
    pub summary: Summary,
    /// Where the manifest has this node.
    pub saved_as: AtomicU64,
}

/// Facts about a node and all below it, which let a walk skip what it has no business in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub size: Size,
    /// The most layers that one key passes on its way down.
    pub path_layers: usize,
    pub has_range_messages: bool,
    /// Whether there is a chore that changes only headers.
    pub needs_reshaping: bool,
    /// That of the most urgent merge, or zero.
    pub urgency: usize,
    /// How much the merges that are due would read.
    pub backlog_bytes: u64,
}

/// A node under a name. All of the node is visible through it.
#[derive(Clone)]
pub(crate) struct Edge {
    /// The node's extent with the prefix in front.
    pub range: Range,
    pub node: Arc<Node>,
}

impl Edge {
    pub(crate) fn new(prefix: &[u8], node: Arc<Node>) -> Self {
        Self { range: node.extent.as_ref().rebased(0, prefix), node }
    }

    /// What the node's keys lack.
    pub(crate) fn prefix(&self) -> &[u8] {
        &self.range.start.key[..self.range.start.key.len() - self.node.extent.start.key.len()]
    }

    pub(crate) fn rebased(&self, strip: usize, prefix: &[u8]) -> Self {
        assert!(strip <= self.prefix().len(), "a node is not lifted as far as it can be");
        Self { range: self.range.as_ref().rebased(strip, prefix), node: self.node.clone() }
    }

    /// A draft of the node, in the keys of whatever holds this edge.
    pub(crate) fn open(&self) -> Draft {
        self.node.draft().rebased(0, self.prefix())
    }
}

impl Node {
    /// A draft of the node, in its own keys.
    pub(crate) fn draft(&self) -> Draft {
        Draft { height: self.height, layers: self.layers.clone(), edges: self.edges.clone() }
    }

    pub(crate) fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.layers.iter().filter_map(Layer::slice)
    }

    /// Its edges, and those of its GOTOs.
    pub(crate) fn targets(&self) -> impl Iterator<Item = &Edge> {
        self.layers.iter().filter_map(Layer::goto).chain(&self.edges)
    }

    pub(crate) fn holds_range_messages(&self) -> bool {
        self.layers.iter().any(|layer| layer.slice().is_none())
    }
}

/// A node that can still be changed.
pub(crate) struct Draft {
    pub height: usize,
    pub layers: Vec<Layer>,
    pub edges: Vec<Edge>,
}

impl Draft {
    pub(crate) fn empty(height: usize) -> Self {
        Self { height, layers: Vec::new(), edges: Vec::new() }
    }

    pub(crate) fn leaf(slices: impl IntoIterator<Item = Slice>) -> Self {
        Self { layers: slices.into_iter().map(Layer::Slice).collect(), ..Self::empty(0) }
    }

    /// Adds layers that are newer than all it has.
    pub(crate) fn beneath(mut self, mut layers: Vec<Layer>) -> Self {
        layers.append(&mut self.layers);
        Self { layers, ..self }
    }

    fn rebased(self, strip: usize, prefix: &[u8]) -> Self {
        if strip == 0 && prefix.is_empty() {
            return self;
        }
        Self {
            height: self.height,
            layers: self.layers.iter().map(|layer| layer.rebased(strip, prefix)).collect(),
            edges: self.edges.iter().map(|edge| edge.rebased(strip, prefix)).collect(),
        }
    }

    /// In a leaf, range deletes cut holes in the slices below them and are done. What they removed is then referred
    /// to by nothing here, so it is freed once no clone refers to it either.
    fn apply_erases(&mut self) {
        while let Some(oldest) = self.layers.iter().rposition(|layer| layer.slice().is_none()) {
            let older = self.layers.split_off(oldest + 1);
            let Some(Layer::Erase(holes)) = self.layers.pop() else { panic!("a GOTO has reached a leaf") };
            for slice in older.iter().filter_map(Layer::slice) {
                let pieces = slice.range.as_ref().without(&holes);
                self.layers.extend(pieces.into_iter().map(|piece| Layer::Slice(slice.narrowed(piece))));
            }
        }
    }

    /// Makes the node, lifted, unless it would be empty. The edge is in the draft's keys.
    pub(crate) fn close(mut self, shape: Shape) -> Option<Edge> {
        if self.height == 0 {
            self.apply_erases();
        }
        let outer_edges = self.edges.first().into_iter().chain(self.edges.last());
        let ranges = self.layers.iter().map(Layer::range).chain(outer_edges.map(|edge| edge.range.as_ref()));
        let range = ranges.reduce(RangeRef::hull)?.to_owned();
        let lift = range.as_ref().shared_prefix().len();
        let mut draft = self.rebased(lift, &[]);
        draft.layers.shrink_to_fit();
        draft.edges.shrink_to_fit();

        let chore = policy::chore(&draft, shape);
        let summary = draft.summary(chore);
        let Self { height, layers, edges } = draft;
        let extent = range.as_ref().rebased(lift, &[]);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let node = Node { id, height, layers, edges, extent, chore, summary, saved_as: AtomicU64::new(0) };
        Some(Edge { range, node: Arc::new(node) })
    }

    fn summary(&self, chore: Option<Chore>) -> Summary {
        let mut summary = Summary {
            size: self.layers.iter().filter_map(Layer::slice).map(|slice| slice.size).sum(),
            has_range_messages: self.layers.iter().any(|layer| layer.slice().is_none()),
            ..Summary::default()
        };
        match chore {
            Some(Chore::Merge { urgency, bytes }) => (summary.urgency, summary.backlog_bytes) = (urgency, bytes),
            Some(_) => summary.needs_reshaping = true,
            None => {}
        }
        for below in self.layers.iter().filter_map(Layer::goto).chain(&self.edges).map(|edge| &edge.node.summary) {
            summary.size = summary.size + below.size;
            summary.path_layers = summary.path_layers.max(below.path_layers);
            summary.has_range_messages |= below.has_range_messages;
            summary.needs_reshaping |= below.needs_reshaping;
            summary.urgency = summary.urgency.max(below.urgency);
            summary.backlog_bytes = summary.backlog_bytes.saturating_add(below.backlog_bytes);
        }
        summary.path_layers += policy::depth(self.layers.iter().map(Layer::range));
        summary
    }
}
