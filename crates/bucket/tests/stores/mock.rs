//! An HTTP server on loopback that answers as a test says, and keeps the requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// The status, any further header lines, and the body.
pub(crate) type Answer = (u16, String, Vec<u8>);

#[derive(Clone)]
pub(crate) struct Request {
    /// The request line and the headers, after those of a `CONNECT` if there was one.
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    /// From the query or from a form.
    pub(crate) fn parameter(&self, name: &str) -> String {
        let query = self.path().split_once('?').map_or(&self.body[..], |(_, query)| query.as_bytes());
        url::form_urlencoded::parse(query).find(|(key, _)| key == name).unwrap_or_default().1.into()
    }

    pub(crate) fn key(&self) -> String {
        self.parameter("X-Amz-Credential").split('/').next().unwrap().into()
    }
}

pub(crate) struct Mock {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    pub(crate) fn new(answer: impl FnMut(&Request) -> Answer + Send + 'static) -> Mock {
        Mock::start(None, false, answer)
    }

    /// A proxy forwards nothing. It answers inside the tunnel itself.
    pub(crate) fn start(
        tls: Option<Arc<rustls::ServerConfig>>,
        is_proxy: bool,
        mut answer: impl FnMut(&Request) -> Answer + Send + 'static,
    ) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() && !is_proxy { "https" } else { "http" };
        let mock = Mock { url: format!("{scheme}://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&mock.requests);
        std::thread::spawn(move || {
            let mut note = |request: Request| {
                requests.lock().unwrap().push(request.clone());
                answer(&request)
            };
            for mut socket in listener.incoming().flatten() {
                let mut tunnel = String::new();
                if is_proxy {
                    tunnel = read_request(&mut socket).unwrap().head;
                    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                }
                let note = |request: Request| note(Request { head: tunnel + &request.head, ..request });
                // A client that distrusts the certificate hangs up.
                let _ = match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(connection) => serve(rustls::StreamOwned::new(connection, socket), note),
                    None => serve(socket, note),
                };
            }
        });
        mock
    }

    /// The requests since the last call.
    pub(crate) fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn serve(mut stream: impl Read + Write, answer: impl FnOnce(Request) -> Answer) -> io::Result<()> {
    let (status, headers, body) = answer(read_request(&mut stream)?);
    let length_bytes = body.len();
    let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length_bytes}\r\n{headers}\r\n");
    stream.write_all(&[head.into_bytes(), body].concat())
}

fn read_request(stream: impl Read) -> io::Result<Request> {
    let (mut reader, mut request) = (BufReader::new(stream), Request { head: String::new(), body: Vec::new() });
    while !request.head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut request.head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length_bytes = request.head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length_bytes.unwrap_or(0)).read_to_end(&mut request.body)?;
    Ok(request)
}

pub(crate) fn ok(body: &str) -> Answer {
    (200, String::new(), body.into())
}

/// An empty listing, in the namespace of Google's store.
pub(crate) fn listing() -> Answer {
    ok(
        "<ListBucketResult xmlns='http://doc.s3.amazonaws.com/2006-03-01'><IsTruncated>false</IsTruncated></ListBucketResult>",
    )
}

pub(crate) fn error(status: u16, code: &str, message: &str) -> Answer {
    (status, String::new(), format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>").into())
}

/// Serves a container's endpoint, the metadata service and `credential_process` alike.
pub(crate) fn json_credentials(key: &str, expiry_year: &str) -> String {
    format!(
        r#"{{"Version": 1, "AccessKeyId": "{key}", "SecretAccessKey": "secret", "Token": "token-of-{key}",
        "Expiration": "{expiry_year}-01-01T00:00:00Z"}}"#
    )
}

/// Grants every role, with the role's ARN as the access key.
pub(crate) fn grant_role(request: &Request, expiry_year: &str) -> Answer {
    let (action, role) = (request.parameter("Action"), request.parameter("RoleArn"));
    ok(&format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>{role}</AccessKeyId>\
         <SecretAccessKey>secret</SecretAccessKey><SessionToken>token-of-{role}</SessionToken>\
         <Expiration>{expiry_year}-01-01T00:00:00Z</Expiration></Credentials></{action}Result></{action}Response>"
    ))
}
