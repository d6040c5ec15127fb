//! The skeleton: a Bε-tree of small immutable headers, in memory, whose subtrees may be shared.
//!
//! A node means the same on every path that leads to it. So whatever improves a node improves it for every clone.

mod census;
mod layer;
mod measure;
mod node;
pub(crate) mod policy;
mod reshape;
mod rewrite;
mod usage;
mod verify;

pub(crate) use census::{Census, Event};
pub(crate) use layer::{Layer, Slice, SliceState};
pub(crate) use measure::bytes_in;
pub(crate) use node::{Draft, Edge, Node, Summary};
pub(crate) use reshape::Reshaper;
pub(crate) use rewrite::{Change, unique_nodes};
pub(crate) use usage::Usage;
pub(crate) use verify::verify;

/// All that is in runs.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    /// Layers that were sealed since the root last took any, newest first. Sealing adds only to this and
    /// maintenance changes only the root, so neither waits for the other.
    pub inbox: Vec<Layer>,
    pub root: Option<Edge>,
}

impl Tree {
    pub(crate) fn summary(&self) -> Summary {
        self.root.as_ref().map(|root| root.node.summary).unwrap_or_default()
    }

    /// Every node that the tree refers to itself.
    pub(crate) fn tops(&self) -> impl Iterator<Item = &Edge> {
        self.inbox.iter().filter_map(Layer::goto).chain(&self.root)
    }
}
