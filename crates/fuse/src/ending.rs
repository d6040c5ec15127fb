//! How a mount has ended.

use std::io;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Ending {
    outcome: Mutex<Option<io::Result<()>>>,
    ended: Condvar,
}

impl Ending {
    /// Says that the mount is over. The first outcome counts.
    pub(crate) fn end(&self, outcome: io::Result<()>) {
        self.outcome.lock().get_or_insert(outcome);
        self.ended.notify_all();
    }

    /// Only the first call returns a failure.
    pub(crate) fn wait(&self) -> io::Result<()> {
        let mut outcome = self.outcome.lock();
        self.ended.wait_while(&mut outcome, |outcome| outcome.is_none());
        outcome.replace(Ok(())).unwrap_or(Ok(()))
    }
}
