//! An HTTP proxy on loopback that counts what passes and injects faults.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// What happens to one request.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    Pass,
    /// The proxy answers with this status and S3 error code.
    Refuse(u16, &'static str),
    /// The store acts on it, and the connection then closes.
    LoseAnswer,
    CutAnswer,
    /// One bit changes in the body.
    GarbleRequest,
    GarbleAnswer,
}

/// The requests that reached the store, with their bodies and their answers.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Traffic {
    pub(super) requests: usize,
    pub(super) up_bytes: usize,
    pub(super) down_bytes: usize,
}

/// Is given a request's first line, and may take its time.
type Rule = Arc<dyn Fn(&str) -> Fate + Send + Sync>;

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) port: u16,
    store_port: u16,
    rule: Arc<Mutex<Rule>>,
    traffic: Arc<Mutex<Traffic>>,
}

impl Proxy {
    pub(super) fn to(store_port: u16) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy =
            Proxy { port, store_port, rule: Arc::new(Mutex::new(Arc::new(|_| Fate::Pass))), traffic: Arc::default() };
        let shared = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = shared.clone();
                thread::spawn(move || proxy.serve(client));
            }
        });
        proxy
    }

    /// Serves through TLS too, and returns the port for that.
    pub(super) fn secured(&self, certificate: &Path, key: &Path) -> u16 {
        let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
        #[allow(deprecated, reason = "it is the provider that pandofs is built with")]
        let settings = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let settings = settings.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let settings = Arc::new(settings.with_single_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap()).unwrap());
        let (listener, proxy) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (proxy, session) = (proxy.clone(), ServerConnection::new(Arc::clone(&settings)).unwrap());
                thread::spawn(move || proxy.serve(StreamOwned::new(session, client)));
            }
        });
        port
    }

    pub(super) fn decide(&self, rule: impl Fn(&str) -> Fate + Send + Sync + 'static) {
        *self.rule.lock().unwrap() = Arc::new(rule);
    }

    pub(super) fn traffic_of<T>(&self, work: impl FnOnce() -> T) -> Traffic {
        *self.traffic.lock().unwrap() = Traffic::default();
        work();
        *self.traffic.lock().unwrap()
    }

    /// Serves one request on each connection.
    fn serve(&self, mut client: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(&mut client);
        let head = read_head(&mut reader)?;
        let mut body = read_body(&mut reader, &head)?;
        let rule = Arc::clone(&self.rule.lock().unwrap());
        let fate = rule(head.lines().next().unwrap_or_default());
        match (fate, body.last_mut()) {
            (Fate::Refuse(status, code), _) => {
                let error = format!("<Error><Code>{code}</Code></Error>");
                let headers = format!("Connection: close\r\nContent-Length: {}", error.len());
                return write!(client, "HTTP/1.1 {status} No\r\n{headers}\r\n\r\n{error}");
            }
            (Fate::GarbleRequest, Some(byte)) => *byte ^= 1,
            _ => {}
        }

        let mut store = TcpStream::connect(("127.0.0.1", self.store_port))?;
        store.write_all(&[head.trim_end().as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat())?;
        let mut store = BufReader::new(store);
        let answer_head = read_head(&mut store)?;
        let answer_body = if head.starts_with("HEAD") { Vec::new() } else { read_body(&mut store, &answer_head)? };
        let mut answer = [answer_head.into_bytes(), answer_body].concat();
        // A busy store fails now and then by itself, and the retry is no waste of the command's.
        if !answer.starts_with(b"HTTP/1.1 5") {
            let mut traffic = self.traffic.lock().unwrap();
            traffic.requests += 1;
            traffic.up_bytes += body.len();
            traffic.down_bytes += answer.len();
        }
        match (fate, answer.last_mut()) {
            (Fate::LoseAnswer, _) => answer.clear(),
            (Fate::CutAnswer, _) => answer.truncate(answer.len() / 2),
            (Fate::GarbleAnswer, Some(byte)) => *byte ^= 1,
            _ => {}
        }
        client.write_all(&answer)
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// Goes by the headers, since a busy store can be slow to close a connection.
fn read_body(reader: &mut impl BufRead, head: &str) -> io::Result<Vec<u8>> {
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    // Only XML comes in chunks, and it never holds the last chunk's bytes.
    while head.contains("transfer-encoding: chunked") && !body.ends_with(b"\r\n0\r\n\r\n") {
        if reader.read_until(b'\n', &mut body)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(body)
}
