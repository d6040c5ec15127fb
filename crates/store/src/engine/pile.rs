//! Putting off the sorting of a table.
//!
//! Finding a key's place is most of the cost of a small write. So a table starts as a mere *pile* of batches, and is
//! sorted all at once when somebody first looks at it. If nobody reads, that is the sealer, on its own thread.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

use super::{Engine, State};
use crate::batch::{Contents, Operation, operations};
use crate::message::Functions;
use crate::read::{LazyTable, View};
use crate::table::{Entry, Table};

impl State {
    /// Adds a batch to the pile, or gives it back if it must be applied now.
    ///
    /// That is so for range messages, and for upserts beside values: applying one may take space that has to be found.
    pub(super) fn pile_up(&mut self, batch: Bytes, contents: Contents, operations: usize) -> Result<(), Bytes> {
        let intake = &mut self.intake;
        let piled = intake.piled | contents;
        if intake.is_sorted || !(piled.within(Contents::PUTS | Contents::DELETES) || piled.within(Contents::UPSERTS)) {
            return Err(batch);
        }
        (intake.piled, intake.piled_operations) = (piled, intake.piled_operations + operations);
        intake.has_removals |= !contents.within(Contents::PUTS | Contents::UPSERTS);
        intake.batches.push(batch);
        self.sequence += 1;
        Ok(())
    }

    pub(super) fn sort_pile(&mut self) {
        if !self.intake.is_sorted {
            self.active = sorted(&self.intake.batches, self.intake.piled_operations, &self.version.context.functions);
            self.intake.is_sorted = true;
        }
    }

    /// Takes the active table away, sorted or not.
    pub(super) fn take_table(&mut self) -> Arc<LazyTable> {
        let (table, batches) = (std::mem::take(&mut self.active), std::mem::take(&mut self.intake.batches));
        if self.intake.is_sorted {
            let table = Arc::new(LazyTable::new(Box::new(|| table)));
            LazyLock::force(&table);
            return table;
        }
        let (context, count) = (self.version.context.clone(), self.intake.piled_operations);
        Arc::new(LazyTable::new(Box::new(move || sorted(&batches, count, &context.functions))))
    }
}

impl Engine {
    /// The state, with every batch in the active table.
    pub(crate) fn sorted_state(&self) -> RwLockReadGuard<'_, State> {
        let state = self.state.read();
        if state.intake.is_sorted || state.intake.batches.is_empty() {
            return state;
        }
        drop(state);
        let mut state = self.state.write();
        state.sort_pile();
        RwLockWriteGuard::downgrade(state)
    }

    pub(crate) fn view(&self) -> View {
        self.sorted_state().view()
    }
}

fn sorted(batches: &[Bytes], count: usize, functions: &Functions) -> Table {
    let entries = batches.iter().flat_map(|batch| {
        operations(batch).filter_map(|operation| match operation {
            Ok(Operation::Message { kind, record, key_len }) => {
                Some(Entry::new(batch.slice_ref(record), key_len, kind))
            }
            Ok(Operation::Declare { .. }) => None,
            _ => unreachable!("only messages to single keys are piled up"),
        })
    });
    Table::of(entries, count, functions).expect("the functions of a batch are checked before it is taken")
}
