//! Signed requests, with retries.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use md5::{Digest, Md5};
use rusty_s3::actions::{ListObjectsV2, PutObject};
use rusty_s3::{Credentials, Method, S3Action};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, http};

use super::Settings;
use super::reply::{Reply, longest_pause};
use crate::parallel::REQUESTS_AT_ONCE;
use crate::{Error, Result};

const SIGNATURE_LIFE: Duration = Duration::from_secs(15 * 60);
/// A connection that is silent for this long is given up. A slow one is not.
const SILENCE_MAX: Duration = Duration::from_secs(60);
const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
/// Room for the manifest of a tree of ten terabytes, and far below the 5 GB that S3 takes in one request.
const OBJECT_BYTES_MAX: u64 = 512 << 20;
const PAGE_KEYS_MAX: usize = 1000;

/// Its clones share their connections.
#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    bucket: rusty_s3::Bucket,
    credentials: Option<Credentials>,
    attempts: u32,
    guard: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

pub(crate) struct Listed {
    pub(crate) key: String,
    pub(crate) size_bytes: u64,
    /// By the store's clock.
    pub(crate) modified: SystemTime,
}

impl Client {
    pub(crate) fn new(settings: Settings, bucket: &str) -> Result<Client> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(settings.certificates.as_deref().map_or(Ok(RootCerts::WebPki), read_certificates)?);
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(if settings.is_loopback() { None } else { ureq::Proxy::try_from_env() })
            // Requests go to the endpoint that the user chose, and never where an answer points.
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("pandofs/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections(2 * REQUESTS_AT_ONCE)
            .max_idle_connections_per_host(2 * REQUESTS_AT_ONCE)
            .timeout_connect(Some(CONNECT_TIME_MAX))
            .timeout_per_read(Some(SILENCE_MAX))
            .timeout_per_write(Some(SILENCE_MAX))
            .build()
            .new_agent();
        let style = settings.style(bucket);
        let bucket = rusty_s3::Bucket::new(settings.endpoint, style, bucket.to_owned(), settings.region)
            .map_err(|error| Error::Invalid(format!("the endpoint and the bucket make no address: {error}")))?;
        Ok(Client {
            agent,
            bucket,
            credentials: settings.credentials,
            attempts: settings.attempts,
            guard: Arc::new(|| Ok(())),
        })
    }

    /// A client that asks `guard` before each attempt, since the retries of one request can take many minutes.
    pub(crate) fn guarded(&self, guard: impl Fn() -> Result<()> + Send + Sync + 'static) -> Client {
        Client { guard: Arc::new(guard), ..self.clone() }
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let reply = self.request(self.bucket.get_object(self.credentials.as_ref(), key), &[])?;
        Ok(self.found(reply)?.map(|reply| reply.body))
    }

    pub(crate) fn size_bytes(&self, key: &str) -> Result<Option<u64>> {
        let reply = self.request(self.bucket.head_object(self.credentials.as_ref(), key), &[])?;
        Ok(self.found(reply)?.and_then(|reply| reply.length_bytes))
    }

    pub(crate) fn put(&self, key: &str, body: &[u8]) -> Result<()> {
        self.success(self.request(self.put_action(key, body)?, body)?).map(drop)
    }

    /// Returns false if the key exists. A store that cannot tell gets a plain put.
    pub(crate) fn put_new(&self, key: &str, body: &[u8]) -> Result<bool> {
        let mut action = self.put_action(key, body)?;
        action.headers_mut().insert("if-none-match", "*");
        let reply = self.request(action, body)?;
        match reply.status {
            412 => Ok(false),
            501 => self.put(key, body).map(|()| true),
            _ => self.success(reply).map(|_| true),
        }
    }

    pub(crate) fn delete(&self, key: &str) -> Result<()> {
        self.found(self.request(self.bucket.delete_object(self.credentials.as_ref(), key), &[])?).map(drop)
    }

