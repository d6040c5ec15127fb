//! The counter from which inode numbers and ids are made.

use pandofs_store::{Batch, Store};

use crate::schema::{HEADER_KEY, Header};
use crate::{Result, Timestamp};

/// How many serials one write of the header pays for.
const LEASE: u64 = 1024;

/// Hands out numbers that are never handed out again, not even after a crash.
pub(crate) struct Serials {
    next: u64,
    /// What the stored header says.
    limit: u64,
}

impl Serials {
    /// Zero is no inode number, and one is the root's.
    pub(crate) const FIRST: u64 = 2;

    pub(crate) fn new(limit: u64) -> Serials {
        Serials { next: limit.max(Serials::FIRST), limit }
    }

    /// Where to go on if the header is lost: no volume uses sixteen million serials a second.
    pub(crate) fn beyond_all_used(now: Timestamp) -> u64 {
        (now.seconds.clamp(1, 1 << 38) as u64) << 24
    }

    pub(crate) fn take(&mut self) -> u64 {
        self.next += 1;
        self.next - 1
    }

    /// Writes a batch, together with a new header if it may use serials that the stored one does not cover.
    pub(crate) fn write(&mut self, store: &Store, mut batch: Batch) -> Result<()> {
        let mut limit = self.limit;
        if self.next > limit {
            limit = self.next + LEASE;
            batch.put(HEADER_KEY, Header { serial_limit: limit }.encode());
        }
        store.write(batch)?;
        self.limit = limit;
        Ok(())
    }
}
