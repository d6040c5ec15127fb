//! The lines of the control socket.

use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::progress::Progress;

/// The first byte of a call, which changes if this protocol does.
const VERSION: u8 = 1;
pub(super) const END_OF_INPUT: &[u8] = b"\n";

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
    control: &UnixStream,
    data: UnixStream,
    name: &str,
    arguments: &impl Serialize,
) -> io::Result<()> {
    let mut request = vec![VERSION];
    writeln!(request, "{name}\n{}", serde_json::to_string(arguments)?)?;
    send_with(control, &request, Some(data.as_fd()))
}

/// Sends some bytes, and a descriptor with the first of them.
pub(crate) fn send_with(mut socket: &UnixStream, bytes: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    let sent_bytes = rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut ancillary, SendFlags::NOSIGNAL)?;
    socket.write_all(&bytes[sent_bytes..])
}

/// Receives one byte, which is zero at the end, and the descriptor that was sent with it.
pub(crate) fn receive_with(socket: &UnixStream) -> io::Result<(u8, Option<OwnedFd>)> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received =
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(rustix::io::Errno::MFILE.into());
    }
    let descriptor = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((byte[0], descriptor))
}

pub(crate) struct Request {
    pub(crate) name: String,
    pub(crate) arguments: String,
    pub(super) data: UnixStream,
    /// What follows the request on the control socket.
    pub(super) control: io::BufReader<Shared>,
}

/// A socket with several users. Unlike a duplicate, it takes no descriptor, of which a server may have none left.
pub(super) struct Shared(pub(super) Arc<UnixStream>);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

pub(crate) fn receive_request(control: Arc<UnixStream>) -> io::Result<Request> {
    let (version, data) = receive_with(&control)?;
    let data = data.filter(|_| version == VERSION).ok_or(io::ErrorKind::InvalidData)?.into();
    let mut control = io::BufReader::new(Shared(control));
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
            Failure::new("the server did not answer").advice("see the system log, and mount it again if it has stopped")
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
    Failure::new("the mount is served by another release of pandofs").advice("run `pandofs restart` on it")
}

fn read_line(control: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    control.read_line(&mut line)?;
    if line.pop() == Some('\n') { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
