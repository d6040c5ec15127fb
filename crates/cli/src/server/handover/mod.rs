//! Handing a mount to a new server process. `docs/format-handover.md` gives the steps and what is sent.
//!
//! Until the old server has said [`GO`], the new one has answered no request, and the old one can kill it and go on.
//! After that, the old one never serves again.

mod state;
mod successor;
mod taking_over;

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use self::successor::Successor;
pub(crate) use self::taking_over::take_over_if_asked;
use super::inbox::RestartOrder;
use super::service::Service;
use super::serving::Serving;
use crate::failure::{About, Failure, Result};
use crate::output::shown;

/// The new server's first argument. [`state::VERSION`] and the mount's directory follow it.
const TAKE_OVER: &str = "--take-over";

/// From the new server: it has started, and can read this version.
const HELLO: u8 = b'h';
/// From the new server: it has opened the volume, and needs nothing more.
const READY: u8 = b'r';
/// From the old server.
const GO: u8 = b'g';
/// From the new server: it answers requests.
const SERVING: u8 = b's';

/// How long a restart waits for a moment without commands.
const COMMAND_PATIENCE: Duration = Duration::from_secs(60);
/// This often, it asks whether it is still wanted.
const SECOND_THOUGHTS: Duration = Duration::from_millis(100);

pub(super) enum Outcome {
    Taken(Successor),
    /// This process still serves, for this reason.
    Kept(Serving, Failure),
}

/// An error means that nobody serves the mount any more.
pub(super) fn offer(
    service: &Service,
    serving: Serving,
    order: &RestartOrder,
    command: &UnixStream,
) -> Result<Outcome> {
    let mut successor = match prepare(service, &serving, order.program.as_ref(), command) {
        Ok(successor) => successor,
        Err(failure) => return Ok(Outcome::Kept(serving, failure)),
    };
    let guard = serving.mount.guard();
    let (paused, volume, since) = serving.pause();
    let resume = |volume, failure| Ok(Outcome::Kept(service.resume(&paused, volume, guard, || Ok(()))?, failure));
    let nodes = match volume.suspend() {
        Ok(nodes) => nodes,
        Err(error) => {
            drop(successor);
            return resume(volume, cannot_suspend(error));
        }
    };
    let sent = successor.exchange(|line| state::send(line, &service.setup, &paused, &nodes), READY);
    if let Err(failure) = sent {
        drop((volume, successor));
        return resume(service.reopen(&nodes)?, failure);
    }
    successor.release()?;
    let (directory, milliseconds) = (shown(&service.setup.directory), since.elapsed().as_millis());
    tracing::info!("{directory}: handed to process {}, with a pause of {milliseconds} ms", successor.id());
    Ok(Outcome::Taken(successor))
}

/// Does all that can be done while programs go on. If it succeeds, the commands are held.
fn prepare(service: &Service, serving: &Serving, program: &Path, command: &UnixStream) -> Result<Successor> {
    if serving.mount.server().shows(program).about(shown(program))? {
        let failure = Failure::new("lies in the mount that it would have to serve").advice("copy it elsewhere");
        return Err(failure.about(shown(program)));
    }
    if let Some(cause) = serving.volume.info().failure {
        let failure = Failure::new(format!("it is read-only after a failure, and could lose changes: {cause}"));
        return Err(failure.advice("mend the cause, then unmount it and mount it again"));
    }
    serving.volume.prepare_to_suspend().map_err(cannot_suspend)?;
    let successor = Successor::start(program, &service.setup.directory, service.is_waited_for)?;
    let start = Instant::now();
    while !serving.mount.hold_commands(SECOND_THOUGHTS) {
        if service.has_been_signalled() || serving.mount.has_ended() {
            return Err(Failure::new("it is being unmounted"));
        } else if has_hung_up(command) {
            return Err(Failure::new("the command was interrupted"));
        } else if start.elapsed() > COMMAND_PATIENCE {
            let cause = format!("other commands have been at work on it for {} seconds", COMMAND_PATIENCE.as_secs());
            return Err(Failure::new(cause).advice("try again when they have ended"));
        }
    }
    Ok(successor)
}

fn has_hung_up(command: &UnixStream) -> bool {
    rustix::event::poll(&mut [PollFd::new(command, PollFlags::empty())], Some(&Timespec::default())) == Ok(1)
}

fn cannot_suspend(error: pandofs_volume::Error) -> Failure {
    Failure::new(format!("cannot store all that the server holds in memory: {}", Failure::from(error)))
}
