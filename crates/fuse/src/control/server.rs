//! The server's side: admitting commands, each on a thread of its own, and putting them off during a handover.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::io::Errno;
use rustix::net::{Shutdown, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};
use rustix::rand::GetRandomFlags;

use super::{HELD, Ticket, address};

/// How long a ticket is good for.
const PATIENCE: Duration = Duration::from_secs(30);

/// Anyone may ask for a ticket, and each has a thread until it is used. This bounds those threads.
const WAITING_TICKETS_MAX: usize = 1024;

/// A command that is going to use its ticket has nearly always done so by then.
const TICKET_GRACE: Duration = Duration::from_millis(50);

/// A command's connection, as the server's handler receives it. The handler decides what the caller may do.
///
/// When the mount ends, reading from the stream gives end-of-file; writing still works.
#[non_exhaustive]
pub struct Session {
    /// The socket whose other end [`connect`](crate::connect) returned.
    pub stream: Arc<UnixStream>,
    /// The caller's process, or 0 if the server cannot see it.
    pub process: u32,
    /// The caller's user.
    pub uid: u32,
    /// The caller's group.
    pub gid: u32,
}

pub(crate) struct Control {
    handler: Box<dyn Fn(Session) + Send + Sync>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_closed: bool,
    is_held: bool,
    threads: Vec<JoinHandle<()>>,
    /// How many of those threads wait for their commands, and how many serve one.
    waiting: usize,
    running: usize,
    /// The sockets that they may be blocked on.
    sockets: Vec<Weak<dyn AsFd + Send + Sync>>,
}

impl State {
    fn wake_readers(&self) {
        for socket in self.sockets.iter().filter_map(Weak::upgrade) {
            let _ = rustix::net::shutdown(socket.as_fd(), Shutdown::Read);
        }
    }
}

/// Counts as a running command for as long as it lives.
struct Running<'a>(&'a Control);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.state.lock().running -= 1;
        self.0.changed.notify_all();
    }
}

impl Control {
    pub(crate) fn new(handler: impl Fn(Session) + Send + Sync + 'static) -> Self {
        Self { handler: Box::new(handler), state: Mutex::default(), changed: Condvar::new() }
    }

    /// Answers the ioctl, and starts the thread that waits for the command.
    pub(crate) fn issue_ticket(self: &Arc<Self>) -> io::Result<Ticket> {
        if self.state.lock().waiting >= WAITING_TICKETS_MAX {
            return Err(Errno::AGAIN.into());
        }
        let mut ticket = Ticket::default();
        rustix::rand::getrandom(ticket.as_flattened_mut(), GetRandomFlags::empty())?;
        let listener = self.track(UnixListener::bind_addr(&address(ticket[0])?)?)?;
        // Only this answer can tell the command that the server has no descriptor left for its connection.
        let spare = listener.try_clone()?;
        self.handle(move || {
            drop(spare);
            admit(&listener, ticket[1])
        })?;
        Ok(ticket)
    }

    /// Takes the socket that a process offers. The kernel lets a server do that if it could debug the process.
    pub(crate) fn take_offer(self: &Arc<Self>, process: u32, descriptor: u32) -> io::Result<()> {
        if self.state.lock().is_held {
            return Err(HELD.into());
        }
        let source =
            rustix::process::pidfd_open(Pid::from_raw(process as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        let stream =
            UnixStream::from(rustix::process::pidfd_getfd(source, descriptor as RawFd, PidfdGetfdFlags::empty())?);
        // A socket that leads to some other process would lend the caller that one's credentials.
        if peer_of(&stream)?.pid as u32 != process {
            return Err(Errno::PERM.into());
        }
        self.handle(|| Ok(stream))
    }

    fn handle(self: &Arc<Self>, connect: impl FnOnce() -> io::Result<UnixStream> + Send + 'static) -> io::Result<()> {
        let control = self.clone();
        let wait_and_handle = move || -> io::Result<()> {
            let (stream, _running) = (connect(), control.stop_waiting());
            let stream = control.track(stream?)?;
            let libc::ucred { pid, uid, gid } = peer_of(&stream)?;
            (control.handler)(Session { stream, process: pid as u32, uid, gid });
            Ok(())
        };
        let mut state = self.state.lock();
        if state.is_held {
            return Err(HELD.into());
        }
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(thread::Builder::new().name("command".into()).spawn(|| {
            if let Err(error) = wait_and_handle() {
                tracing::debug!("a command did not connect: {error}");
            }
        })?);
        state.waiting += 1;
        Ok(())
    }

    fn stop_waiting(&self) -> Running<'_> {
        let mut state = self.state.lock();
        (state.waiting, state.running) = (state.waiting - 1, state.running + 1);
        self.changed.notify_all();
        Running(self)
    }

    /// Waits for a moment at which no command runs, and from then on puts new ones off. Returns whether one came.
    ///
    /// It puts none off while one is running, since that may be waiting for it, as `send` does for `receive`.
    pub(crate) fn hold(&self, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        while !self.changed.wait_while_until(&mut state, |state| state.running > 0, deadline).timed_out() {
            state.is_held = true;
            let is_undecided = |state: &mut State| state.waiting > 0 && state.running == 0;
            self.changed.wait_while_for(&mut state, is_undecided, TICKET_GRACE);
            if is_undecided(&mut state) {
                // The ticket of a command in another network namespace is never used.
                state.wake_readers();
                self.changed.wait_while_until(&mut state, is_undecided, deadline);
            }
            if state.waiting + state.running == 0 {
                return true;
            }
            state.is_held = false;
            if Instant::now() >= deadline {
                break;
            }
        }
        false
    }

    /// Lets [`Control::close`] wake whoever reads from a socket, for as long as the result is kept.
    fn track<S: AsFd + Send + Sync + 'static>(&self, socket: S) -> io::Result<Arc<S>> {
        let (mut state, socket) = (self.state.lock(), Arc::new(socket));
        if state.is_closed {
            return Err(Errno::NOTCONN.into());
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::<S>::downgrade(&socket));
        Ok(socket)
    }

    /// Refuses new commands, ends the input of those running, and waits for their handlers.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.wake_readers();
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        for thread in threads {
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

/// The process, user and group at the other end. The process is 0 if it lies outside this one's namespace.
fn peer_of(stream: &UnixStream) -> io::Result<libc::ucred> {
    let (mut peer, mut length) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the option fills this structure, whose length is given.
    let status = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &raw mut length,
        )
    };
    if status == 0 { Ok(peer) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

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
