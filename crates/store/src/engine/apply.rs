//! Applying a batch to the active table. Writes and the replay of the log both come here, and nothing is read.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use bytes::Bytes;

use super::State;
use crate::batch::{Operation, operations};
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::options::Shape;
use crate::range::Range;
use crate::table::{ENTRY_OVERHEAD_BYTES, Entry, RangeMessage, Table};
use crate::tree::{Edge, Reshaper};

/// Clones within one batch can double what it holds again and again.
const MAX_GROWTH_BYTES: usize = crate::batch::MAX_BATCH_BYTES;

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
            self.intake.batches.push(batch);
            self.sequence += 1;
        } else {
            self.active = Table::default();
            for batch in self.intake.batches.clone() {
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
                    self.intake.has_removals |= kind == Kind::Delete;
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
        self.intake.has_removals = true;
        self.active.replace_range(RangeMessage { range, target }, Reshaper::blind(shape));
    }
}
