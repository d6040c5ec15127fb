//! Signed requests, with retries.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rusty_s3::Credentials;
use ureq::Agent;

use super::clock::StoreClock;
use super::credentials::CredentialCache;
use super::listing::{Listed, Page};
use super::reply::{Reply, longest_pause};
use super::request::Request;
use super::{Settings, trust};
use crate::{Error, Result};

/// A connection that is silent for this long is given up. A slow one is not.
const SILENCE_MAX: Duration = Duration::from_secs(60);
const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
/// Room for the manifest of a tree of ten terabytes, and far below the 5 GB that S3 takes in one request.
const OBJECT_BYTES_MAX: u64 = 512 << 20;

/// Its clones share their connections, credentials and clock.
#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    bucket: rusty_s3::Bucket,
    credentials: Option<Arc<CredentialCache>>,
    clock: Arc<StoreClock>,
    attempts: u32,
    guard: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Client {
    pub(crate) fn new(settings: Settings, bucket: &str) -> Result<Client> {
        let Settings { endpoint, region, credentials, network, attempts } = settings;
        let style = endpoint.style(bucket)?;
        let bucket = rusty_s3::Bucket::new(endpoint.url, style, bucket.to_owned(), region)
            .map_err(|error| Error::Invalid(format!("the endpoint and the bucket make no address: {error}")))?;
        Ok(Client {
            agent: network.agent(bucket.base_url(), CONNECT_TIME_MAX, SILENCE_MAX)?,
            bucket,
            credentials: credentials.map(|source| Arc::new(CredentialCache::new(source, network, attempts))),
            clock: Arc::default(),
            attempts,
            guard: Arc::new(|| Ok(())),
        })
    }

    /// A client that asks `guard` before each attempt, since the retries of one request can take many minutes.
    pub(crate) fn guarded(&self, guard: impl Fn() -> Result<()> + Send + Sync + 'static) -> Client {
        Client { guard: Arc::new(guard), ..self.clone() }
    }

    /// What the URL of every key starts with.
    pub(crate) fn address(&self) -> String {
        let url = self.bucket.base_url();
        url.origin().ascii_serialization() + url.path()
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.found(self.request(Request::Get(key))?)?.map(|reply| reply.body))
    }

    pub(crate) fn size_bytes(&self, key: &str) -> Result<Option<u64>> {
        Ok(self.found(self.request(Request::Head(key))?)?.and_then(|reply| reply.length_bytes))
    }

    pub(crate) fn put(&self, key: &str, body: &[u8]) -> Result<()> {
        self.success(self.request_put(key, body, false)?).map(drop)
    }

    /// Returns false if the key exists. A store that cannot tell gets a plain put.
    pub(crate) fn put_new(&self, key: &str, body: &[u8]) -> Result<bool> {
        match self.request_put(key, body, true)? {
            reply if reply.status == 412 => Ok(false),
            reply if reply.is_not_implemented() => self.put(key, body).map(|()| true),
            reply => self.success(reply).map(|_| true),
        }
    }

    pub(crate) fn delete(&self, key: &str) -> Result<()> {
        self.found(self.request(Request::Delete(key))?).map(drop)
    }

    /// Lists every key that starts with `prefix`, however many pages that takes.
    pub(crate) fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let malformed = || Error::Refused("with something other than a whole listing; check the endpoint".into());
        let (mut listed, mut continuation, mut followed) = (Vec::new(), None, HashSet::new());
        loop {
            let reply = self.success(self.request(Request::List { prefix, continuation: continuation.as_deref() })?)?;
            let page = Page::parse(&String::from_utf8_lossy(&reply.body)).ok_or_else(malformed)?;
            listed.extend(page.objects);
            let Some(token) = page.continuation else { return Ok(listed) };
            // A gateway that drops the token gives the first page for ever.
            if !followed.insert(token.clone()) {
                return Err(malformed());
            }
            continuation = Some(token);
        }
    }

    fn request_put(&self, key: &str, body: &[u8], only_if_new: bool) -> Result<Reply> {
        if body.len() as u64 >= OBJECT_BYTES_MAX {
            return Err(Error::Invalid(format!("{key} would be too large to read back; push the tree in parts")));
        }
        self.request(Request::Put { key, body, only_if_new })
    }

    fn found(&self, reply: Reply) -> Result<Option<Reply>> {
        if reply.key_is_missing() { Ok(None) } else { self.success(reply).map(Some) }
    }

    fn success(&self, reply: Reply) -> Result<Reply> {
        if reply.succeeded() { Ok(reply) } else { Err(reply.error(&self.bucket)) }
    }

    /// Repeats a request until its answer is final. Every request here is safe to repeat.
    fn request(&self, request: Request) -> Result<Reply> {
        let (mut attempts, mut may_set_clock, mut may_renew) = (0, true, true);
        loop {
            // Getting credentials can take long, so the guard is asked afterwards.
            let credentials = self.credentials.as_ref().map(|cache| cache.current(self.clock.now())).transpose()?;
            (self.guard)()?;
            let offset = self.clock.offset();
            let outcome = self.attempt(request, credentials.as_deref(), self.clock.now());
            // Two refusals can be mended here, each once, and neither counts as an attempt.
            if let (Ok(reply), Some((cache, used))) = (&outcome, self.credentials.as_ref().zip(credentials))
                && reply.is_refusal()
            {
                if may_set_clock && self.clock.correct(reply, offset) {
                    may_set_clock = false;
                    continue;
                }
                if may_renew && reply.may_blame_token() && cache.discard(&used) {
                    may_renew = false;
                    continue;
                }
            }
            attempts += 1;
            let endpoint = || self.bucket.base_url().origin().ascii_serialization();
            let (cause, throttled, hopeless) = match outcome {
                Ok(reply) if reply.is_passing_failure() => (reply.describe(), reply.is_throttled(), false),
                Ok(reply) => return Ok(reply),
                Err(ureq::Error::Io(error)) => match trust::objection(&error) {
                    Some(cause) => return Err(Error::Untrusted { endpoint: endpoint(), cause }),
                    None => (error.to_string(), false, false),
                },
                // These two quote the address, which holds the key.
                Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => ("the address is malformed".into(), false, true),
                Err(error) => (error.to_string(), false, matches!(error, ureq::Error::BodyExceedsLimit(_))),
            };
            if hopeless || attempts >= self.attempts {
                return Err(Error::Unavailable { endpoint: endpoint(), attempts, cause });
            }
            // A random share of the pause keeps parallel requests from coming back together.
            std::thread::sleep(longest_pause(attempts, throttled).mul_f64(fastrand::f64()));
        }
    }

    fn attempt(&self, request: Request, keys: Option<&Credentials>, now: Timestamp) -> Result<Reply, ureq::Error> {
        let head = request.sign(&self.bucket, keys, now);
        let mut response = match request {
            Request::Put { body, .. } => self.agent.run(head.body(body)?)?,
            _ => self.agent.run(head.body(())?)?,
        };
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let secrets = keys.iter().flat_map(|keys| [keys.key(), keys.secret()].into_iter().chain(keys.token()));
        Ok(Reply {
            status: response.status().as_u16(),
            length_bytes: header("content-length").and_then(|length| length.parse().ok()),
            region: header("x-amz-bucket-region").map(Into::into),
            date: header("date").and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()),
            body: response.body_mut().with_config().limit(OBJECT_BYTES_MAX).read_to_vec()?,
            secrets: secrets.map(Into::into).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use super::*;
    use crate::Choices;
    use crate::s3::environment::Environment;

    /// A client of a server that gives one answer to every request, and the count of those requests.
    fn client_of(status: u16, body: &str) -> (Client, Arc<AtomicU32>) {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
        let endpoint = Some(format!("http://{}", listener.local_addr().unwrap()));
        let (counted, body) = (Arc::clone(&requests), body.to_owned());
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                counted.fetch_add(1, SeqCst);
                let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
                write!(socket, "HTTP/1.1 {status} Status\r\n{headers}\r\n\r\n{body}").unwrap();
            }
        });
        let choices = Choices { endpoint, profile: None, unsigned: true };
        let settings = Settings::resolve(&choices, &Environment::of(&[], "")).unwrap();
        (Client::new(settings, "bucket").unwrap(), requests)
    }

    #[test]
    fn a_guard_stops_the_retries_of_a_request() {
        let (client, requests) = client_of(503, "");
        let seen = Arc::clone(&requests);
        let guarded = client.guarded(move || if seen.load(SeqCst) < 2 { Ok(()) } else { Err(Error::LeaseLost) });
        assert!(matches!(guarded.delete("key"), Err(Error::LeaseLost)));
        assert_eq!(requests.load(SeqCst), 2);
    }

    #[test]
    fn a_listing_that_goes_in_a_circle_is_refused() {
        let page = "<ListBucketResult><NextContinuationToken>a</NextContinuationToken></ListBucketResult>";
        let (client, requests) = client_of(200, page);
        assert!(matches!(client.list(""), Err(Error::Refused(_))));
        assert_eq!(requests.load(SeqCst), 2);
    }
}
