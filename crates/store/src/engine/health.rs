//! Whether the store takes writes. The first failure sticks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::backlog::Backlog;
use crate::error::{Error, Result};

pub(crate) struct Health {
    opened_for_writing: bool,
    is_closed: AtomicBool,
    failure: OnceLock<String>,
    backlog: Arc<Backlog>,
}

impl Health {
    pub(super) fn new(opened_for_writing: bool, backlog: Arc<Backlog>) -> Self {
        Self { opened_for_writing, is_closed: AtomicBool::new(false), failure: OnceLock::new(), backlog }
    }

    pub(super) fn opened_for_writing(&self) -> bool {
        self.opened_for_writing
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    /// Why the store has turned read-only, if it has.
    pub(crate) fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    pub(crate) fn ensure_writable(&self) -> Result<()> {
        let reason = match self.failure.get() {
            Some(reason) => reason,
            None if !self.opened_for_writing => "opened for reading only",
            None if self.is_closed() => "closed",
            None => return Ok(()),
        };
        Err(Error::ReadOnly(reason.into()))
    }

    /// Runs work that changes the store. If it fails or panics, what the device holds is no longer known, so nothing
    /// is written again.
    pub(super) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.ensure_writable()?;
        let reason = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(refusal @ Error::ReadOnly(_))) => return Err(refusal),
            Ok(Err(Error::Io(error))) => format!("a write or flush failed: {error}"),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                format!("an internal error: {}", text.unwrap_or("a panic"))
            }
        };
        let reason = self.failure.get_or_init(|| {
            tracing::error!("the store is now read-only: {reason}");
            reason
        });
        self.backlog.abandon();
        Err(Error::ReadOnly(reason.clone()))
    }
}
