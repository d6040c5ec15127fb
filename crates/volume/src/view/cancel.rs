//! Stopping long work from another thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, Result};

/// The default one is never cancelled.
#[derive(Clone, Default)]
pub(crate) struct Cancel(Option<Arc<AtomicBool>>);

impl Cancel {
    pub(crate) fn new() -> Cancel {
        Cancel::by(Arc::default())
    }

    pub(crate) fn by(flag: Arc<AtomicBool>) -> Cancel {
        Cancel(Some(flag))
    }

    pub(crate) fn cancel(&self) {
        self.0.iter().for_each(|flag| flag.store(true, Relaxed));
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.as_ref().is_some_and(|flag| flag.load(Relaxed)) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
