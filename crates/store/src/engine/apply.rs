//! Applying a batch to a memtable. Writes and the replay of the log both come here, and nothing is read.

use std::sync::Arc;

use bytes::Bytes;

use crate::batch::{MAX_BATCH_BYTES, Operation, operations};
use crate::durable::skeleton::Declared;
use crate::error::{Error, Result};
use crate::memtable::{ENTRY_OVERHEAD_BYTES, Entry, Memtable, RangeMessage};
use crate::message::Kind;
use crate::read::{Version, View};
use crate::tree::{Edge, Reshaper};

/// Clones within one batch can double what it holds again and again.
const MAX_GROWTH_BYTES: u64 = MAX_BATCH_BYTES as u64;

/// A batch as a memtable keeps it.
#[derive(Clone)]
pub(super) struct Encoded {
    pub bytes: Bytes,
    /// What its restores bring back, in their order.
    pub restored: Vec<Edge>,
}

/// What a batch turned out to do.
#[derive(Default)]
pub(super) struct Effects {
    /// What it added beyond its own bytes.
    pub grown_bytes: u64,
    /// That of the highest node that it cloned.
    pub height: usize,
    pub has_removals: bool,
    pub declared: Declared,
}

/// `memtable` lies over `version`. After an error it holds a part of the batch.
pub(super) fn apply(batch: &Encoded, memtable: &mut Memtable, version: &Arc<Version>) -> Result<Effects> {
    let (functions, reshaper) = (&version.context.functions, Reshaper::blind(version.context.shape));
    let (mut effects, mut restored) = (Effects::default(), batch.restored.iter());
    for operation in operations(&batch.bytes) {
        let operation = operation?;
        effects.has_removals |=
            !matches!(operation, Operation::Message { kind: Kind::Put | Kind::Upsert, .. } | Operation::Declare { .. });
        match operation {
            Operation::Message { kind, record, key_len } => {
                let entry = Entry::new(batch.bytes.slice_ref(record), key_len, kind);
                effects.grown_bytes += memtable.insert(entry, functions)? as u64;
            }
            Operation::Erase(range) => memtable.replace_range(RangeMessage { range, target: None }, reshaper),
            Operation::Restore => {
                let target = restored.next().ok_or_else(|| Error::damaged("the log holds a restore"))?.clone();
                memtable.replace_range(RangeMessage { range: target.range.clone(), target: Some(target) }, reshaper);
            }
            Operation::Clone { from, to, source, rename } => {
                let view = View { active: memtable.clone(), version: version.clone() };
                let target = view.subgraph(&source).map(|edge| edge.rebased(from.len(), to));
                let points = view.points_in(&source)?.points;
                drop(view);
                effects.height = effects.height.max(target.as_ref().map_or(0, |target| target.node.height));
                let range = source.as_ref().rebased(from.len(), to);
                if rename {
                    memtable.replace_range(RangeMessage { range: source, target: None }, reshaper);
                }
                memtable.replace_range(RangeMessage { range, target }, reshaper);
                for entry in points.leaves().into_iter().flatten() {
                    let record = Bytes::from([to, &entry.record[from.len()..]].concat());
                    effects.grown_bytes += (record.len() + ENTRY_OVERHEAD_BYTES) as u64;
                    if effects.grown_bytes > MAX_GROWTH_BYTES {
                        return Err(Error::Invalid("a batch's clones copy more than 256 MiB of its own writes".into()));
                    }
                    let key_len = entry.key().len() - from.len() + to.len();
                    memtable.insert(Entry::new(record, key_len, entry.kind), functions)?;
                }
            }
            Operation::Declare { id, name } => {
                functions.require(id, name)?;
                effects.declared.insert(id, name.to_owned());
            }
        }
    }
    Ok(effects)
}
