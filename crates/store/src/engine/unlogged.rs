//! The batches that wait for the next commit.

use bytes::Bytes;

use crate::durable::log::Log;
use crate::durable::superblock::Superblock;
use crate::memtable::Memtable;

/// A checkpoint writes about a dozen sectors and takes a second flush. It is not worth that to save less than this.
const MIN_SAVING_BYTES: usize = 128 << 10;

/// The batches that the next log record would hold.
pub(super) struct Unlogged {
    /// `None` once they have become too many. Only a checkpoint can then make them durable.
    first_sequence: Option<u64>,
    batches: Vec<Bytes>,
    bytes: usize,
    limit_bytes: usize,
    /// The last batch in the durable checkpoint.
    pub checkpoint_sequence: u64,
}

impl Unlogged {
    pub(super) fn new(superblock: &Superblock) -> Self {
        let (limit_bytes, checkpoint_sequence) = (Log::max_commit_bytes(superblock.log_bytes), superblock.sequence);
        Self { first_sequence: None, batches: Vec::new(), bytes: 0, limit_bytes, checkpoint_sequence }
    }

    pub(super) fn push(&mut self, batch: Bytes) {
        self.bytes += batch.len();
        if self.first_sequence.is_some() && self.bytes < self.limit_bytes {
            self.batches.push(batch);
        } else {
            self.give_up();
        }
    }

    /// Whether so much of the batches has been removed again that sealing `memtable` would write far less.
    pub(super) fn is_mostly_dead(&self, memtable: &Memtable) -> bool {
        self.bytes >= 2 * MIN_SAVING_BYTES && memtable.holds_at_most(self.bytes / 2)
    }

    pub(super) fn give_up(&mut self) {
        (self.first_sequence, self.bytes) = (None, 0);
        self.batches.clear();
    }

    /// Called where a checkpoint can end, since the log can take over again from there.
    pub(super) fn resume_after(&mut self, sequence: u64) {
        self.first_sequence.get_or_insert(sequence + 1);
    }

    /// Takes the batches after `durable_sequence`, if it has them all.
    pub(super) fn take_after(&mut self, durable_sequence: u64) -> Option<Vec<Bytes>> {
        let first_sequence = self.first_sequence.as_mut()?;
        let durable = (durable_sequence + 1).checked_sub(*first_sequence)? as usize;
        *first_sequence += self.batches.len() as u64;
        self.bytes = 0;
        Some(self.batches.drain(..).skip(durable).collect())
    }
}
