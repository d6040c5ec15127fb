//! The memtable that takes writes, with the batches that it was made from.
//!
//! Finding a key's place is most of the cost of a small write. So batches are only collected at first, and are sorted
//! all at once when somebody looks at them. If nobody reads, that is the sealer, on its own thread.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};

use super::apply::{Effects, Encoded, apply};
use crate::batch::{Contents, Operation, operations};
use crate::error::Result;
use crate::memtable::{Entry, Memtable};
use crate::message::Functions;
use crate::read::{Context, Frozen, LazyMemtable, Version};

#[derive(Default)]
pub(super) struct Active {
    /// Empty until `is_sorted`.
    memtable: Memtable,
    /// The memtable points into these anyway, and can be made again from them.
    batches: Vec<Encoded>,
    is_sorted: bool,
    unsorted_contents: Contents,
    unsorted_operations: usize,
    has_removals: bool,
    /// The memory that it is taken to use, and the space that is set aside for its runs.
    pub charged_bytes: u64,
    pub promised_bytes: u64,
    /// The merge functions whose names its batches have logged.
    pub declared: BTreeSet<u8>,
}

impl Active {
    /// `None` while there are batches to [`sort`](Self::sort).
    pub(super) fn memtable(&self) -> Option<&Memtable> {
        (self.is_sorted || self.batches.is_empty()).then_some(&self.memtable)
    }

    /// Whether sealing it would let space be freed.
    pub(super) fn has_removals(&self) -> bool {
        self.has_removals
    }

    /// Takes a batch without sorting it in, or gives it back if it must be applied now.
    ///
    /// That is so for range messages, and for upserts beside values: applying one may take space that has to be found.
    pub(super) fn defer(&mut self, batch: Encoded, contents: Contents, operations: usize) -> Option<Encoded> {
        let all = self.unsorted_contents | contents;
        if self.is_sorted || !(all.within(Contents::PUTS | Contents::DELETES) || all.within(Contents::UPSERTS)) {
            return Some(batch);
        }
        (self.unsorted_contents, self.unsorted_operations) = (all, self.unsorted_operations + operations);
        self.has_removals |= !contents.within(Contents::PUTS | Contents::UPSERTS);
        self.batches.push(batch);
        None
    }

    pub(super) fn sort(&mut self, functions: &Functions) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.memtable = sorted(&self.batches, self.unsorted_operations, functions);
        }
    }

    /// Applies a batch, and asks `admit` whether it may stay.
    ///
    /// If not, or if a merge function or a bug stops it half way, the memtable is made again without it. So readers
    /// see whole batches only.
    pub(super) fn apply(
        &mut self,
        batch: Encoded,
        version: &Arc<Version>,
        admit: impl FnOnce(&Effects) -> Result<()>,
    ) -> Result<Effects> {
        self.sort(&version.context.functions);
        let attempt = || apply(&batch, &mut self.memtable, version).and_then(|all| admit(&all).map(|()| all));
        let outcome = catch_unwind(AssertUnwindSafe(attempt));
        if let Ok(Ok(effects)) = &outcome {
            self.has_removals |= effects.has_removals;
            self.batches.push(batch);
        } else {
            self.memtable = Memtable::default();
            for batch in &self.batches {
                apply(batch, &mut self.memtable, version).expect("a batch that was applied before fails now");
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// `sequence` is the number of its last batch.
    pub(super) fn freeze(self, sequence: u64, context: Arc<Context>) -> Frozen {
        let Self { memtable, batches, is_sorted, unsorted_operations, charged_bytes, promised_bytes, .. } = self;
        let memtable = Arc::new(if is_sorted {
            LazyMemtable::new(Box::new(|| memtable))
        } else {
            LazyMemtable::new(Box::new(move || sorted(&batches, unsorted_operations, &context.functions)))
        });
        if is_sorted {
            LazyLock::force(&memtable);
        }
        Frozen { memtable, sequence, charged_bytes, promised_bytes }
    }
}

fn sorted(batches: &[Encoded], count: usize, functions: &Functions) -> Memtable {
    let entries = batches.iter().flat_map(|batch| {
        operations(&batch.bytes).filter_map(|operation| match operation {
            Ok(Operation::Message { kind, record, key_len }) => {
                Some(Entry::new(batch.bytes.slice_ref(record), key_len, kind))
            }
            Ok(Operation::Declare { .. }) => None,
            _ => unreachable!("only messages to single keys are deferred"),
        })
    });
    Memtable::of(entries, count, functions).expect("the functions of a batch are checked before it is taken")
}
