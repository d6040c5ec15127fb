//! The two directions of the data socket.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use rustix::net::SendFlags;
use serde::Serialize;

use super::wire;

/// Whether the writer of a data socket got to the end. Set by whoever reads the control socket.
pub(super) type Completeness = Arc<OnceLock<bool>>;

/// The reading side of a data socket. It reports the end only if the writer meant it.
pub(crate) struct Incoming {
    socket: Arc<UnixStream>,
    is_complete: Completeness,
    pub(super) has_failed: bool,
}

impl Incoming {
    pub(super) fn new(socket: Arc<UnixStream>, is_complete: Completeness) -> Self {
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
    pub(super) has_failed: bool,
}

impl Outgoing {
    pub(super) fn new(socket: Arc<UnixStream>) -> Self {
        Self { socket, has_failed: false }
    }

    /// Writes a value on a line, and passes a descriptor with it.
    pub(crate) fn hand_over(&self, value: &impl Serialize, descriptor: Option<OwnedFd>) -> io::Result<()> {
        let line = serde_json::to_string(value)? + "\n";
        wire::send_with(&self.socket, line.as_bytes(), descriptor.as_ref().map(AsFd::as_fd))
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
