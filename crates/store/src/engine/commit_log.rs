//! Small commits. They have a lock of their own, so a sync does not wait while a checkpoint is put together.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::versions::Versions;
use crate::device::Disk;
use crate::durable::log::Log;
use crate::durable::superblock::Superblock;
use crate::error::Result;

pub(super) struct CommitLog {
    disk: Arc<Disk>,
    versions: Arc<Versions>,
    durable_sequence: AtomicU64,
    /// When that last rose, or else when the store was opened.
    committed: Mutex<Instant>,
    /// With the generation of the last durable superblock.
    log: Mutex<(Log, u64)>,
}

impl CommitLog {
    pub(super) fn new(disk: &Arc<Disk>, versions: &Arc<Versions>, superblock: &Superblock) -> Self {
        let log = Mutex::new((Log::after(superblock), superblock.generation));
        let (durable_sequence, committed) = (superblock.sequence.into(), Mutex::new(Instant::now()));
        Self { disk: disk.clone(), versions: versions.clone(), durable_sequence, committed, log }
    }

    pub(super) fn is_durable(&self, sequence: u64) -> bool {
        self.durable_sequence.load(Acquire) >= sequence
    }

    /// Makes the batches up to `sequence` durable, or returns false if that takes a checkpoint. Callers that arrive
    /// during a commit share the next one.
    pub(super) fn commit(&self, sequence: u64) -> Result<bool> {
        let (log, generation) = &mut *self.log.lock();
        let durable_sequence = self.durable_sequence.load(Acquire);
        if durable_sequence >= sequence {
            return Ok(true);
        }
        let Some(batches) = self.versions.take_unlogged(durable_sequence) else { return Ok(false) };
        if !log.append(&self.disk, *generation, durable_sequence + 1, &batches)? {
            return Ok(false);
        }
        self.disk.flush()?;
        self.advance(durable_sequence + batches.len() as u64);
        Ok(true)
    }

    /// Where replay must start for a checkpoint that holds the batches up to `sequence`.
    pub(super) fn start_after(&self, sequence: u64) -> u64 {
        self.log.lock().0.start_after(sequence)
    }

    /// Takes note of a superblock that has become durable, and lets go of the records that it makes needless.
    pub(super) fn follow(&self, superblock: &Superblock) {
        let (log, generation) = &mut *self.log.lock();
        log.release(superblock.sequence);
        *generation = superblock.generation;
        self.advance(superblock.sequence);
    }

    fn advance(&self, sequence: u64) {
        if self.durable_sequence.fetch_max(sequence, Release) < sequence {
            *self.committed.lock() = Instant::now();
        }
    }

    /// How long ago the last commit was, and how many of the batches up to `sequence` it lacks.
    pub(super) fn lag(&self, sequence: u64) -> (Duration, u64) {
        (self.committed.lock().elapsed(), sequence.saturating_sub(self.durable_sequence.load(Acquire)))
    }
}
