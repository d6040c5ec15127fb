//! Accepting a batch: finding it room, pacing its writer, and putting it in the table.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::apply::Growth;
use super::{Effort, Engine};
use crate::batch::{Batch, Operation, operations};
use crate::device::SECTOR;
use crate::error::{Error, Result};
use crate::space::{Need, Promise};
use crate::table::ENTRY_OVERHEAD_BYTES;

/// Only clones of a range into itself, each doubling it, make a tree this high.
const MAX_HEIGHT: usize = 48;
const MERGE_PATIENCE: Duration = Duration::from_millis(20);

impl Engine {
    pub(crate) fn write(&self, batch: Batch) -> Result<()> {
        self.ensure_writable()?;
        batch.check_limits()?;
        batch.function_ids().try_for_each(|id| self.context.functions.name(id).map(drop))?;
        if batch.is_empty() {
            return Ok(());
        }
        // A clone shares what is in runs and copies what is in memory. Most of that is sealed while others still write.
        if batch.clones > 0 && self.bytes_to_copy(&batch)?.is_none() {
            self.seal_for_clones()?;
        }
        let gate = self.gate.lock();
        self.wait_for_sealer()?;
        // The headers that a clone adds take memory, and later space in the journal.
        let header_bytes = batch.clones as u64 * self.shape.leaf_bytes.min(16 * SECTOR) / 4;
        let own_bytes = (batch.len_bytes() + batch.operations * ENTRY_OVERHEAD_BYTES) as u64 + header_bytes;
        let copied_bytes = if batch.clones > 0 { self.prepare_clones(&batch)? } else { 0 };
        let promise = self.make_room(own_bytes + copied_bytes, &batch)?;

        let froze = self.guarded(|| Ok(self.enter(batch, own_bytes, copied_bytes, promise)))??;
        drop(gate);
        self.bells.commit.ring();
        if froze && self.has_threads {
            self.bells.seal.ring();
        } else if froze {
            // The batch has been accepted. A failure to seal shows in the next call.
            let _ = self.seal_frozen(u64::MAX);
        }
        Ok(())
    }

    /// Returns whether the table filled up. `promise` covers the batch's own bytes and those expected to be copied.
    fn enter(&self, mut batch: Batch, own_bytes: u64, copied_bytes: u64, promise: Promise<'_>) -> Result<bool> {
        let state = &mut *self.state.write();
        // A refused batch may leave a name declared that no record has, so each table declares its own.
        for id in batch.function_ids().filter(|id| !state.load.declared.contains(id)) {
            let name = self.context.functions.name(id)?;
            state.declared.insert(id, name.to_owned());
            batch.declare(id, name);
        }
        let (functions, encoded) = (batch.function_ids(), state.arena.keep(batch.encoded));
        let admit = |growth| Ok((growth, self.admit_growth(growth, copied_bytes)?));
        let accepted_bytes = encoded.len() as u64;
        let (growth, further_promise) = match state.pile_up(encoded, batch.contents, batch.operations) {
            Ok(()) => Default::default(),
            Err(encoded) => state.apply_whole(encoded, self.shape, admit)?,
        };
        state.load.declared.extend(functions);

        // Replay starts from the checkpoint, and would have to copy what has been sealed since then.
        if batch.clones > 0 && state.version.sealed_sequence > state.unlogged.checkpoint_sequence {
            state.unlogged.give_up();
        }
        self.accepted_bytes.fetch_add(accepted_bytes, Relaxed);
        state.unlogged.push(state.load.batches.last().expect("it was just applied"));
        state.load.promised_bytes += promise.keep() + further_promise.map_or(0, Promise::keep);
        state.load.charged_bytes += own_bytes + growth.bytes;
        self.unsealed_bytes.fetch_add(own_bytes + growth.bytes, Relaxed);
        Ok(state.load.charged_bytes >= self.table_bytes && state.freeze())
    }

    /// Finds room for what upserts and clones have added unforeseen.
    fn admit_growth(&self, growth: Growth, foreseen_bytes: u64) -> Result<Option<Promise<'_>>> {
        if growth.height > MAX_HEIGHT {
            return Err(Error::Invalid("clones of clones have made more keys than can be addressed".into()));
        }
        match self.sealed_bytes(growth.bytes.saturating_sub(foreseen_bytes)) {
            0 => Ok(None),
            bytes if bytes <= self.shape.leaf_bytes / 4 => Ok(Some(self.allocator.overdraw(bytes))),
            bytes => self.allocator.promise(bytes, Need::Removal).map(Some),
        }
    }

    fn seal_for_clones(&self) -> Result<()> {
        self.seal_all()?;
        // Clones share more of what has reached the nodes, but that is not worth the wait for a long merge.
        let patience = if self.has_threads { MERGE_PATIENCE } else { Duration::MAX };
        let Some(_maintainer) = self.maintainer.try_lock_for(patience) else { return Ok(()) };
        self.guarded(|| Ok(self.take_inbox())).map(drop)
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

    fn prepare_clones(&self, batch: &Batch) -> Result<u64> {
        loop {
            match self.bytes_to_copy(batch)? {
                Some(bytes) => return Ok(bytes),
                None => self.seal_for_clones()?,
            }
        }
    }

    /// The sealer reports after each run, so writers that outrun the device wait often and briefly.
    fn wait_for_sealer(&self) -> Result<()> {
        let is_behind = || self.unsealed_bytes.load(Relaxed) > self.table_bytes * 2 && self.failure.get().is_none();
        if self.has_threads && is_behind() {
            self.sealed.1.wait_while(&mut self.sealed.0.lock(), |()| is_behind());
        }
        self.ensure_writable()
    }

    /// The most that `bytes` of a table take as runs, with their indexes and parity.
    fn sealed_bytes(&self, bytes: u64) -> u64 {
        bytes + bytes / 16 + bytes * 4 * SECTOR / self.shape.leaf_bytes
    }

    /// Reclaims before it refuses.
    fn make_room(&self, bytes: u64, batch: &Batch) -> Result<Promise<'_>> {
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
        // A run takes two sectors however little it holds, so deep in the reserve deletes gather before they are sealed.
        let is_deep = self.allocator.promise(0, Need::Removal).is_err() || batch.use_reserve;
        let state = self.state.read();
        let gathers =
            is_deep && state.load.charged_bytes < self.shape.leaf_bytes / 4 && !state.active.has_range_messages();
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
}
