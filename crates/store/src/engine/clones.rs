//! Finding the source of a clone. It shares what is in runs, and copies what is in memory if that is little.

use std::sync::LazyLock;
use std::time::Duration;

use super::Engine;
use crate::batch::{Batch, Operation, operations};
use crate::error::Result;
use crate::options::Shape;
use crate::range::{Direction, Range};
use crate::read::View;
use crate::table::{ENTRY_OVERHEAD_BYTES, Table};
use crate::tree::{Edge, Layer, Reshaper};

const MAX_PENDING_RANGES: usize = 64;
const MERGE_PATIENCE: Duration = Duration::from_millis(20);

impl Engine {
    /// Returns what the batch's clones would copy. If that is too much, seals the tables instead and returns `None`.
    pub(super) fn seal_sources(&self, batch: &Batch) -> Result<Option<u64>> {
        let bytes = if batch.clones > 0 { self.bytes_to_copy(batch)? } else { Some(0) };
        if bytes.is_none() {
            self.seal_for_clones()?;
        }
        Ok(bytes)
    }

    /// What the batch's clones would copy, or `None` if a source has too much in memory.
    fn bytes_to_copy(&self, batch: &Batch) -> Result<Option<u64>> {
        let view = self.view();
        let mut total = Some(0);
        for operation in operations(&batch.encoded) {
            if let Operation::Clone { from, to, source, .. } = operation? {
                let bytes =
                    view.bytes_to_copy(&source, to.len().saturating_sub(from.len()), self.shape.leaf_bytes / 32);
                total = total.zip(bytes).map(|(total, bytes)| total + bytes + batch.len_bytes() as u64);
            }
        }
        Ok(total)
    }

    fn seal_for_clones(&self) -> Result<()> {
        self.seal_all()?;
        // Clones share more of what has reached the nodes, but that is not worth the wait for a long merge.
        let patience = if self.has_threads { MERGE_PATIENCE } else { Duration::MAX };
        let Some(_maintainer) = self.maintainer.try_lock_for(patience) else { return Ok(()) };
        self.guarded(|| Ok(self.take_inbox())).map(drop)
    }

    /// A merge serves every clone that is in the tree, but not one whose GOTO is still in a table. So large clones
    /// are sealed before anything is merged.
    pub(super) fn adopt_clones(&self) -> Result<()> {
        let state = self.state.read();
        let is_large = |target: &Edge| match target.node.height {
            0 => target.node.summary.backlog_bytes >= self.shape.leaf_bytes / 8,
            _ => target.node.summary.urgency > 0,
        };
        let frozen = state.version.frozen.iter().filter_map(|frozen| LazyLock::get(&frozen.table));
        let waits = frozen.chain([&state.active]).any(|table| table.targets().any(is_large));
        drop(state);
        if waits { self.seal_all() } else { Ok(()) }
    }
}

impl View {
    /// A node for all that `range` holds but the tables' messages to single keys. It refers to nothing invisible.
    pub(crate) fn subgraph(&self, range: &Range, shape: Shape) -> Option<Edge> {
        let (reshaper, range, tree) = (Reshaper::blind(shape), range.as_ref(), &self.version.tree);
        let mut layers: Vec<Layer> =
            self.tables().flat_map(|table| reshaper.cut_layers(&table.range_layers(range), range)).collect();
        layers.extend(reshaper.cut_layers(&tree.inbox, range));
        let below = reshaper.settle(tree.root.as_ref().and_then(|root| reshaper.cut(root, range)));
        reshaper.settle(reshaper.cover(layers, below))
    }

    /// The tables' messages to single keys of `range`, as far as no newer range message hides them.
    pub(super) fn points_in(&self, range: &Range) -> Result<Table> {
        let mut folded = Table::default();
        for table in self.tables().rev() {
            if !folded.points.is_empty() {
                table.ranges_in(range).for_each(|message| folded.points.remove(message.range.as_ref()));
            }
            let Some(mut cursor) = table.points.cursor(range.as_ref(), Direction::Forward) else { continue };
            while cursor.advance() {
                folded.insert(cursor.entry().clone(), &self.version.context.functions)?;
            }
        }
        Ok(folded)
    }

    /// What a clone of `range` would copy from the tables if each key grew by `longer_bytes`, or `None` if that is
    /// more than `limit_bytes` or too much work.
    fn bytes_to_copy(&self, range: &Range, longer_bytes: usize, limit_bytes: u64) -> Option<u64> {
        // Range messages are not copied, but each must be pushed down through the clone.
        let messages = self.tables().flat_map(|table| table.ranges_in(range));
        if messages.take(MAX_PENDING_RANGES + 1).count() > MAX_PENDING_RANGES {
            return None;
        }
        let mut bytes = 0;
        for mut cursor in self.tables().filter_map(|table| table.points.cursor(range.as_ref(), Direction::Forward)) {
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
