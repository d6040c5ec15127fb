//! The requests, kept apart from their signatures because the credentials and the time can change between attempts.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use md5::{Digest, Md5};
use rusty_s3::{Bucket, Credentials, S3Action};
use ureq::http::request::Builder;

const SIGNATURE_LIFE: Duration = Duration::from_secs(15 * 60);
const PAGE_KEYS_MAX: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Get(&'a str),
    Head(&'a str),
    Delete(&'a str),
    Put { key: &'a str, body: &'a [u8], only_if_new: bool },
    List { prefix: &'a str, continuation: Option<&'a str> },
}

impl Request<'_> {
    /// Returns everything but the body.
    pub(super) fn sign(self, bucket: &Bucket, credentials: Option<&Credentials>, now: Timestamp) -> Builder {
        match self {
            Request::Get(key) => signed(bucket.get_object(credentials, key), now),
            Request::Head(key) => signed(bucket.head_object(credentials, key), now),
            Request::Delete(key) => signed(bucket.delete_object(credentials, key), now),
            Request::Put { key, body, only_if_new } => {
                let mut action = bucket.put_object(credentials, key);
                // The digest has the store refuse a body that was damaged on the way.
                action.headers_mut().insert("content-md5", STANDARD.encode(Md5::digest(body)));
                if only_if_new {
                    action.headers_mut().insert("if-none-match", "*");
                }
                signed(action, now)
            }
            Request::List { prefix, continuation } => {
                let mut action = bucket.list_objects_v2(credentials);
                action.with_prefix(prefix);
                action.with_max_keys(PAGE_KEYS_MAX);
                if let Some(token) = continuation {
                    action.with_continuation_token(token);
                }
                signed(action, now)
            }
        }
    }
}

fn signed<'a, A: S3Action<'a>>(mut action: A, now: Timestamp) -> Builder {
    let head = Builder::new().method(A::METHOD.to_str()).uri(action.sign_with_time(SIGNATURE_LIFE, &now).as_str());
    action.headers_mut().iter().fold(head, |head, (name, value)| head.header(name, value))
}
