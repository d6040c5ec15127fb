//! The start of a server that takes a mount over.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use pandofs_fuse::Guard;

use super::{GO, HELLO, READY, SERVING, TAKE_OVER, state};
use crate::failure::{Failure, Result};
use crate::file_limit;
use crate::output::shown;
use crate::server::service::Service;
use crate::server::{log, process};

/// Serves a mount, if this program was started by that mount's server.
pub(crate) fn take_over_if_asked() -> Option<Result<()>> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == TAKE_OVER)?;
    Some(take_over(&arguments.next()?, arguments.next()?.as_ref()))
}

/// Standard input is the line to the old server, and standard output is that one's standard error.
fn take_over(version: &OsStr, directory: &Path) -> Result<()> {
    if version != state::VERSION {
        let (release, version) = (env!("CARGO_PKG_VERSION"), shown(version));
        return Err(Failure::new(format!("pandofs {release} cannot read version {version} of a server's state")));
    }
    let mut line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // The old server must be able to kill this one before it opens the volume again.
    if rustix::net::sockopt::socket_peercred(&line).ok().map(|peer| peer.pid) != rustix::process::getppid() {
        return Err(Failure::new("it was not started by the old server itself; a script must start it with `exec`"));
    }
    process::hold_signals()?;
    file_limit::raise()?;
    let guard = Guard::start(directory)?;
    line.write_all(&[HELLO])?;

    let (setup, paused, nodes) = state::receive(&line, directory)?;
    log::start(setup.log.as_ref(), setup.in_background)?;
    let mut service = Service::new(setup, false)?;
    let volume = service.reopen(&nodes)?;
    let serving = service.resume(&paused, volume, guard, || {
        let mut said = [0];
        line.write_all(&[READY]).and_then(|()| line.read_exact(&mut said))?;
        if said == [GO] { Ok(()) } else { Err(Failure::new("the old server did not let go")) }
    })?;
    // The mount is being served, whatever fails from here on.
    if let Err(failure) = service.announce(&serving).and(leave_old_server(line).map_err(Into::into)) {
        tracing::warn!("{failure}");
    }
    drop((paused, nodes));
    service.run(serving)
}

fn leave_old_server(mut line: UnixStream) -> io::Result<()> {
    line.write_all(&[SERVING])?;
    rustix::stdio::dup2_stderr(io::stdout())?;
    Ok(rustix::stdio::dup2_stdin(File::open("/dev/null")?)?)
}
