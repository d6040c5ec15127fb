//! An HTTP proxy on loopback that counts what passes and injects faults.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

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
    rule: Arc<Mutex<Rule>>,
    traffic: Arc<Mutex<Traffic>>,
}

impl Proxy {
    pub(super) fn to(store_port: u16) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy = Proxy { port, rule: Arc::new(Mutex::new(Arc::new(|_| Fate::Pass))), traffic: Arc::default() };
        let shared = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = shared.clone();
                thread::spawn(move || proxy.serve(&client, store_port));
            }
        });
        proxy
    }

    pub(super) fn decide(&self, rule: impl Fn(&str) -> Fate + Send + Sync + 'static) {
        *self.rule.lock().unwrap() = Arc::new(rule);
    }

    pub(super) fn traffic_of<T>(&self, work: impl FnOnce() -> T) -> Traffic {
        *self.traffic.lock().unwrap() = Traffic::default();
        work();
        *self.traffic.lock().unwrap()
    }

    /// Serves one request. The store is asked to close the connection, which marks the end of its answer.
    fn serve(&self, mut client: &TcpStream, store_port: u16) -> io::Result<()> {
        let mut reader = BufReader::new(client);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let rule = Arc::clone(&self.rule.lock().unwrap());
        let fate = rule(head.first().ok_or(io::ErrorKind::UnexpectedEof)?);
        match (fate, body.last_mut()) {
            (Fate::Refuse(status, code), _) => {
                let error = format!("<Error><Code>{code}</Code></Error>");
                let headers = format!("Connection: close\r\nContent-Length: {}", error.len());
                return write!(client, "HTTP/1.1 {status} No\r\n{headers}\r\n\r\n{error}");
            }
            (Fate::GarbleRequest, Some(byte)) => *byte ^= 1,
            _ => {}
        }

        let mut store = TcpStream::connect(("127.0.0.1", store_port))?;
        store.write_all(&[head.join("\r\n").as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat())?;
        let mut answer = Vec::new();
        store.read_to_end(&mut answer)?;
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
