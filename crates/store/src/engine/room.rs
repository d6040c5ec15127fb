//! Finding room for a write. Space is reclaimed before anything is refused, and removals may reach into the reserves.

use super::apply::Growth;
use super::pace::Pace;
use super::{Effort, Engine};
use crate::batch::Batch;
use crate::device::SECTOR;
use crate::error::{Error, Result};
use crate::space::{Need, Promise};

/// Only clones of a range into itself, each doubling it, make a tree this high.
const MAX_HEIGHT: usize = 48;

impl Engine {
    /// Sets aside what `bytes` of `batch` will take once they are sealed.
    pub(super) fn make_room(&self, bytes: u64, batch: &Batch) -> Result<Promise<'_>> {
        let promise = |need| self.allocator.promise(self.sealed_bytes(bytes), need);
        let need = if batch.use_reserve { Need::Removal } else { Need::Ordinary };
        if let Ok(promise) = promise(need) {
            return Ok(promise);
        }
        // Deletes beside a snapshot free nothing and may use up their part of the reserve. Removing the snapshot is
        // a range delete, so those have a part of their own.
        let last_need = match need {
            Need::Removal if batch.erases() => Need::RangeRemoval,
            Need::Removal => Need::LastRemoval,
            other => other,
        };
        // Even a tiny run takes two sectors, so deep in the reserve deletes gather before they are sealed.
        let is_deep = self.allocator.promise(0, Need::Removal).is_err() || batch.use_reserve;
        let state = self.state.read();
        let gathers =
            is_deep && state.intake.charged_bytes < self.shape.leaf_bytes / 4 && !state.active.has_range_messages();
        drop(state);
        if gathers && let Ok(promise) = promise(last_need) {
            return Ok(promise);
        }
        if !gathers || batch.use_reserve {
            self.seal_all()?;
        }
        self.reclaim(Effort::Desperate, || promise(need).is_ok())?;
        promise(last_need)
    }

    /// Finds room for what upserts and clones have added unforeseen.
    pub(super) fn admit_growth(&self, growth: Growth, foreseen_bytes: u64) -> Result<Option<Promise<'_>>> {
        if growth.height > MAX_HEIGHT {
            return Err(Error::Invalid("clones of clones have made more keys than can be addressed".into()));
        }
        match self.sealed_bytes(growth.bytes.saturating_sub(foreseen_bytes)) {
            0 => Ok(None),
            bytes if bytes <= self.shape.leaf_bytes / 4 => Ok(Some(self.allocator.overdraw(bytes))),
            bytes => self.allocator.promise(bytes, Need::Removal).map(Some),
        }
    }

    /// The most that `bytes` of a table take as runs, with their indexes and parity.
    fn sealed_bytes(&self, bytes: u64) -> u64 {
        bytes + bytes / 16 + bytes * 4 * SECTOR / self.shape.leaf_bytes
    }

    /// Frees space in the tree until `is_enough`, or until nothing more is worth the effort.
    pub(crate) fn reclaim(&self, effort: Effort, is_enough: impl Fn() -> bool) -> Result<()> {
        // Other writers could keep it busy for ever.
        for _ in 0..256 + 8 * self.allocator.leased_bytes() / self.shape.leaf_bytes {
            self.checkpoint()?;
            if is_enough() {
                return Ok(());
            }
            let had_inbox = !self.tree().inbox.is_empty();
            // Merges side by side need room side by side.
            let pace = if effort == Effort::Desperate { Pace::Steady } else { Pace::Hurried };
            if !(had_inbox && self.maintain(pace)? || self.tidy(effort, pace)? || self.maintain(pace)?) {
                break;
            }
        }
        self.checkpoint()?;
        self.shrink_journal()
    }
}
