//! The half of a command that runs where the volume is.

use std::io::{self, BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use pandofs_fuse::Server;
use pandofs_volume::{NodeId, Stale, View, Volume};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::data::{Completeness, Incoming, Outgoing};
use super::wire::{self, Reply, Request};
use crate::commands::OPERATIONS;
use crate::failure::{About, Failure, Result};
use crate::place::Address;
use crate::progress::{Progress, TICK};

/// Work on a volume. The value holds the arguments, and travels as JSON.
pub(crate) trait Operation: Serialize + DeserializeOwned {
    /// Unique in [`OPERATIONS`].
    const NAME: &str;
    /// Whether it has no input, output or progress. It then needs no thread to watch its command.
    const IS_BRIEF: bool = false;
    type Report: Serialize + DeserializeOwned + Send;

    fn run(self, context: &mut Context) -> Result<Self::Report>;
}

/// All that an operation may touch.
pub(crate) struct Context<'a> {
    pub(crate) volume: &'a Volume,
    /// Absent when the volume is not mounted.
    pub(crate) server: Option<&'a Server>,
    pub(crate) input: Incoming,
    pub(crate) output: Outgoing,
    pub(crate) progress: &'a Progress,
}

impl Context<'_> {
    /// The path from the volume's root.
    pub(crate) fn path(&self, address: &Address) -> Result<PathBuf> {
        let directory = self.volume.path_of(NodeId(address.directory)).about(address)?;
        Ok(if address.below.is_empty() { directory } else { directory.join(&address.below) })
    }

    /// Brings in what programs have written through `mmap` and the kernel still holds.
    pub(crate) fn drain(&self) -> Result<()> {
        Ok(self.server.map_or(Ok(()), Server::drain)?)
    }

    /// The volume as programs see it now.
    pub(crate) fn view(&self) -> Result<View> {
        self.drain()?;
        Ok(self.volume.view())
    }

    /// Makes a change to whole trees visible through the mount, and durable.
    pub(crate) fn commit(&self, stale: Stale) -> Result<()> {
        let invalidated = self.server.map_or(Ok(()), |server| server.invalidate(&stale));
        self.volume.sync()?;
        Ok(invalidated?)
    }
}

/// An entry of [`OPERATIONS`].
pub(crate) struct Registered {
    name: &'static str,
    serve: fn(Request, &Volume, Option<&Server>) -> io::Result<()>,
}

pub(crate) const fn register<O: Operation>() -> Registered {
    Registered { name: O::NAME, serve: serve_as::<O> }
}

/// Runs the operation that `request` names and sends its outcome. An error means that the command has gone.
pub(crate) fn serve(request: Request, volume: &Volume, server: Option<&Server>) -> io::Result<()> {
    match OPERATIONS.iter().find(|operation| operation.name == request.name) {
        Some(operation) => (operation.serve)(request, volume, server),
        None => wire::send_reply(request.control.get_ref(), &Reply::<()>::Failed(wire::other_release())),
    }
}

fn serve_as<O: Operation>(request: Request, volume: &Volume, server: Option<&Server>) -> io::Result<()> {
    let Request { arguments, data, mut control, .. } = request;
    let replies = Mutex::new(control.get_ref().try_clone()?);
    let data = Arc::new(data);
    let input_is_complete = Completeness::default();
    let progress = Progress::default();
    let input = Incoming::new(Arc::clone(&data), Arc::clone(&input_is_complete));
    let mut context = Context { volume, server, input, output: Outgoing::new(Arc::clone(&data)), progress: &progress };
    thread::scope(|scope| {
        let watch = || {
            // However the watch ends, nobody is left at the other end, and the operation must not wait for them.
            let _ = watch_command(&mut control, &replies, &progress, &input_is_complete);
            let _ = input_is_complete.set(false);
            data.shutdown(Shutdown::Both)
        };
        if !O::IS_BRIEF {
            scope.spawn(watch);
        }
        let run = || serde_json::from_str::<O>(&arguments).map_err(|_| wire::other_release())?.run(&mut context);
        let outcome = panic::catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(Failure::new("pandofs met a bug of its own").advice("see the system log")));
        let replies = replies.lock();
        let sent = wire::send_reply(&replies, &outcome.into());
        replies.shutdown(Shutdown::Both).and(sent)
    })
}

/// Keeps the command told of progress, and notes the end of its input, until the control socket closes.
fn watch_command(
    control: &mut BufReader<UnixStream>,
    replies: &Mutex<UnixStream>,
    progress: &Progress,
    input_is_complete: &Completeness,
) -> io::Result<()> {
    control.get_ref().set_read_timeout(Some(TICK))?;
    let mut reported = (0, 0);
    loop {
        match control.read_exact(&mut [0; wire::END_OF_INPUT.len()]) {
            Ok(()) => _ = input_is_complete.set(true),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        let (done, total) = progress.position();
        if (done, total) != reported {
            reported = (done, total);
            wire::send_reply(&replies.lock(), &Reply::<()>::Progress { done, total })?;
        }
    }
}
