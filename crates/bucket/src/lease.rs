//! Keeps sweeps, which delete objects that no manifest names, apart from pushes, which are about to name some.
//!
//! Each side writes its lease and then lists the others, so of two that overlap at least one sees the other. A sweep
//! that sees a push gives up, and a push that sees a sweep waits. Pushes do not hinder each other.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::{Bucket, Error, Result};

const RENEW_AFTER: Duration = Duration::from_secs(20);
/// A holder that has gone this long without renewing stops, well before others take it for dead.
const TRUSTED_FOR: Duration = Duration::from_secs(2 * 60);
const DEAD_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Push,
    Sweep,
}

pub(crate) struct Lease<'a> {
    bucket: &'a Bucket,
    key: String,
    /// When the last renewal began, or `None` for ever after a lapse. The wall clock counts time spent suspended.
    renewed: Mutex<Option<SystemTime>>,
}

/// The leases of one purpose.
pub(crate) struct Holders {
    pub(crate) alive: bool,
    pub(crate) dead_keys: Vec<String>,
}

impl Bucket {
    /// Runs `work` while holding a lease.
    pub(crate) fn with_lease<T>(&self, purpose: Purpose, work: impl FnOnce(&Lease) -> Result<T>) -> Result<T> {
        let key = format!("{}{:032x}", self.lease_prefix(purpose), fastrand::u128(..));
        let lease = &Lease { bucket: self, key, renewed: Mutex::new(Some(SystemTime::now())) };
        lease.renew()?;
        let result = thread::scope(|scope| {
            let (_running, stopped) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stopped.recv_timeout(RENEW_AFTER) == Err(RecvTimeoutError::Timeout) {
                    // A failure matters only if it lasts, and then `confirm` reports it.
                    let _ = lease.renew();
                }
            });
            work(lease)
        });
        // A lease that stays dies by itself, so credentials that may not delete can still push.
        let _ = self.client.delete(&lease.key);
        result
    }

    fn lease_prefix(&self, purpose: Purpose) -> String {
        match purpose {
            Purpose::Push => self.layout.leases() + "push-",
            Purpose::Sweep => self.layout.leases() + "sweep-",
        }
    }
}

impl Lease<'_> {
    /// Fails unless the lease has been held without a break.
    pub(crate) fn confirm(&self) -> Result<()> {
        if is_recent(*self.renewed.lock().expect("no holder panics")) { Ok(()) } else { Err(Error::LeaseLost) }
    }

    /// Ages are measured against this lease's own time, so only the store's clock counts.
    pub(crate) fn holders(&self, purpose: Purpose) -> Result<Holders> {
        let mut leases = self.bucket.client.list(&self.bucket.layout.leases())?;
        let unlisted = || Error::Refused("with a listing that lacks an object just written, which is unsafe".into());
        let now = leases.iter().find(|lease| lease.key == self.key).ok_or_else(unlisted)?.modified;
        leases.retain(|lease| lease.key != self.key && lease.key.starts_with(&self.bucket.lease_prefix(purpose)));
        let dead = leases.extract_if(.., |lease| lease.modified + DEAD_AFTER < now);
        let dead_keys = dead.map(|lease| lease.key).collect();
        Ok(Holders { alive: !leases.is_empty(), dead_keys })
    }

    fn renew(&self) -> Result<()> {
        let began = SystemTime::now();
        self.bucket.client.put(&self.key, &[])?;
        let mut renewed = self.renewed.lock().expect("no holder panics");
        *renewed = is_recent(*renewed).then_some(began);
        Ok(())
    }
}

fn is_recent(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time.elapsed().unwrap_or_default() < TRUSTED_FOR)
}
