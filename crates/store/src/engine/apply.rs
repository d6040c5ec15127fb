//! Applying a batch to the active table. Writes and the replay of the log both come here, and nothing is read.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use bytes::Bytes;

use super::State;
use crate::batch::{Operation, operations};
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::options::Shape;
use crate::range::{Direction, Range};
use crate::read::View;
use crate::table::{ENTRY_OVERHEAD_BYTES, Entry, RangeMessage, Table};
use crate::tree::{Edge, Layer, Reshaper};

/// Clones within one batch can double what it holds again and again.
const MAX_GROWTH_BYTES: usize = crate::batch::MAX_BATCH_BYTES;

const MAX_PENDING_RANGES: usize = 64;

/// What a batch turned out to add, beyond its own bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    pub bytes: u64,
    /// That of the highest node that it cloned.
    pub height: usize,
}

impl State {
    /// Applies a batch, and asks `admit` whether it may stay.
    ///
    /// If not, or if a merge function or a bug stops it half way, the table is made again without it. So readers
    /// see whole batches only.
    pub(super) fn apply_whole<T>(
        &mut self,
        batch: Bytes,
        shape: Shape,
        admit: impl FnOnce(Growth) -> Result<T>,
    ) -> Result<T> {
        self.sort_pile();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.apply(&batch, shape).and_then(admit)));
        if let Ok(Ok(_)) = outcome {
            self.load.batches.push(batch);
            self.sequence += 1;
        } else {
            self.active = Table::default();
            for batch in self.load.batches.clone() {
                self.apply(&batch, shape).expect("a batch that was applied before fails now");
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn apply(&mut self, batch: &Bytes, shape: Shape) -> Result<Growth> {
        let (mut grown, mut height) = (0, 0);
        for operation in operations(batch) {
            match operation? {
                Operation::Message { kind, record, key_len } => {
                    self.load.has_removals |= kind == Kind::Delete;
                    let entry = Entry::new(batch.slice_ref(record), key_len, kind);
                    grown += self.active.insert(entry, &self.version.context.functions)?;
                }
                Operation::Erase(range) => self.replace_range(range, None, shape),
                Operation::Clone { from, to, source, rename } => {
                    let view = self.view();
                    let target = view.subgraph(&source, shape).map(|edge| edge.rebased(from.len(), to));
                    let points = view.points_in(&source)?.points;
                    drop(view);
                    height = height.max(target.as_ref().map_or(0, |target| target.node.height));
                    let destination = source.as_ref().rebased(from.len(), to);
                    if rename {
                        self.replace_range(source, None, shape);
                    }
                    self.replace_range(destination, target, shape);
                    points.leaves().into_iter().flatten().try_for_each(|entry| {
                        let record = Bytes::from([to, &entry.record[from.len()..]].concat());
                        grown += record.len() + ENTRY_OVERHEAD_BYTES;
                        if grown > MAX_GROWTH_BYTES {
                            return Err(Error::Invalid(
                                "a batch's clones copy more than 256 MiB of its own writes".into(),
                            ));
                        }
                        let entry = Entry::new(record, entry.key().len() - from.len() + to.len(), entry.kind);
                        self.active.insert(entry, &self.version.context.functions).map(drop)
                    })?;
                }
                Operation::Declare { id, name } => {
                    self.version.context.functions.require(id, name)?;
                    self.declared.insert(id, name.to_owned());
                }
            }
        }
        Ok(Growth { bytes: grown as u64, height })
    }

    fn replace_range(&mut self, range: Range, target: Option<Edge>, shape: Shape) {
        self.load.has_removals = true;
        self.active.replace_range(RangeMessage { range, target }, Reshaper::blind(shape));
    }
}

impl View {
    /// A node for all that `range` holds but the tables' messages to single keys. It refers to nothing invisible.
    pub(super) fn subgraph(&self, range: &Range, shape: Shape) -> Option<Edge> {
        let (reshaper, range, tree) = (Reshaper::blind(shape), range.as_ref(), &self.version.tree);
        let mut layers: Vec<Layer> =
            self.tables().flat_map(|table| reshaper.cut_layers(&table.range_layers(range), range)).collect();
        layers.extend(reshaper.cut_layers(&tree.inbox, range));
        let below = reshaper.settle(tree.root.as_ref().and_then(|root| reshaper.cut(root, range)));
        reshaper.settle(reshaper.cover(layers, below))
    }

    /// The tables' messages to single keys of `range`, as far as no newer range message hides them.
    fn points_in(&self, range: &Range) -> Result<Table> {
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
    pub(super) fn bytes_to_copy(&self, range: &Range, longer_bytes: usize, limit_bytes: u64) -> Option<u64> {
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
