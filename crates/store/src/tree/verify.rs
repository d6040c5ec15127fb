//! The invariants of the skeleton.

use super::{Draft, Layer, Tree, unique_nodes};
use crate::error::{Result, ensure};
use crate::options::Shape;
use crate::range::RangeRef;

fn are_sorted<'a>(ranges: impl Iterator<Item = RangeRef<'a>> + Clone) -> bool {
    ranges.clone().zip(ranges.skip(1)).all(|(left, right)| left.end <= right.start)
}

impl Layer {
    pub(crate) fn verify(&self) -> Result<()> {
        match self {
            Self::Slice(slice) => {
                let shared = slice.range.as_ref().shared_prefix().len();
                ensure(slice.translation.strip <= shared, "a slice strips bytes that its keys do not share")
            }
            Self::Erase(ranges) => {
                let sorted = are_sorted(ranges.iter().map(|range| range.as_ref()));
                ensure(sorted && !ranges.is_empty(), "range deletes are out of order")
            }
            Self::Goto(_) => Ok(()),
        }
    }
}

impl Draft {
    /// What must hold for a node to be read at all.
    pub(crate) fn verify(&self) -> Result<()> {
        self.layers.iter().try_for_each(Layer::verify)?;
        let mut gotos = self.layers.iter().filter_map(Layer::goto);
        ensure(gotos.all(|target| target.node.height < self.height), "a GOTO's target is not below it")?;
        ensure(self.edges.iter().all(|edge| edge.node.height + 1 == self.height), "a child is at the wrong height")?;
        ensure(are_sorted(self.edges.iter().map(|edge| edge.range.as_ref())), "a node's children overlap")
    }
}

/// Checks every node, and the balance that makes the height logarithmic in the number of leaves.
pub(crate) fn verify(tree: &Tree, shape: Shape) -> Result<()> {
    for node in unique_nodes(tree.tops(), |_| true) {
        node.draft().verify()?;
        ensure(node.extent.as_ref().shared_prefix().is_empty(), "a node is not lifted")?;
        ensure(node.edges.len() <= shape.fanout, "a node has too many children")?;
    }
    let Some(root) = &tree.root else { return Ok(()) };
    ensure(root.node.height == 0 || root.node.edges.len() >= 2, "the root has a single child")?;
    for child in unique_nodes([root], |_| true).into_iter().flat_map(|node| &node.edges) {
        ensure(child.node.height == 0 || child.node.edges.len() >= shape.min_edges(), "a node has too few children")?;
    }
    Ok(())
}
