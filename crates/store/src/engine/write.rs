//! Accepting a batch: finding it room, pacing its writer, and putting it in the table.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::{Effort, Engine, State};
use crate::batch::{Batch, Operation, operations};
use crate::device::SECTOR;
use crate::error::{Error, Result};
use crate::space::{Need, Promise};
use crate::table::ENTRY_OVERHEAD_BYTES;

/// Only clones of a range into itself, each doubling it, make a tree this high.
const MAX_HEIGHT: usize = 48;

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
            self.seal_all()?;
        }
        let gate = self.gate.lock();
        self.wait_for_sealer()?;
        let mut charged_bytes = (batch.len_bytes() + batch.operations * ENTRY_OVERHEAD_BYTES) as u64;
        let copied_bytes = if batch.clones > 0 { self.prepare_clones(&batch)? } else { 0 };
        // The headers that a clone adds take memory, and later space in the journal.
        charged_bytes += batch.clones as u64 * self.shape.leaf_bytes.min(16 * SECTOR) / 4;
        let promise = self.make_room(charged_bytes + copied_bytes, batch.use_reserve)?;
        self.accepted_bytes.fetch_add(batch.len_bytes() as u64, Relaxed);

        let froze = self.guarded(|| {
            let mut state = self.state.write();
            state.load.promised_bytes += promise.keep();
            self.enter(&mut state, batch, charged_bytes)
        })?;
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

    /// Returns whether the table filled up.
    fn enter(&self, state: &mut State, mut batch: Batch, charged_bytes: u64) -> Result<bool> {
        for id in batch.function_ids().filter(|id| !state.declared.contains_key(id)) {
            batch.declare(id, self.context.functions.name(id)?);
        }
        // Replay starts from the checkpoint, and would have to copy what has been sealed since then.
        if batch.clones > 0 && state.version.sealed_sequence > state.unlogged.checkpoint_sequence {
            state.unlogged.give_up();
        }
        if batch.encoded.capacity() > batch.encoded.len() + batch.encoded.len() / 4 + 32 {
            batch.encoded = batch.encoded.as_slice().to_vec();
        }
        let encoded = Bytes::from(batch.encoded);
        let charged_bytes = charged_bytes + state.apply_whole(encoded.clone(), self.shape)?;
        state.unlogged.push(encoded);
        state.load.charged_bytes += charged_bytes;
        self.unsealed_bytes.fetch_add(charged_bytes, Relaxed);
        Ok(state.load.charged_bytes >= self.table_bytes && state.freeze())
    }

    /// What the batch's clones would copy, or `None` if a source has too much in memory.
    fn bytes_to_copy(&self, batch: &Batch) -> Result<Option<u64>> {
        let view = self.state.read().view();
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
        if self.tree().height() >= MAX_HEIGHT && !batch.use_reserve {
            return Err(Error::Invalid("clones of clones have made more keys than can be addressed".into()));
        }
        loop {
            match self.bytes_to_copy(batch)? {
                Some(bytes) => return Ok(bytes),
                None => self.seal_all()?,
            }
        }
    }

    /// The sealer reports after each run, so writers that outrun the device wait often and briefly.
    fn wait_for_sealer(&self) -> Result<()> {
        let is_behind = || self.unsealed_bytes.load(Relaxed) > self.table_bytes * 5 / 2 && self.failure.get().is_none();
        if self.has_threads && is_behind() {
            self.sealed.1.wait_while(&mut self.sealed.0.lock(), |()| is_behind());
        }
        self.ensure_writable()
    }

    /// Sets aside what sealing `bytes` can take, with its indexes and parity. Reclaims before it refuses.
    fn make_room(&self, bytes: u64, is_removal: bool) -> Result<Promise<'_>> {
        let overhead = bytes / 16 + bytes * 4 * SECTOR / self.shape.leaf_bytes;
        let promise = |need| self.allocator.promise(bytes + overhead, need);
        let need = if is_removal { Need::Removal } else { Need::Ordinary };
        promise(need).or_else(|_| {
            self.reclaim(Effort::Desperate, || promise(need).is_ok())?;
            promise(if is_removal { Need::LastRemoval } else { need })
        })
    }
}
