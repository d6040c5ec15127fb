//! How much the memtables hold that is not in runs yet. Writers wait while it is too much.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Backlog {
    bytes: AtomicU64,
    is_abandoned: Mutex<bool>,
    changed: Condvar,
}

impl Backlog {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(super) fn add(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub(super) fn remove(&self, bytes: u64) {
        self.bytes.fetch_sub(bytes, Relaxed);
        let _ordered = self.is_abandoned.lock();
        self.changed.notify_all();
    }

    /// Says that nothing more will be sealed, so that nobody waits for it.
    pub(super) fn abandon(&self) {
        *self.is_abandoned.lock() = true;
        self.changed.notify_all();
    }

    pub(super) fn wait_until_within(&self, limit_bytes: u64) {
        if self.bytes() > limit_bytes {
            let is_behind = |is_abandoned: &mut bool| !*is_abandoned && self.bytes() > limit_bytes;
            self.changed.wait_while(&mut self.is_abandoned.lock(), is_behind);
        }
    }
}
