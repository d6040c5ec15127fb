//! Accepting a batch, in two steps: all the waiting first, and then the change in memory.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::admission::Admission;
use super::apply::Effects;
use super::backlog::Backlog;
use super::health::Health;
use super::pace::Pacer;
use super::sealer::Sealer;
use super::settings::{Settings, Wakeups};
use super::versions::{Charge, Versions};
use crate::batch::{Batch, Operation, operations};
use crate::error::{Error, Result};
use crate::read::View;
use crate::space::{Allocator, Promise};

/// Only clones of a range into itself, each doubling it, make a tree this high.
const MAX_HEIGHT: usize = 48;

pub(crate) struct Writer {
    settings: Settings,
    health: Arc<Health>,
    backlog: Arc<Backlog>,
    versions: Arc<Versions>,
    pacer: Arc<Pacer>,
    sealer: Arc<Sealer>,
    admission: Arc<Admission>,
    wakeups: Wakeups,
    /// Orders writes.
    gate: Mutex<()>,
}

/// A batch that has its room and its turn. Other writers wait until it is dropped.
#[must_use]
pub struct Prepared<'a> {
    writer: &'a Writer,
    gate: Option<MutexGuard<'a, ()>>,
    batch: Batch,
    /// What the batch takes in memory by itself, and what it is expected to add to that.
    own_bytes: u64,
    foreseen_bytes: u64,
    promise: Option<Promise<'a>>,
    /// Set if it was refused for adding this much more than that.
    unforeseen_bytes: u64,
    has_frozen: bool,
}

impl Writer {
    pub(super) fn new(
        health: &Arc<Health>,
        backlog: &Arc<Backlog>,
        versions: &Arc<Versions>,
        pacer: &Arc<Pacer>,
        sealer: &Arc<Sealer>,
        admission: &Arc<Admission>,
        wakeups: &Wakeups,
    ) -> Self {
        Self {
            settings: pacer.settings(),
            health: health.clone(),
            backlog: backlog.clone(),
            versions: versions.clone(),
            pacer: pacer.clone(),
            sealer: sealer.clone(),
            admission: admission.clone(),
            wakeups: wakeups.clone(),
            gate: Mutex::new(()),
        }
    }

    pub(crate) fn view(&self) -> View {
        self.versions.view()
    }

    /// Keeps all other writers out.
    pub(super) fn exclude(&self) -> MutexGuard<'_, ()> {
        self.gate.lock()
    }

    pub(crate) fn write(&self, batch: Batch) -> Result<()> {
        let mut prepared = self.prepare(batch)?;
        match prepared.apply() {
            Err(Error::Full) => {
                prepared.foreseen_bytes += prepared.unforeseen_bytes;
                prepared.find_room().and_then(|()| prepared.apply())
            }
            applied => applied,
        }
    }

    pub(crate) fn prepare(&self, batch: Batch) -> Result<Prepared<'_>> {
        self.health.ensure_writable()?;
        batch.check_limits()?;
        // Most of what a clone needs sealed is sealed here, while others still write.
        self.seal_sources(&batch)?;
        let gate = self.gate.lock();
        if self.settings.has_threads {
            self.backlog.wait_until_within(2 * self.settings.memtable_bytes);
        }
        self.health.ensure_writable()?;
        let foreseen_bytes = loop {
            if let Some(bytes) = self.seal_sources(&batch)? {
                break bytes;
            }
        };
        let header_bytes =
            Allocator::clone_header_bytes(self.settings.shape.leaf_bytes, batch.clones, batch.clone_name_bytes);
        let mut prepared = Prepared {
            writer: self,
            gate: Some(gate),
            own_bytes: batch.room_bytes() + header_bytes,
            batch,
            foreseen_bytes,
            promise: None,
            unforeseen_bytes: 0,
            has_frozen: false,
        };
        if !prepared.batch.is_empty() {
            prepared.find_room()?;
        }
        Ok(prepared)
    }

    /// Returns what the batch's clones would copy from the memtables. If that is too much, seals those instead and
    /// returns `None`.
    pub(crate) fn seal_sources(&self, batch: &Batch) -> Result<Option<u64>> {
        let bytes = self.bytes_to_copy(batch)?;
        if bytes.is_none() {
            self.sealer.seal_for_clone()?;
        }
        Ok(bytes)
    }

    pub(crate) fn bytes_to_copy(&self, batch: &Batch) -> Result<Option<u64>> {
        if batch.clones == 0 {
            return Ok(Some(0));
        }
        // Clones seldom copy the batch's own writes, and hardly ever twice.
        let (view, mut total) = (self.view(), batch.len_bytes() as u64);
        for operation in operations(&batch.encoded) {
            let Operation::Clone { from, to, source, .. } = operation? else { continue };
            let longer_bytes = to.len().saturating_sub(from.len());
            let Some(bytes) = view.bytes_to_copy(&source, longer_bytes, self.settings.shape.leaf_bytes / 32) else {
                return Ok(None);
            };
            total += bytes;
        }
        Ok(Some(total))
    }
}

impl Prepared<'_> {
    fn find_room(&mut self) -> Result<()> {
        let admission = &self.writer.admission;
        self.promise = None;
        let bytes = admission.sealed_bytes(self.own_bytes + self.foreseen_bytes);
        self.promise = Some(match bytes.saturating_sub(self.batch.drawn_bytes) {
            0 => admission.allocator().overdraw(0),
            uncovered_bytes => admission.make_room(uncovered_bytes, self.batch.need())?,
        });
        Ok(())
    }

    /// Makes the batch visible. This only changes memory, so the caller may hold a lock that readers need.
    ///
    /// # Errors
    /// [`Error::Full`] if upserts or clones have added far more than could be foreseen, [`Error::MissingMerge`],
    /// [`Error::ReadOnly`] or [`Error::Invalid`]. None of the batch is applied then.
    pub fn apply(&mut self) -> Result<()> {
        let Self { writer, batch, own_bytes, foreseen_bytes, promise, unforeseen_bytes, .. } = self;
        if promise.is_none() {
            return Ok(());
        }
        let (admission, accepted_bytes, drawn_bytes) = (&writer.admission, batch.len_bytes(), batch.drawn_bytes);
        let admit = |effects: &Effects| {
            if effects.height > MAX_HEIGHT {
                return Err(Error::Invalid("clones of clones have made more keys than can be addressed".into()));
            }
            *unforeseen_bytes = effects.grown_bytes.saturating_sub(*foreseen_bytes);
            let promises = admission.admit_growth(*unforeseen_bytes)?.into_iter().chain(promise.take());
            let promised_bytes = promises.map(Promise::keep).sum::<u64>() + admission.allocator().draw(drawn_bytes);
            let memory_bytes = *own_bytes + effects.grown_bytes;
            writer.backlog.add(memory_bytes);
            Ok(Charge { memory_bytes, promised_bytes })
        };
        let limit_bytes = writer.settings.memtable_bytes;
        self.has_frozen = writer.health.guard(|| Ok(writer.versions.enter(batch, limit_bytes, admit)))??;
        writer.pacer.note_accepted(accepted_bytes as u64);
        Ok(())
    }
}

impl Drop for Prepared<'_> {
    fn drop(&mut self) {
        let Writer { settings, sealer, wakeups, .. } = self.writer;
        self.gate = None;
        wakeups.commit.notify();
        if self.has_frozen && settings.has_threads {
            wakeups.seal.notify();
        } else if self.has_frozen {
            // The batch has been accepted. A failure to seal shows in the next call.
            let _ = sealer.seal_frozen(u64::MAX);
        }
    }
}
