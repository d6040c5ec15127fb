//! What passes between a command and the place where its operation runs.
//!
//! A call has two sockets. The *control* socket carries lines: from the command the operation's name, its arguments
//! as JSON and [`END_OF_INPUT`]; back come [`Reply`]s. The *data* socket, which is handed over with the first byte,
//! carries the operation's input and output with no framing. A socket also ends when its writer is killed, so the end
//! of data counts only once the control socket has confirmed it.

use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::progress::Progress;

/// The first byte of a call, which changes if this protocol does.
const VERSION: u8 = 1;
pub(crate) const END_OF_INPUT: &[u8] = b"\n";

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply<T> {
    Progress { done: u64, total: u64 },
    Done(T),
    Failed(Failure),
}

impl<T> From<Result<T>> for Reply<T> {
    fn from(outcome: Result<T>) -> Self {
        outcome.map_or_else(Reply::Failed, Reply::Done)
    }
}

/// Starts a call, and gives the other side its end of the data socket.
pub(crate) fn send_request(
    mut control: &UnixStream,
    data: UnixStream,
    name: &str,
    arguments: &impl Serialize,
) -> io::Result<()> {
    let mut request = vec![VERSION];
    writeln!(request, "{name}\n{}", serde_json::to_string(arguments)?)?;
    let descriptors = [data.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    let sent_bytes = rustix::net::sendmsg(control, &[IoSlice::new(&request)], &mut ancillary, SendFlags::NOSIGNAL)?;
    control.write_all(&request[sent_bytes..])
}

pub(crate) struct Request {
    pub(crate) name: String,
    pub(crate) arguments: String,
    pub(crate) data: UnixStream,
    /// What follows the request on the control socket.
    pub(crate) control: io::BufReader<UnixStream>,
}

pub(crate) fn receive_request(control: UnixStream) -> io::Result<Request> {
    let mut version = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&control, &mut [IoSliceMut::new(&mut version)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
    let data = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let data = data.filter(|_| version == [VERSION]).ok_or(io::ErrorKind::InvalidData)?.into();
    let mut control = io::BufReader::new(control);
    Ok(Request { name: read_line(&mut control)?, arguments: read_line(&mut control)?, data, control })
}

pub(crate) fn send_reply<T: Serialize>(mut control: &UnixStream, reply: &Reply<T>) -> io::Result<()> {
    let mut line = serde_json::to_vec(reply)?;
    line.push(b'\n');
    control.write_all(&line)
}

/// Waits for the outcome of a call, passing on the progress that comes before it.
pub(crate) fn receive_outcome<T: DeserializeOwned>(control: &mut impl BufRead, progress: &Progress) -> Result<T> {
    loop {
        let line = read_line(control).map_err(|_| {
            Failure::new("the server stopped before it answered").advice("see the system log, and mount it again")
        })?;
        match serde_json::from_str(&line).map_err(|_| other_release())? {
            Reply::Progress { done, total } => {
                progress.set(done);
                progress.set_total(total);
            }
            Reply::Done(report) => return Ok(report),
            Reply::Failed(failure) => return Err(failure),
        }
    }
}

/// A mount outlives an upgrade of the program, so the two ends can disagree.
pub(crate) fn other_release() -> Failure {
    Failure::new("the mount is served by another release of pandofs").advice("unmount it and mount it again")
}

fn read_line(control: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    control.read_line(&mut line)?;
    if line.pop() == Some('\n') { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Whether the writer of a data socket got to the end. Set by whoever reads the control socket.
pub(crate) type Completeness = Arc<OnceLock<bool>>;

/// The reading side of a data socket. It reports the end only if the writer meant it.
pub(crate) struct Incoming {
    socket: Arc<UnixStream>,
    is_complete: Completeness,
    pub(crate) has_failed: bool,
}

impl Incoming {
    pub(crate) fn new(socket: Arc<UnixStream>, is_complete: Completeness) -> Self {
        Self { socket, is_complete, has_failed: false }
    }
}

/// For `splice`. That cannot tell an end from a cut, so the caller must follow it with a `read`.
impl AsFd for Incoming {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (&*self.socket).read(buffer) {
            Ok(0) if !buffer.is_empty() => {}
            // This is how a socket ends whose other side left some of its own input unread.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
            outcome => return outcome,
        }
        self.has_failed = !*self.is_complete.wait();
        if self.has_failed { Err(cut_short()) } else { Ok(0) }
    }
}

/// The writing side of a data socket.
pub(crate) struct Outgoing {
    pub(crate) socket: Arc<UnixStream>,
    pub(crate) has_failed: bool,
}

impl Outgoing {
    pub(crate) fn new(socket: Arc<UnixStream>) -> Self {
        Self { socket, has_failed: false }
    }
}

impl Write for Outgoing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = rustix::io::retry_on_intr(|| rustix::net::send(&self.socket, bytes, SendFlags::NOSIGNAL));
        self.has_failed |= outcome.is_err();
        outcome.map_err(|_| cut_short())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn cut_short() -> io::Error {
    io::Error::other("the command or its mount ended before the work was done")
}
