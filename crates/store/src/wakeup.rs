//! Waking a background thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Tells one thread that there may be work. A notice is remembered until it is seen, and costs one load until then.
#[derive(Default)]
pub(crate) struct Wakeup {
    is_due: AtomicBool,
    stopped: Mutex<bool>,
    changed: Condvar,
}

impl Wakeup {
    pub(crate) fn notify(&self) {
        if !self.is_due.load(SeqCst) && !self.is_due.swap(true, SeqCst) {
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

    /// Waits for a notice, and then for `delay`, in which more notices count as the same. Returns false once stopped.
    pub(crate) fn wait(&self, delay: Duration) -> bool {
        let mut stopped = self.stopped.lock();
        self.changed.wait_while(&mut stopped, |stopped| !*stopped && !self.is_due.load(SeqCst));
        if !delay.is_zero() {
            self.changed.wait_while_until(&mut stopped, |stopped| !*stopped, Instant::now() + delay);
        }
        self.is_due.store(false, SeqCst);
        !*stopped
    }
}
