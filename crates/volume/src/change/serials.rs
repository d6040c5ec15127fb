//! The counter from which inode numbers and ids are made.

use crate::Timestamp;
use crate::schema::Header;

/// How many serials one write of the header pays for.
const LEASE: u64 = 1024;

/// Hands out numbers that are never handed out again, not even after a crash.
pub(crate) struct Serials {
    next: u64,
    pub(super) stored: Header,
}

impl Serials {
    /// Zero is no inode number, and one is the root's.
    pub(crate) const FIRST: u64 = 2;

    pub(super) fn new(stored: Header) -> Serials {
        Serials { next: stored.serial_limit.max(Serials::FIRST), stored }
    }

    /// Where to go on if the header is lost: no volume uses sixteen million serials a second.
    pub(crate) fn beyond_all_used(now: Timestamp) -> u64 {
        (now.seconds.clamp(1, 1 << 38) as u64) << 24
    }

    pub(super) fn take(&mut self) -> u64 {
        self.next += 1;
        self.next - 1
    }

    /// The header that the next batch must store, if it may use serials that the stored one does not cover.
    pub(super) fn renewal(&self) -> Option<Header> {
        (self.next > self.stored.serial_limit).then_some(Header { serial_limit: self.next + LEASE, ..self.stored })
    }
}
