//! The way from a command to the server.
//!
//! The command sends an ioctl on any directory of the mount, which tells the server where it is. The
//! answer is a *ticket*: the name of a fresh abstract Unix socket, and a secret to say on it. From there on the two
//! share an ordinary socket, which is fast, closes when either side dies, and tells the server who is asking.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use pandofs_volume::NodeId;
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::ioctl::{Getter, Opcode};
use rustix::net::{Shutdown, sockopt};
use rustix::rand::GetRandomFlags;

use crate::traffic::Counter;
use crate::{Error, Result};

/// Random bytes: the socket's name, then the secret. Anyone can list the names of sockets.
type Ticket = [[u8; 16]; 2];

pub(crate) const TICKET_IOCTL: Opcode = rustix::ioctl::opcode::read::<Ticket>(0xbe, 0x70);

/// How long a ticket is good for.
const PATIENCE: Duration = Duration::from_secs(30);

/// Anyone may ask for a ticket, and each has a thread until it is used. This bounds those threads.
const WAITING_TICKETS_MAX: usize = 1024;

/// A command's connection, as the server's handler receives it. The handler decides what the caller may do.
///
/// When the mount ends, reading from the stream gives end-of-file; writing still works.
#[non_exhaustive]
pub struct Session {
    /// The socket whose other end [`connect`] returned.
    pub stream: Arc<UnixStream>,
    /// The caller's user.
    pub uid: u32,
    /// The caller's group.
    pub gid: u32,
    /// The directory that the caller named. It stays valid only while something holds it open.
    pub directory: NodeId,
}

/// Connects to the server of the mount that `directory` lies in. The connection does not keep the mount busy.
pub fn connect(directory: &Path) -> Result<UnixStream> {
    let handle = rustix::fs::open(directory, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .map_err(|errno| Error::at(directory, errno))?;
    // SAFETY: the opcode holds the size of a ticket, which is as much as the kernel lets a FUSE server write, and any
    // bytes make a valid ticket. No other file system knows the opcode.
    let ticket = unsafe { rustix::ioctl::ioctl(&handle, Getter::<TICKET_IOCTL, Ticket>::new()) };
    let [name, secret] = ticket.map_err(|errno| match errno {
        Errno::NOTTY | Errno::NOSYS | Errno::INVAL | Errno::OPNOTSUPP => Error::NotMounted(directory.into()),
        Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM => Error::Exhausted(directory.into(), errno.into()),
        _ => Error::at(directory, errno),
    })?;
    let mut stream = UnixStream::connect_addr(&address(name)?).map_err(|error| match error.kind() {
        io::ErrorKind::ConnectionRefused if rustix::fs::fstatfs(&handle).is_err() => {
            Error::ServerGone(directory.into())
        }
        io::ErrorKind::ConnectionRefused => Error::Unreachable(directory.into()),
        _ => error.into(),
    })?;
    stream.write_all(&secret)?;
    Ok(stream)
}

fn address(name: [u8; 16]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("pandofs/{:032x}", u128::from_le_bytes(name)))
}

/// The server's side.
pub(crate) struct Control {
    waiting_tickets: Counter,
    handler: Box<dyn Fn(Session) + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    closed: bool,
    threads: Vec<JoinHandle<()>>,
    /// The sockets that those threads may be blocked on.
    sockets: Vec<Weak<dyn AsFd + Send + Sync>>,
}

impl Control {
    pub(crate) fn new(handler: impl Fn(Session) + Send + Sync + 'static) -> Self {
        Self { waiting_tickets: Counter::default(), handler: Box::new(handler), state: Mutex::default() }
    }

    /// Answers the ioctl, and starts the thread that waits for the command.
    pub(crate) fn issue_ticket(self: &Arc<Self>, directory: NodeId) -> io::Result<Ticket> {
        if self.waiting_tickets.count() >= WAITING_TICKETS_MAX {
            return Err(Errno::AGAIN.into());
        }
        let mut ticket = Ticket::default();
        rustix::rand::getrandom(ticket.as_flattened_mut(), GetRandomFlags::empty())?;
        let listener = self.track(UnixListener::bind_addr(&address(ticket[0])?)?)?;
        // Only this answer can tell the command that the server has no descriptor left for its connection.
        let spare = listener.try_clone()?;
        let control = self.clone();
        let wait_and_handle = move || -> io::Result<()> {
            let waiting = control.waiting_tickets.enter();
            drop(spare);
            let stream = control.track(admit(&listener, ticket[1])?)?;
            drop((listener, waiting));
            let caller = sockopt::socket_peercred(&*stream)?;
            (control.handler)(Session { stream, uid: caller.uid.as_raw(), gid: caller.gid.as_raw(), directory });
            Ok(())
        };

        let mut state = self.state.lock();
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(thread::Builder::new().name("command".into()).spawn(|| {
            if let Err(error) = wait_and_handle() {
                tracing::debug!("a command did not connect: {error}");
            }
        })?);
        Ok(ticket)
    }

    /// Lets [`Control::close`] wake whoever reads from a socket, for as long as the result is kept.
    fn track<S: AsFd + Send + Sync + 'static>(&self, socket: S) -> io::Result<Arc<S>> {
        let (mut state, socket) = (self.state.lock(), Arc::new(socket));
        if state.closed {
            return Err(Errno::NOTCONN.into());
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::<S>::downgrade(&socket));
        Ok(socket)
    }

    /// Refuses new commands, ends the input of those running, and waits for their handlers.
    pub(crate) fn close(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State { closed: true, ..State::default() });
        for socket in state.sockets.iter().filter_map(Weak::upgrade) {
            let _ = rustix::net::shutdown(socket.as_fd(), Shutdown::Read);
        }
        for thread in state.threads {
            // A handler's panic has been reported already, and ends only its own command.
            let _ = thread.join();
        }
    }
}

/// Waits for the ticket's holder, and turns away anyone else.
fn admit(listener: &UnixListener, secret: [u8; 16]) -> io::Result<UnixStream> {
    let start = Instant::now();
    sockopt::set_socket_timeout(listener, sockopt::Timeout::Recv, Some(PATIENCE))?;
    while start.elapsed() < PATIENCE {
        let (mut stream, _) = listener.accept()?;
        let mut said = [0; 16];
        stream.set_read_timeout(Some(PATIENCE))?;
        if stream.read_exact(&mut said).is_ok() && said == secret {
            stream.set_read_timeout(None)?;
            return Ok(stream);
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holder_of_the_secret_is_admitted() {
        let address = address(fastrand::u128(..).to_le_bytes()).unwrap();
        let listener = UnixListener::bind_addr(&address).unwrap();
        for (secret, greeting) in [([1; 16], b"wrong"), ([2; 16], b"right")] {
            UnixStream::connect_addr(&address).unwrap().write_all(&[&secret[..], greeting].concat()).unwrap();
        }
        let admitted = admit(&listener, [2; 16]).unwrap();
        assert_eq!(io::read_to_string(admitted).unwrap(), "right");
    }
}
