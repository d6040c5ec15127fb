//! The store's time. Signatures and the expiry of credentials go by it, so a wrong clock here does no harm.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::{SignedDuration, Timestamp};

use super::reply::Reply;

/// Stores allow several minutes, and a reply's date is a little old when it arrives.
const HARMLESS_SKEW: SignedDuration = SignedDuration::from_secs(60);

/// It keeps this machine's time until a refusal shows that the store's differs.
#[derive(Default)]
pub(super) struct StoreClock {
    offset_seconds: AtomicI64,
}

impl StoreClock {
    pub(super) fn offset(&self) -> SignedDuration {
        SignedDuration::from_secs(self.offset_seconds.load(Relaxed))
    }

    pub(super) fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.offset()).unwrap_or(now)
    }

    /// Takes the store's time from a refusal, if the offset that the request was signed with may have caused it.
    pub(super) fn correct(&self, refusal: &Reply, signed_with: SignedDuration) -> bool {
        let Some(date) = refusal.date else { return false };
        let offset = SignedDuration::from_secs(date.as_second() - Timestamp::now().as_second());
        let is_wrong = refusal.blames_clock() || (offset - signed_with).abs() > HARMLESS_SKEW;
        if is_wrong {
            self.offset_seconds.store(offset.as_secs(), Relaxed);
        }
        is_wrong
    }
}
