//! Accepting a batch: pacing its writer, and putting it in the table.

use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use crate::batch::Batch;
use crate::device::SECTOR;
use crate::error::Result;
use crate::space::Promise;
use crate::table::ENTRY_OVERHEAD_BYTES;

impl Engine {
    pub(crate) fn write(&self, batch: Batch) -> Result<()> {
        self.ensure_writable()?;
        batch.check_limits()?;
        batch.function_ids().try_for_each(|id| self.context.functions.name(id).map(drop))?;
        if batch.is_empty() {
            return Ok(());
        }
        // Most of what a clone needs sealed is sealed here, while others still write.
        self.seal_sources(&batch)?;
        let gate = self.gate.lock();
        self.wait_for_sealer()?;
        // The headers that a clone adds take memory, and later space in the journal.
        let header_bytes = batch.clones as u64 * self.shape.leaf_bytes.min(16 * SECTOR) / 4;
        let own_bytes = (batch.len_bytes() + batch.operations * ENTRY_OVERHEAD_BYTES) as u64 + header_bytes;
        let copied_bytes = loop {
            if let Some(bytes) = self.seal_sources(&batch)? {
                break bytes;
            }
        };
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
        for id in batch.function_ids().filter(|id| !state.intake.declared.contains(id)) {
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
        state.intake.declared.extend(functions);

        // Replay starts from the checkpoint, and would have to copy what has been sealed since then.
        if batch.clones > 0 && state.version.sealed_sequence > state.unlogged.checkpoint_sequence {
            state.unlogged.give_up();
        }
        self.accepted_bytes.fetch_add(accepted_bytes, Relaxed);
        state.unlogged.push(state.intake.batches.last().expect("it was just applied"));
        state.intake.promised_bytes += promise.keep() + further_promise.map_or(0, Promise::keep);
        state.intake.charged_bytes += own_bytes + growth.bytes;
        self.unsealed_bytes.fetch_add(own_bytes + growth.bytes, Relaxed);
        Ok(state.intake.charged_bytes >= self.table_bytes && state.freeze())
    }

    /// The sealer reports after each run, so writers that outrun the device wait often and briefly.
    fn wait_for_sealer(&self) -> Result<()> {
        let is_behind = || self.unsealed_bytes.load(Relaxed) > self.table_bytes * 2 && self.failure.get().is_none();
        if self.has_threads && is_behind() {
            self.sealed.1.wait_while(&mut self.sealed.0.lock(), |()| is_behind());
        }
        self.ensure_writable()
    }
}