    /// Lists every key that starts with `prefix`, however many pages that takes.
    pub(crate) fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let malformed = || Error::Refused("with something other than a whole listing; check the endpoint".into());
        let mut listed = Vec::new();
        let mut action = self.bucket.list_objects_v2(self.credentials.as_ref());
        action.with_prefix(prefix);
        action.with_max_keys(PAGE_KEYS_MAX);
        loop {
            let body = self.success(self.request(action.clone(), &[])?)?.body;
            let page = ListObjectsV2::parse_response(&String::from_utf8_lossy(&body)).map_err(|_| malformed())?;
            for object in page.contents {
                let modified = object.last_modified.and_then(|time| time.parse::<jiff::Timestamp>().ok());
                let modified = modified.and_then(|time| SystemTime::try_from(time).ok()).ok_or_else(malformed)?;
                listed.push(Listed { key: object.key, size_bytes: object.size.unwrap_or(0), modified });
            }
            match page.next_continuation_token {
                Some(token) => action.with_continuation_token(token),
                None => return Ok(listed),
            }
        }
    }

    /// The digest has the store refuse a body that was damaged on the way.
    fn put_action<'a>(&'a self, key: &'a str, body: &[u8]) -> Result<PutObject<'a>> {
        if body.len() as u64 >= OBJECT_BYTES_MAX {
            return Err(Error::Invalid(format!("{key} would be too large to read back; push the tree in parts")));
        }
        let mut action = self.bucket.put_object(self.credentials.as_ref(), key);
        action.headers_mut().insert("content-md5", base64::engine::general_purpose::STANDARD.encode(Md5::digest(body)));
        Ok(action)
    }

    fn found(&self, reply: Reply) -> Result<Option<Reply>> {
        if reply.key_is_missing() { Ok(None) } else { self.success(reply).map(Some) }
    }

    fn success(&self, reply: Reply) -> Result<Reply> {
        if reply.succeeded() { Ok(reply) } else { Err(reply.error(&self.bucket, &self.secrets())) }
    }

    fn secrets(&self) -> Vec<&str> {
        self.credentials.iter().flat_map(|keys| [keys.key(), keys.secret()].into_iter().chain(keys.token())).collect()
    }

    /// Repeats a request until its answer is final. Every request here is safe to repeat.
    fn request<'a>(&self, mut action: impl S3Action<'a>, body: &[u8]) -> Result<Reply> {
        let mut attempts = 0;
        loop {
            (self.guard)()?;
            attempts += 1;
            let (cause, throttled, hopeless) = match self.attempt(&mut action, body) {
                Ok(reply) if reply.is_passing_failure() => {
                    (reply.describe(&self.secrets()), reply.is_throttled(), false)
                }
                Ok(reply) => return Ok(reply),
                Err(ureq::Error::Io(error)) => {
                    let certificate = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
                    (error.to_string(), false, matches!(certificate, Some(rustls::Error::InvalidCertificate(_))))
                }
                // These two quote the address, which holds the key.
                Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => ("the address is malformed".into(), false, true),
                Err(error) => (error.to_string(), false, matches!(error, ureq::Error::BodyExceedsLimit(_))),
            };
            if hopeless || attempts >= self.attempts {
                let endpoint = self.bucket.base_url().origin().ascii_serialization();
                return Err(Error::Unavailable { endpoint, attempts, cause });
            }
            // A random share of the pause keeps parallel requests from coming back together.
            std::thread::sleep(longest_pause(attempts, throttled).mul_f64(fastrand::f64()));
        }
    }

    fn attempt<'a, A: S3Action<'a>>(&self, action: &mut A, body: &[u8]) -> Result<Reply, ureq::Error> {
        let mut request = http::Request::builder().method(A::METHOD.to_str()).uri(action.sign(SIGNATURE_LIFE).as_str());
        for (name, value) in action.headers_mut().iter() {
            request = request.header(name, value);
        }
        let mut response = match A::METHOD {
            Method::Put => self.agent.run(request.body(body)?)?,
            _ => self.agent.run(request.body(())?)?,
        };
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        Ok(Reply {
            status: response.status().as_u16(),
            length_bytes: header("content-length").and_then(|length| length.parse().ok()),
            region: header("x-amz-bucket-region").map(Into::into),
            body: response.body_mut().with_config().limit(OBJECT_BYTES_MAX).read_to_vec()?,
        })
    }
}

fn read_certificates(path: &Path) -> Result<RootCerts> {
    let unusable = |cause: String| Error::Invalid(format!("cannot use the CA bundle {}: {cause}", path.display()));
    let text = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let mut certificates = Vec::new();
    for item in parse_pem(&text) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| unusable(error.to_string()))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() { Err(unusable("it holds no certificate".into())) } else { Ok(certificates.into()) }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use super::*;
    use crate::Choices;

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
        let settings = Settings::resolve(&choices, |_| None, |_| Ok(String::new())).unwrap();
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

    /// A sweep would delete the objects of every manifest that such a listing left out.
    #[test]
    fn no_cut_listing_or_other_page_is_taken_for_a_whole_listing() {
        let listing = |is_cut: bool| {
            let namespace = "http://s3.amazonaws.com/doc/2006-03-01/";
            format!("<ListBucketResult xmlns='{namespace}'><IsTruncated>{is_cut}</IsTruncated></ListBucketResult>")
        };
        assert!(client_of(200, &listing(false)).0.list("").unwrap().is_empty());
        for page in [&listing(true), "<html><body>Sign in</body></html>", "<Error><Code>Busy</Code></Error>", ""] {
            assert!(matches!(client_of(200, page).0.list(""), Err(Error::Refused(_))), "{page}");
        }
    }
}
