//! The source of a clone: what it shares in runs, and what it must copy from memory.

use super::View;
use crate::error::Result;
use crate::memtable::{ENTRY_OVERHEAD_BYTES, Memtable};
use crate::range::{Direction, Range};
use crate::tree::{Edge, Layer, Reshaper};

/// Range messages are not copied, but each must be pushed down through the clone while readers wait.
const MAX_PENDING_RANGES: usize = 64;

impl View {
    /// A node for all that `range` holds but the memtables' messages to single keys. It refers to nothing invisible.
    pub(crate) fn subgraph(&self, range: &Range) -> Option<Edge> {
        let (reshaper, range, tree) = (Reshaper::blind(self.version.context.shape), range.as_ref(), &self.version.tree);
        let mut layers: Vec<Layer> =
            self.memtables().flat_map(|memtable| reshaper.cut_layers(&memtable.range_layers(range), range)).collect();
        layers.extend(reshaper.cut_layers(&tree.inbox, range));
        let below = reshaper.settle(tree.root.as_ref().and_then(|root| reshaper.cut(root, range)));
        reshaper.settle(reshaper.cover(layers, below))
    }

    /// The memtables' messages to single keys of `range`, as far as no newer range message hides them.
    pub(crate) fn points_in(&self, range: &Range) -> Result<Memtable> {
        let mut folded = Memtable::default();
        for memtable in self.memtables().rev() {
            if !folded.points.is_empty() {
                memtable.ranges_in(range).for_each(|message| folded.points.remove(message.range.as_ref()));
            }
            let Some(mut cursor) = memtable.points.cursor(range.as_ref(), Direction::Forward) else { continue };
            while cursor.advance() {
                folded.insert(cursor.entry().clone(), &self.version.context.functions)?;
            }
        }
        Ok(folded)
    }

    /// What a clone of `range` would copy from the memtables if each key grew by `longer_bytes`, or `None` if that is
    /// more than `limit_bytes` or too much work.
    pub(crate) fn bytes_to_copy(&self, range: &Range, longer_bytes: usize, limit_bytes: u64) -> Option<u64> {
        if self.memtables().flat_map(|memtable| memtable.ranges_in(range)).nth(MAX_PENDING_RANGES).is_some() {
            return None;
        }
        let mut bytes = 0;
        for mut cursor in self.memtables().filter_map(|all| all.points.cursor(range.as_ref(), Direction::Forward)) {
            while cursor.advance() {
                bytes += (cursor.entry().record.len() + longer_bytes + ENTRY_OVERHEAD_BYTES) as u64;
                if bytes > limit_bytes {
                    return None;
                }
            }
        }
        Some(bytes)
    }
}
