//! Keeps credentials between requests, and renews temporary ones before they expire.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use rusty_s3::Credentials;

use super::Source;
use super::fetch::Fetcher;
use crate::Result;
use crate::s3::network::Network;

/// EC2 offers the next credentials at least this long before the present ones expire.
const RENEW_AHEAD: SignedDuration = SignedDuration::from_mins(5);
/// After a failed renewal, requests use what they have for this long before one of them tries again.
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(20);

pub(in crate::s3) struct CredentialCache {
    source: Source,
    fetcher: Fetcher,
    /// Locked during a fetch, so that parallel requests cause only one.
    held: Mutex<Option<Held>>,
}

/// The times are by the store's clock.
struct Held {
    credentials: Arc<Credentials>,
    renewal: Timestamp,
    expiry: Timestamp,
}

impl CredentialCache {
    pub(in crate::s3) fn new(source: Source, network: Network, attempts: u32) -> CredentialCache {
        CredentialCache { source, fetcher: Fetcher { network, attempts }, held: Mutex::new(None) }
    }

    /// Credentials to sign a request with at `now`. A source that fails is an error only once the old ones expire.
    pub(in crate::s3) fn current(&self, now: Timestamp) -> Result<Arc<Credentials>> {
        let mut held = self.held.lock().expect("no holder panics");
        if let Some(held) = held.as_ref().filter(|held| now < held.renewal) {
            return Ok(Arc::clone(&held.credentials));
        }
        let began = Instant::now();
        let fetched = self.fetcher.fetch(&self.source);
        let now = now.checked_add(began.elapsed()).unwrap_or(now);
        match (fetched, held.as_mut()) {
            (Ok(fetched), _) => Ok(Arc::clone(&held.insert(Held::new(&fetched, now)).credentials)),
            (Err(_), Some(old)) if now < old.expiry => {
                old.renewal = old.expiry.min(now.checked_add(RETRY_AFTER).unwrap_or(now));
                Ok(Arc::clone(&old.credentials))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Forgets credentials that the store has refused, and says whether the source may have others.
    pub(in crate::s3) fn discard(&self, refused: &Arc<Credentials>) -> bool {
        self.held.lock().expect("no holder panics").take_if(|held| Arc::ptr_eq(&held.credentials, refused));
        !matches!(self.source, Source::Keys(_))
    }
}

impl Held {
    fn new(fetched: &aws_credential_types::Credentials, now: Timestamp) -> Held {
        let (key, secret) = (fetched.access_key_id(), fetched.secret_access_key());
        let credentials = Arc::new(match fetched.session_token().filter(|token| !token.is_empty()) {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        });
        let expiry = fetched.expiry().and_then(|expiry| expiry.try_into().ok()).unwrap_or(Timestamp::MAX);
        // Short-lived credentials serve for half their life, or every request would fetch them again.
        let ahead = (expiry.duration_since(now) / 2).clamp(SignedDuration::ZERO, RENEW_AHEAD);
        Held { credentials, renewal: expiry.checked_sub(ahead).unwrap_or(expiry), expiry }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::s3::environment::Environment;

    #[test]
    fn credentials_are_renewed_ahead_and_outlast_a_failing_source() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("credentials");
        let offer = |key: &str, until: &str| {
            let keys = format!(r#""AccessKeyId": "{key}", "SecretAccessKey": "secret""#);
            std::fs::write(&file, format!(r#"{{"Version": 1, {keys}, "Expiration": "2030-01-01T{until}:00Z"}}"#))
                .unwrap();
        };
        let network = Network::new(&Environment::of(&[], "")).unwrap();
        let cache = CredentialCache::new(Source::Process(format!("cat {}", file.display())), network, 1);
        let key_at = |time: &str| {
            let credentials = cache.current(format!("2030-01-01T{time}:00Z").parse().unwrap());
            credentials.map(|credentials| credentials.key().to_owned())
        };
        offer("first", "01:00");
        assert_eq!(key_at("00:00").unwrap(), "first");
        offer("short", "01:00");
        assert_eq!([key_at("00:54").unwrap(), key_at("00:56").unwrap()], ["first", "short"]);
        offer("last", "02:00");
        assert_eq!([key_at("00:57").unwrap(), key_at("00:59").unwrap()], ["short", "last"]);
        std::fs::remove_file(&file).unwrap();
        assert_eq!(key_at("01:56").unwrap(), "last");
        assert!(key_at("02:00").unwrap_err().to_string().contains("credential_process"));
    }
}
