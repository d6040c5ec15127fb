//! The half of a command that calls an operation and feeds it.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, Scope};

use pandofs_volume::Volume;
use rustix::net::sockopt;
use serde::de::DeserializeOwned;

use super::context::Site;
use super::data::{Completeness, Incoming, Outgoing};
use super::operation::{self, Operation};
use super::wire;
use crate::failure::{About, Failure, Result};
use crate::place;
use crate::progress::Progress;

/// Enough for one side to run well ahead of the other.
const SOCKET_BUFFER_BYTES: usize = 2 << 20;

/// The way to one volume. It takes any number of calls, from any thread.
pub(crate) struct Connection {
    route: Route,
    /// Named in failures that name nothing else.
    subject: String,
}

pub(crate) enum Route {
    /// Through the server of the mount that holds this directory.
    Mount(PathBuf),
    Image(Volume),
}

/// What a command writes an operation's input to.
pub(crate) struct Feed {
    data: Outgoing,
    /// Absent once the end is confirmed.
    control: Option<Arc<UnixStream>>,
}

/// A call whose operation hands values over, and then keeps the data socket.
pub(crate) struct OpenCall {
    control: BufReader<UnixStream>,
    data: UnixStream,
}

impl OpenCall {
    /// Takes the next value that the operation has [handed over](Outgoing::hand_over), and the descriptor that came with it.
    pub(crate) fn take<T: DeserializeOwned>(&mut self) -> Result<(T, Option<OwnedFd>)> {
        let (mut line, mut descriptor) = (Vec::new(), None);
        // Reading further would lose the descriptor of the next line.
        while line.last() != Some(&b'\n') {
            let Ok((byte @ 1.., attached)) = wire::receive_with(&self.data) else {
                wire::receive_outcome::<()>(&mut self.control, &Progress::default())?;
                return Err(wire::other_release());
            };
            line.push(byte);
            descriptor = descriptor.or(attached);
        }
        Ok((serde_json::from_slice(&line).map_err(|_| wire::other_release())?, descriptor))
    }

    /// Waits for the operation's outcome, and returns the data socket.
    pub(crate) fn into_line(mut self) -> Result<UnixStream> {
        wire::receive_outcome(&mut self.control, &Progress::default()).map(|()| self.data)
    }
}

impl Connection {
    pub(crate) fn new(route: Route, subject: String) -> Self {
        Self { route, subject }
    }

    /// Runs an operation that has no input or output.
    pub(crate) fn call<O: Operation>(&self, operation: &O) -> Result<O::Report> {
        self.watch(operation, &Progress::default())
    }

    /// The same, for one that takes long.
    pub(crate) fn watch<O: Operation>(&self, operation: &O, progress: &Progress) -> Result<O::Report> {
        thread::scope(|scope| {
            let control = self.open(scope)?;
            let (_data, theirs) = UnixStream::pair()?;
            wire::send_request(&control, theirs, O::NAME, operation)?;
            wire::receive_outcome(&mut BufReader::new(control), progress)
        })
        .about(&self.subject)
    }

    /// Runs an operation while `exchange` writes its input and reads its output.
    ///
    /// The output ends only if the operation succeeded. If either side fails, the other's reads and writes fail too.
    /// The error is that of the side that failed first.
    pub(crate) fn stream<O: Operation, T>(
        &self,
        operation: &O,
        progress: &Progress,
        exchange: impl FnOnce(&mut Feed, &mut Incoming) -> Result<T>,
    ) -> Result<(O::Report, T)> {
        thread::scope(|scope| {
            let control = Arc::new(self.open(scope)?);
            let (data, theirs) = UnixStream::pair()?;
            widen(&data);
            widen(&theirs);
            wire::send_request(&control, theirs, O::NAME, operation)?;

            let (data, succeeded) = (Arc::new(data), Completeness::default());
            let mut output = Incoming::new(Arc::clone(&data), Arc::clone(&succeeded));
            let mut input = Feed { data: Outgoing::new(data), control: Some(Arc::clone(&control)) };
            let call = HangUp(Arc::clone(&control));
            let listener = scope.spawn(move || {
                let outcome = wire::receive_outcome(&mut BufReader::new(&*control), progress);
                let _ = succeeded.set(outcome.is_ok());
                outcome
            });

            let exchanged = exchange(&mut input, &mut output);
            let operation_ended_first = input.data.has_failed || output.has_failed;
            if exchanged.is_ok() {
                // These fail only if the operation is over, and then its outcome says more.
                let _ = input.finish();
                let _ = io::copy(&mut output, &mut io::sink());
            }
            drop(call);
            match (listener.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), exchanged) {
                (Ok(report), Ok(value)) => Ok((report, value)),
                (Err(failure), Ok(_)) => Err(failure),
                (Err(failure), Err(_)) if operation_ended_first => Err(failure),
                (_, Err(failure)) => Err(failure),
            }
        })
        .about(&self.subject)
    }

    /// Starts an operation on a mount. It leaves no thread behind.
    pub(crate) fn begin<O: Operation<Report = ()>>(&self, operation: &O) -> Result<OpenCall> {
        let Route::Mount(directory) = &self.route else { return Err(place::not_mounted().about(&self.subject)) };
        let begin = || {
            let control = connect(directory)?;
            let (data, theirs) = UnixStream::pair()?;
            wire::send_request(&control, theirs, O::NAME, operation)?;
            Ok::<_, Failure>(OpenCall { control: BufReader::new(control), data })
        };
        begin().about(&self.subject)
    }

    /// Releases an image.
    pub(crate) fn close(self) -> Result<()> {
        match self.route {
            Route::Mount(_) => Ok(()),
            Route::Image(volume) => volume.close().about(self.subject),
        }
    }

    /// A control socket. For an image, a thread of this process stands in for the server.
    fn open<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> Result<UnixStream> {
        match &self.route {
            Route::Mount(directory) => connect(directory),
            Route::Image(volume) => {
                let (ours, theirs) = UnixStream::pair()?;
                scope.spawn(move || operation::serve(wire::receive_request(theirs.into())?, Site::unmounted(volume)));
                Ok(ours)
            }
        }
    }
}

/// A failure leaves out the directory, since it will name the path that the user typed.
fn connect(directory: &Path) -> Result<UnixStream> {
    pandofs_fuse::connect(directory).map_err(|error| match error {
        pandofs_fuse::Error::NotMounted(_) => place::not_mounted(),
        error => Failure::from(error).without_mention_of(directory.display()),
    })
}

/// Tells an operation that is still running to give up, also when the command panics.
struct HangUp(Arc<UnixStream>);

impl Drop for HangUp {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

/// Only root may pass the system's limit. A smaller buffer is merely slower.
fn widen(socket: &UnixStream) {
    let _ = sockopt::set_socket_send_buffer_size_force(socket, SOCKET_BUFFER_BYTES)
        .or_else(|_| sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER_BYTES));
}

impl Feed {
    /// Says that the input is whole.
    fn finish(&mut self) -> io::Result<()> {
        let Some(control) = self.control.take() else { return Ok(()) };
        let confirmed = (&*control).write_all(wire::END_OF_INPUT);
        self.data.has_failed |= confirmed.is_err();
        confirmed.and(self.data.socket.shutdown(Shutdown::Write))
    }
}

/// For `sendfile`. A failure there is not noted, so the caller must follow it with a `write`.
impl AsFd for Feed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.data.socket.as_fd()
    }
}

impl Write for Feed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.data.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
