//! The way from a command to the server.
//!
//! The command sends an ioctl on any directory of the mount, which tells the server who is asking and where. The
//! answer is a *ticket*: the name of a fresh abstract Unix socket, and a secret to say on it. From there on the two
//! share an ordinary socket, which is fast and closes when either side dies.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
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

use crate::protocol::Request;
use crate::{Error, Result, Server};

/// Random bytes: the socket's name, then the secret. Anyone can list the names of sockets.
type Ticket = [[u8; 16]; 2];

pub(crate) const TICKET_IOCTL: Opcode = rustix::ioctl::opcode::read::<Ticket>(0xbe, 0x70);

/// How long a ticket is good for.
const PATIENCE: Duration = Duration::from_secs(30);

/// A command's connection, as the server's handler receives it. The caller is root or the mount's owner.
///
/// When the mount ends, reading from the stream gives end-of-file; writing still works.
#[non_exhaustive]
pub struct Session {
    /// The socket whose other end [`connect`] returned.
    pub stream: UnixStream,
    /// The caller's user.
    pub uid: u32,
    /// The caller's group.
    pub gid: u32,
    /// The directory that the caller named. It stays valid only while something holds it open.
    pub directory: NodeId,
    /// The mount.
    pub server: Server,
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
        Errno::PERM => Error::NotPermitted(directory.into()),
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
    owner_uid: u32,
    handler: Box<dyn Fn(Session) + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    closed: bool,
    threads: Vec<JoinHandle<()>>,
    /// The sockets that those threads may be blocked on.
    sockets: Vec<Weak<OwnedFd>>,
}

impl Control {
    pub(crate) fn new(handler: impl Fn(Session) + Send + Sync + 'static) -> Self {
        Self { owner_uid: rustix::process::geteuid().as_raw(), handler: Box::new(handler), state: Mutex::default() }
    }

    /// Answers the ioctl, and starts the thread that waits for the command.
    ///
    /// Commands act on whole trees without checking each file, so they are for those who could read the image anyway.
    pub(crate) fn issue_ticket(&self, server: &Server, request: Request) -> io::Result<Ticket> {
        let Request { uid, gid, node: directory, .. } = request;
        if uid != 0 && uid != self.owner_uid {
            return Err(Errno::PERM.into());
        }
        let mut ticket = Ticket::default();
        rustix::rand::getrandom(ticket.as_flattened_mut(), GetRandomFlags::empty())?;
        let listener = UnixListener::bind_addr(&address(ticket[0])?)?;
        let listening = self.track(listener.try_clone()?.into())?;
        let server = server.clone();
        let wait_and_handle = move || -> io::Result<()> {
            let stream = admit(listener, uid, ticket[1])?;
            drop(listening);
            let control = &server.0.control;
            let _connected = control.track(stream.try_clone()?.into())?;
            server.0.renames.forget_unless_needed();
            let _running = crate::requests::Counted::new(&server.0.renames.running_commands);
            (control.handler)(Session { stream, uid, gid, directory, server: server.clone() });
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
    fn track(&self, socket: OwnedFd) -> io::Result<Arc<OwnedFd>> {
        let (mut state, socket) = (self.state.lock(), Arc::new(socket));
        if state.closed {
            return Err(Errno::NOTCONN.into());
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::downgrade(&socket));
        Ok(socket)
    }

    /// Refuses new commands, ends the input of those running, and waits for their handlers.
    pub(crate) fn close(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State { closed: true, ..State::default() });
        for socket in state.sockets.iter().filter_map(Weak::upgrade) {
            let _ = rustix::net::shutdown(&*socket, Shutdown::Read);
        }
        for thread in state.threads {
            // A handler's panic has been reported already, and ends only its own command.
            let _ = thread.join();
        }
    }
}

/// Waits for the ticket's holder, and turns away anyone else.
fn admit(listener: UnixListener, uid: u32, secret: [u8; 16]) -> io::Result<UnixStream> {
    let start = Instant::now();
    sockopt::set_socket_timeout(&listener, sockopt::Timeout::Recv, Some(PATIENCE))?;
    while start.elapsed() < PATIENCE {
        let (mut stream, _) = listener.accept()?;
        let mut said = [0; 16];
        stream.set_read_timeout(Some(PATIENCE))?;
        let is_caller = sockopt::socket_peercred(&stream)?.uid.as_raw() == uid;
        if is_caller && stream.read_exact(&mut said).is_ok() && said == secret {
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
        let admitted = admit(listener, rustix::process::geteuid().as_raw(), [2; 16]).unwrap();
        assert_eq!(io::read_to_string(admitted).unwrap(), "right");
    }
}
