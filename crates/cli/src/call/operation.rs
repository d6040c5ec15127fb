//! The half of a command that runs where the volume is.

use std::io::{self, BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::context::{Context, Site};
use super::data::{Completeness, Incoming, Outgoing};
use super::guest::Claim;
use super::wire::{self, Reply, Request, Shared};
use crate::commands::OPERATIONS;
use crate::failure::{Failure, Result};
use crate::progress::{Progress, TICK};

/// Work on a volume. The value holds the arguments, and travels as JSON.
pub(crate) trait Operation: Serialize + DeserializeOwned {
    /// Unique in [`OPERATIONS`].
    const NAME: &str;
    /// Whether it has no input, output or progress. It then needs no thread to watch its command.
    const IS_BRIEF: bool = false;
    type Report: Serialize + DeserializeOwned + Send;

    /// What it does to which trees, if a guest may run it at all.
    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        None
    }

    fn run(self, context: &mut Context) -> Result<Self::Report>;
}

/// An entry of [`OPERATIONS`].
pub(crate) struct Registered {
    name: &'static str,
    serve: fn(Request, Site) -> io::Result<()>,
}

pub(crate) const fn register<O: Operation>() -> Registered {
    Registered { name: O::NAME, serve: serve_as::<O> }
}

/// Runs the operation that `request` names and sends its outcome. After an error, none may have been sent.
pub(crate) fn serve(request: Request, site: Site) -> io::Result<()> {
    match OPERATIONS.iter().find(|operation| operation.name == request.name) {
        Some(operation) => (operation.serve)(request, site),
        None => wire::send_reply(&request.control.get_ref().0, &Reply::<()>::Failed(wire::other_release())),
    }
}

fn serve_as<O: Operation>(request: Request, site: Site) -> io::Result<()> {
    let Request { arguments, data, mut control, .. } = request;
    let replies = Mutex::new(control.get_ref().0.clone());
    let data = Arc::new(data);
    let input_is_complete = Completeness::default();
    let progress = Progress::default();
    let input = Incoming::new(Arc::clone(&data), Arc::clone(&input_is_complete));
    let has_gone = Arc::<AtomicBool>::default();
    let volume = site.volume.cancellable(has_gone.clone());
    let mut context = Context {
        site: Site { volume: &volume, ..site },
        input,
        output: Outgoing::new(Arc::clone(&data)),
        progress: &progress,
    };
    thread::scope(|scope| {
        let watch = || {
            // However the watch ends, nobody is left at the other end, and the operation must not wait for them.
            let _ = watch_command(&mut control, &replies, &progress, &input_is_complete);
            let _ = input_is_complete.set(false);
            has_gone.store(true, Ordering::Relaxed);
            data.shutdown(Shutdown::Both)
        };
        if !O::IS_BRIEF {
            thread::Builder::new().name("watch".into()).spawn_scoped(scope, watch)?;
        }
        let run = || {
            let operation = serde_json::from_str::<O>(&arguments).map_err(|_| wire::other_release())?;
            site.guest.iter().try_for_each(|guest| guest.authorize(site.volume, operation.claims()))?;
            operation.run(&mut context)
        };
        let outcome = panic::catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(Failure::new("pandofs met a bug of its own").advice("see the system log")));
        let replies = replies.lock();
        let sent = wire::send_reply(&replies, &outcome.into());
        replies.shutdown(Shutdown::Both).and(sent)
    })
}

/// Keeps the command told of progress, and notes the end of its input, until the control socket closes.
fn watch_command(
    control: &mut BufReader<Shared>,
    replies: &Mutex<Arc<UnixStream>>,
    progress: &Progress,
    input_is_complete: &Completeness,
) -> io::Result<()> {
    control.get_ref().0.set_read_timeout(Some(TICK))?;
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
