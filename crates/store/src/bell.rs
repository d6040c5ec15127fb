//! Waking a background thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Tells one thread that there may be work. A ring is remembered until it is heard, and costs one load until then.
#[derive(Default)]
pub(crate) struct Bell {
    rung: AtomicBool,
    stopped: Mutex<bool>,
    changed: Condvar,
}

impl Bell {
    pub(crate) fn ring(&self) {
        if !self.rung.load(SeqCst) && !self.rung.swap(true, SeqCst) {
            let _ordered = self.stopped.lock();
            self.changed.notify_all();
        }
    }

    pub(crate) fn stop(&self) {
        *self.stopped.lock() = true;
        self.changed.notify_all();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        *self.stopped.lock()
    }

    /// Waits for a ring, and then for `delay`, in which more rings count as the same. Returns false once stopped.
    pub(crate) fn wait(&self, delay: Duration) -> bool {
        let mut stopped = self.stopped.lock();
        self.changed.wait_while(&mut stopped, |stopped| !*stopped && !self.rung.load(SeqCst));
        if !delay.is_zero() {
            self.changed.wait_while_until(&mut stopped, |stopped| !*stopped, Instant::now() + delay);
        }
        self.rung.store(false, SeqCst);
        !*stopped
    }
}
