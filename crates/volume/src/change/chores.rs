//! What changes have left for upkeep to do.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chore {
    /// A removed file holds a pin.
    Pins,
    /// A tree with hard links has been erased.
    Litter,
    /// A body has changed or gone, so a clone's scope may hold the last copy of what it was.
    Drift,
    /// There are short inode numbers to store.
    Numbers,
}

#[derive(Default)]
pub(crate) struct Chores {
    due: AtomicU8,
    worker: OnceLock<Thread>,
}

impl Chores {
    /// This costs one load while the chore is due already.
    pub(crate) fn raise(&self, chore: Chore) {
        if !self.is_due(chore) {
            self.due.fetch_or(1 << chore as u8, SeqCst);
            self.worker.get().inspect(|worker| worker.unpark());
        }
    }

    pub(crate) fn is_due(&self, chore: Chore) -> bool {
        self.due.load(SeqCst) & 1 << chore as u8 != 0
    }

    pub(crate) fn is_any_due_but(&self, chore: Chore) -> bool {
        self.due.load(SeqCst) & !(1 << chore as u8) != 0
    }

    /// Returns whether it was due.
    pub(crate) fn take(&self, chore: Chore) -> bool {
        self.due.fetch_and(!(1 << chore as u8), SeqCst) & 1 << chore as u8 != 0
    }

    /// Names the thread to unpark.
    pub(crate) fn assign_to(&self, worker: Thread) {
        self.worker.get_or_init(|| worker);
    }
}
