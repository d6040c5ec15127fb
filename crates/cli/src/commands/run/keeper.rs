//! The process that outlasts everything in a job.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::io::PipeReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal};

use super::OWN_FAILURE;
use super::namespace::Namespace;
use super::plan::Plan;
use super::processes::{self, Signals};
use crate::failure::{About, Failure, Result};
use crate::output::shown;

/// Runs the job. `lifeline` closes if the process that stands in for it dies.
pub(super) fn keep(plan: &Plan, command: &[OsString], signals: &Signals, lifeline: &PipeReader) -> Result<ExitStatus> {
    let run = |line: &UnixStream, prepare: &mut dyn FnMut() -> Result<()>| {
        let status = processes::spawn(|| become_command(prepare, command, signals).report())
            .map_err(Failure::from)
            .and_then(|child| watch(child, signals, line, lifeline));
        (status, processes::kill_descendants())
    };
    let outcome = plan.connection.begin(&plan.job()).and_then(|mut call| {
        let copies = plan.bases.iter().map(|base| call.take().about(&base.place)).collect::<Result<Vec<_>>>()?;
        let (line, mut namespace) = (call.into_line()?, Namespace::new(plan, copies));
        if !plan.branches.is_empty() {
            // This process stays outside, where it can merge them.
            let (status, _) = run(&line, &mut || namespace.enter());
            let finished = pandofs_fuse::finish_job(&line).about(&plan.bases[0].place);
            return status.and_then(|status| finished.map(|()| status));
        }
        namespace.enter()?;
        let (status, have_all_gone) = run(&line, &mut || Ok(()));
        if have_all_gone && namespace.unmount().is_ok() {
            // If the server does not hear this, the next job merely starts cold.
            let _ = pandofs_fuse::finish_job(&line);
        }
        status
    });
    let concluded = plan.conclude(outcome.as_ref().is_ok_and(ExitStatus::success));
    outcome.and_then(|status| concluded.map(|()| status))
}

fn watch(child: Pid, signals: &Signals, line: &UnixStream, lifeline: &PipeReader) -> Result<ExitStatus> {
    // What kills the command's process group must leave this process to clean up.
    rustix::process::setpgid(None, None)?;
    let stand_in = rustix::process::getppid();
    loop {
        let mut watched = [signals.as_fd(), line.as_fd(), lifeline.as_fd()]
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
        let [_, server_has_ended, stand_in_has_died] = watched.map(|source| !source.revents().is_empty());
        if stand_in_has_died {
            return Ok(ExitStatus::from_raw(libc::SIGKILL));
        } else if server_has_ended {
            return Err(Failure::new(
                "the job was killed: its directory was removed by force, or the server has stopped",
            ));
        }
        if let Some(status) = processes::relay(signals, child, |sender| Pid::from_raw(sender) == stand_in)? {
            return Ok(status);
        }
    }
}

/// Returns only if it fails.
fn become_command(enter: &mut dyn FnMut() -> Result<()>, command: &[OsString], signals: &Signals) -> Failure {
    let mut prepare = || {
        enter()?;
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok::<_, Failure>(signals.release()?)
    };
    if let Err(failure) = prepare() {
        return failure.status(OWN_FAILURE);
    }
    let error = Command::new(&command[0]).args(&command[1..]).exec();
    let failure = match error.kind() {
        ErrorKind::NotFound => Failure::from(error).status(127),
        ErrorKind::PermissionDenied => Failure::from(error).advice("name a file that you may execute").status(126),
        _ => Failure::from(error).status(126),
    };
    failure.about(shown(&command[0]))
}
