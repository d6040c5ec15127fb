//! The work that changes leave behind. A thread does it, and so does whoever needs the space now.

mod branches;
mod sweep;
mod worker;

use std::collections::BTreeSet;
use std::sync::Arc;

use pandofs_store::Need;

pub(crate) use worker::Worker;

use self::sweep::Sweeper;
use crate::change::{Chore, Plan, RESERVED_BLOCK_BYTES, Terms, Writer};
use crate::nodes::Abandoned;
use crate::short_numbers::ShortNumbers;
use crate::steps::{hidden, orphans};
use crate::view::{Cancel, View};
use crate::{Error, NodeId, Result, StoreError};

pub(crate) struct Upkeep {
    writer: Arc<Writer>,
    numbers: Arc<ShortNumbers>,
    sweeper: Sweeper,
    /// Ends long work when the volume closes.
    closing: Cancel,
}

/// Makes a change that nobody has asked for.
fn change(writer: &Writer, steps: &mut dyn FnMut(&mut Plan) -> Result<()>) -> Result<()> {
    let terms = Terms { removes_trees: true, ..Terms::default() };
    writer.change(terms, &mut |plan| steps(plan).map(|()| ((), None))).map(drop)
}

impl Upkeep {
    pub(crate) fn new(writer: Arc<Writer>, numbers: Arc<ShortNumbers>) -> Upkeep {
        // An earlier process may have left either.
        [Chore::Litter, Chore::Drift].into_iter().for_each(|chore| writer.chores.raise(chore));
        let closing = Cancel::new();
        Upkeep { sweeper: Sweeper::new(writer.clone(), closing.clone()), writer, numbers, closing }
    }

    /// Erases what has lost its last use. No caller waits for this, and what fails now is tried again when space is
    /// short, or when the volume is next opened. Returns whether it erased anything.
    pub(crate) fn erase_abandoned(&self) -> bool {
        let (nodes, mut has_erased, mut failed) = (&self.writer.files().nodes, false, Vec::new());
        while let Some(abandoned) = { nodes.lock().abandoned.pop() } {
            let erased = change(&self.writer, &mut |plan| match abandoned {
                Abandoned::Place(id) => hidden::erase(plan, id),
                Abandoned::Reservation(blocks) => {
                    plan.effects.released_blocks += blocks;
                    Ok(())
                }
            });
            has_erased |= erased.is_ok();
            failed.extend(is_worth_retrying(erased).then_some(abandoned));
        }
        if !failed.is_empty() {
            nodes.lock().abandoned.extend(failed);
        }
        has_erased
    }

    /// Erases what an earlier process left hidden, unless it has handed that over with its nodes.
    pub(crate) fn open(&self, reserved_blocks: u64, has_inherited: bool) -> Result<()> {
        let store = &self.writer.files().store;
        if store.is_writable() {
            if reserved_blocks > 0 {
                store.set_aside(reserved_blocks.saturating_mul(RESERVED_BLOCK_BYTES), true)?;
            }
            if !has_inherited {
                is_worth_retrying(change(&self.writer, &mut hidden::erase_all));
            }
        }
        Ok(())
    }

    /// Erases all that is hidden, though it may be in use. Another thread must then neither read zeros from it nor
    /// bring it into sight in the moment before the store closes, so its nodes lose their places in the same change.
    pub(crate) fn close(&self) {
        self.store_numbers();
        is_worth_retrying(change(&self.writer, &mut |plan| {
            plan.effects.closes = true;
            hidden::erase_all(plan)
        }));
        self.writer.files().nodes.lock().is_closed = true;
    }

    fn pinned(&self) -> BTreeSet<NodeId> {
        self.writer.files().nodes.lock().pinned().clone()
    }

    /// Returns whether any pin has gone. A file that cannot be restored keeps its pin, and so loses nothing.
    fn release_pins(&self, pinned: impl IntoIterator<Item = NodeId>) -> bool {
        let release = |id: &NodeId| {
            self.release_pin(*id).inspect_err(|error| tracing::debug!(%error, "a removed file stays pinned")).is_ok()
        };
        pinned.into_iter().filter(release).count() > 0
    }

    fn release_pin(&self, id: NodeId) -> Result<()> {
        // The copy frees everything else that the pin held.
        change(&self.writer, &mut |plan| {
            plan.batch.allow(Need::Removal);
            orphans::restore_unseen(plan, id).map(drop)
        })
    }

    /// Gives every removed file that is in use its keys back, so that another process can read it.
    pub(crate) fn release_all_pins(&self) -> Result<()> {
        self.pinned().into_iter().try_for_each(|id| match self.release_pin(id) {
            Err(Error::UnknownNode) => Ok(()),
            released => released,
        })
    }

    /// If the volume is too full for this, they stay in memory.
    pub(crate) fn store_numbers(&self) -> bool {
        self.writer.chores.is_due(Chore::Numbers) && self.numbers.store(&self.writer).is_ok()
    }

    fn prune_numbers(&self) -> Result<()> {
        let files = self.writer.files();
        self.numbers.prune_if_due(|| {
            let nodes = files.nodes.lock();
            (View::new(files.view(), self.closing.clone()), nodes.ids().collect())
        })
    }

    /// Frees what removed files and trees still hold. Returns whether there was any such thing.
    pub(crate) fn free_removed(&self) -> Result<bool> {
        let is_writable = self.writer.files().store.is_writable();
        Ok(is_writable
            && self.erase_abandoned() | self.release_pins(self.pinned()) | self.sweeper.sweep(Chore::Litter)?)
    }

    /// The same, and also the old states of bodies that only the unnamed copies in clones still hold.
    pub(crate) fn free_space(&self) -> Result<bool> {
        Ok(self.writer.files().store.is_writable() && self.free_removed()? | self.sweeper.sweep(Chore::Drift)?)
    }

    /// Does what the thread would, without waiting. Returns false if there was nothing.
    pub(crate) fn step(&self) -> Result<bool> {
        Ok(self.free_space()? | self.store_numbers())
    }
}

fn is_worth_retrying(erased: Result<()>) -> bool {
    match erased {
        Ok(()) | Err(Error::Closed | Error::Store(StoreError::ReadOnly(_))) => false,
        Err(error) => {
            tracing::warn!(%error, "removed files keep their space for now");
            true
        }
    }
}
