//! How a mount has ended.

use std::io;
use std::sync::OnceLock;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Ending {
    outcome: Mutex<Option<io::Result<()>>>,
    ended: Condvar,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Ending {
    /// Says that the mount is over. The first outcome counts.
    pub(crate) fn end(&self, outcome: io::Result<()>) {
        self.outcome.lock().get_or_insert(outcome);
        self.ended.notify_all();
        self.listener.get().inspect(|listener| listener());
    }

    pub(crate) fn has_come(&self) -> bool {
        self.outcome.lock().is_some()
    }

    /// There can be one listener.
    pub(crate) fn listen(&self, listener: Box<dyn Fn() + Send + Sync>) {
        self.listener.get_or_init(|| listener);
    }

    /// Only the first call returns a failure.
    pub(crate) fn wait(&self) -> io::Result<()> {
        let mut outcome = self.outcome.lock();
        self.ended.wait_while(&mut outcome, |outcome| outcome.is_none());
        outcome.replace(Ok(())).unwrap_or(Ok(()))
    }
}
