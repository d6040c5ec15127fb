//! Keeps sweeps, which delete objects that no manifest names, apart from pushes, which are about to name some.
//!
//! Each side writes its lease and then lists the others, so of two that overlap at least one sees the other. A sweep
//! that sees a push gives up, and a push that sees a sweep waits. Pushes do not hinder each other.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::s3::{Client, Listed};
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
    renewed: Arc<Renewed>,
    /// For the requests that are safe only under the lease. It makes no attempt once that has lapsed.
    pub(crate) client: Client,
}

/// When the last renewal began, or `None` for ever after a lapse. The wall clock counts time spent suspended.
struct Renewed(Mutex<Option<SystemTime>>);

impl Renewed {
    fn is_unbroken(&self) -> bool {
        is_recent(*self.0.lock().expect("no holder panics"))
    }

    fn extend_from(&self, began: SystemTime) {
        let mut renewed = self.0.lock().expect("no holder panics");
        *renewed = is_recent(*renewed).then_some(began);
    }
}

/// The leases of one purpose.
pub(crate) struct Holders {
    pub(crate) alive: bool,
    pub(crate) dead_keys: Vec<String>,
}

impl Holders {
    /// Ages are measured against the lease `own_key`, so only the store's clock counts.
    fn among(mut leases: Vec<Listed>, prefix: &str, own_key: &str) -> Result<Holders> {
        let unlisted = || Error::Refused("with a listing that lacks an object just written, which is unsafe".into());
        let now = leases.iter().find(|lease| lease.key == own_key).ok_or_else(unlisted)?.modified;
        leases.retain(|lease| lease.key != own_key && lease.key.starts_with(prefix));
        let dead = leases.extract_if(.., |lease| lease.modified + DEAD_AFTER < now);
        let dead_keys = dead.map(|lease| lease.key).collect();
        Ok(Holders { alive: !leases.is_empty(), dead_keys })
    }
}

impl Bucket {
    /// Runs `work` while holding a lease.
    pub(crate) fn with_lease<T, E: From<Error>>(
        &self,
        purpose: Purpose,
        work: impl FnOnce(&Lease) -> Result<T, E>,
    ) -> Result<T, E> {
        let key = format!("{}{:032x}", self.lease_prefix(purpose), fastrand::u128(..));
        let renewed = Arc::new(Renewed(Mutex::new(Some(SystemTime::now()))));
        let watched = Arc::clone(&renewed);
        let client = self.client.guarded(move || if watched.is_unbroken() { Ok(()) } else { Err(Error::LeaseLost) });
        let lease = &Lease { bucket: self, key, renewed, client };
        lease.renew()?;
        let result = thread::scope(|scope| {
            let (_running, stopped) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stopped.recv_timeout(RENEW_AFTER) == Err(RecvTimeoutError::Timeout) {
                    // A failure matters only if it lasts, and then the lease lapses.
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
    pub(crate) fn is_unbroken(&self) -> bool {
        self.renewed.is_unbroken()
    }

    pub(crate) fn holders(&self, purpose: Purpose) -> Result<Holders> {
        let leases = self.bucket.client.list(&self.bucket.layout.leases())?;
        Holders::among(leases, &self.bucket.lease_prefix(purpose), &self.key)
    }

    fn renew(&self) -> Result<()> {
        let began = SystemTime::now();
        self.bucket.client.put(&self.key, &[])?;
        self.renewed.extend_from(began);
        Ok(())
    }
}

fn is_recent(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time.elapsed().unwrap_or_default() < TRUSTED_FOR)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pushes(leases: &[(&str, u64)]) -> Result<(bool, Vec<String>)> {
        let listed = leases.iter().map(|&(key, seconds)| Listed {
            key: key.into(),
            size_bytes: 0,
            modified: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
        });
        Holders::among(listed.collect(), "push-", "sweep-own").map(|holders| (holders.alive, holders.dead_keys))
    }

    #[test]
    fn a_lease_dies_by_the_clock_of_the_store() {
        let (own, dead) = (("sweep-own", 1000), vec!["push-old".to_owned()]);
        assert_eq!(pushes(&[own, ("push-old", 699), ("sweep-other", 1000)]).unwrap(), (false, dead.clone()));
        assert_eq!(pushes(&[own, ("push-old", 699), ("push-new", 700)]).unwrap(), (true, dead));
        assert!(pushes(&[("push-old", 0)]).is_err(), "the listing lacks the holder's own lease");
    }

    #[test]
    fn no_renewal_mends_a_lapse() {
        let renewed = Renewed(Mutex::new(Some(SystemTime::now())));
        renewed.extend_from(SystemTime::now());
        assert!(renewed.is_unbroken());
        renewed.extend_from(SystemTime::now() - TRUSTED_FOR);
        renewed.extend_from(SystemTime::now());
        assert!(!renewed.is_unbroken());
    }
}
