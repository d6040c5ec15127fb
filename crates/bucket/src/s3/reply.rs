//! What the store's answers mean.

use std::time::Duration;

use jiff::Timestamp;

use crate::Error;

const PAUSE: Duration = Duration::from_millis(100);
const PAUSE_WHEN_THROTTLED: Duration = Duration::from_millis(500);
const PAUSE_MAX: Duration = Duration::from_secs(20);

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) length_bytes: Option<u64>,
    pub(super) region: Option<String>,
    /// The time by the store's clock.
    pub(super) date: Option<Timestamp>,
    pub(super) body: Vec<u8>,
    /// The credentials of the request. Some stores repeat the request in their message, so these are taken out of it.
    pub(super) secrets: Vec<String>,
}

impl Reply {
    pub(super) fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub(super) fn key_is_missing(&self) -> bool {
        self.status == 404 && self.code() != "NoSuchBucket"
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.status == 429 || self.code() == "SlowDown"
    }

    /// Whether the same request may succeed later.
    pub(super) fn is_passing_failure(&self) -> bool {
        let passing =
            ["RequestTimeout", "BadDigest", "IncompleteBody", "OperationAborted", "ConditionalRequestConflict"];
        matches!(self.status, 408 | 429 | 500 | 502 | 503 | 504)
            || (!self.succeeded() && passing.contains(&self.code()))
    }

    pub(super) fn is_not_implemented(&self) -> bool {
        self.status == 501 || (self.status == 400 && self.code() == "NotImplemented")
    }

    /// Whether this has a status that some store gives to a signature that it does not accept.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.status, 400 | 401 | 403) && !self.is_passing_failure()
    }

    /// To a signed address at the wrong time, S3 answers `AccessDenied`, and only its message tells the cause.
    pub(super) fn blames_clock(&self) -> bool {
        let message = self.element("Message").unwrap_or_default().to_ascii_lowercase();
        matches!(self.code(), "RequestTimeTooSkewed" | "RequestExpired" | "ExpiredRequest")
            || ["request has expired", "not yet valid", "not valid yet"].iter().any(|words| message.contains(words))
    }

    /// The answer to a `HEAD` has no body, so it gives no cause.
    pub(super) fn may_blame_token(&self) -> bool {
        self.body.is_empty()
            || matches!(self.code(), "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired" | "InvalidAccessKeyId")
    }

    /// Describes a failure.
    pub(super) fn describe(&self) -> String {
        let message = self.element("Message").filter(|message| !message.contains("X-Amz-")).unwrap_or_default();
        let message = self.secrets.iter().fold(message.to_owned(), |message, secret| message.replace(secret, "***"));
        let text = format!("{} {}: {message}", self.status, self.code());
        text.trim_end_matches([' ', ':', '.']).chars().filter(|letter| !letter.is_control()).take(300).collect()
    }

    pub(super) fn error(&self, bucket: &rusty_s3::Bucket) -> Error {
        let region = self.region.as_deref().or_else(|| self.element("Region"));
        if let (301 | 307 | 400, Some(region)) = (self.status, region.filter(|region| *region != bucket.region())) {
            return Error::WrongRegion(region.into());
        }
        match self.code() {
            "NoSuchBucket" => Error::NoBucket(bucket.name().into()),
            _ if self.blames_clock() => Error::ClockSkew(self.describe()),
            code @ ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "ExpiredToken") => {
                Error::WrongCredentials(code.into())
            }
            _ if matches!(self.status, 401 | 403) => Error::Denied(self.describe()),
            _ => Error::Refused(self.describe()),
        }
    }

    fn code(&self) -> &str {
        self.element("Code").unwrap_or_default()
    }

    /// An error's body may come from a proxy and be anything, so this asks less of it than an XML parser would.
    fn element(&self, name: &str) -> Option<&str> {
        let (_, rest) = std::str::from_utf8(&self.body).ok()?.split_once(&format!("<{name}>"))?;
        Some(rest.split_once('<')?.0)
    }
}

/// The longest pause after the given number of failures: it doubles each time, up to a limit.
pub(super) fn longest_pause(failures: u32, throttled: bool) -> Duration {
    let first = if throttled { PAUSE_WHEN_THROTTLED } else { PAUSE };
    first.saturating_mul(2u32.saturating_pow(failures - 1)).min(PAUSE_MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, code: &str, message: &str) -> Reply {
        let body = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>").into_bytes();
        Reply { status, length_bytes: None, region: None, date: None, body, secrets: vec!["KEY".into(), "a/b".into()] }
    }

    #[test]
    fn only_passing_failures_are_retried() {
        assert!(
            reply(503, "SlowDown", "").is_passing_failure() && reply(400, "RequestTimeout", "").is_passing_failure()
        );
        assert!(!reply(403, "AccessDenied", "").is_passing_failure() && !reply(501, "", "").is_passing_failure());
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        assert_eq!([1, 2, 3, 100].map(|failures| longest_pause(failures, false).as_millis()), [100, 200, 400, 20_000]);
    }

    #[test]
    fn a_message_that_repeats_a_credential_loses_it() {
        assert_eq!(reply(403, "AccessDenied", "not KEY.").describe(), "403 AccessDenied: not ***");
        assert_eq!(reply(400, "Bad", "GET /?X-Amz-Security-Token=a%2Fb").describe(), "400 Bad");
    }
}
