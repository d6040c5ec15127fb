//! The new server, as the old one sees it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rustix::fs::MemfdFlags;
use rustix::process::{Pid, Signal, WaitOptions};

use super::{GO, HELLO, SERVING, TAKE_OVER, state};
use crate::failure::{About, Failure, Result};
use crate::output::shown;
use crate::server::inbox::{Event, Inbox, tell};

/// How long it may take over any one step.
const PATIENCE: Duration = Duration::from_secs(30);
/// One that has closed its line is given this long to say why, and end.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Dropping it kills it, unless it has been [released](Self::release).
pub(in crate::server) struct Successor {
    process: Child,
    line: UnixStream,
    /// Its standard error.
    complaints: File,
    is_released: bool,
}

impl Successor {
    /// Returns when it has said that it can take over.
    pub(super) fn start(program: &Path, directory: &Path, will_be_followed: bool) -> Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        line.set_read_timeout(Some(PATIENCE)).and(line.set_write_timeout(Some(PATIENCE)))?;
        let complaints = File::from(rustix::fs::memfd_create("complaints", MemfdFlags::CLOEXEC)?);
        let mut command = Command::new(program);
        command.arg(TAKE_OVER).arg(state::VERSION).arg(directory).current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(io::stderr().as_fd().try_clone_to_owned()?);
        if will_be_followed {
            // Its own successors inherit the group, and become this process's children when it ends.
            command.process_group(0);
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        }
        let process = command.stderr(complaints.try_clone()?).spawn().about(shown(program))?;
        drop(command);
        let mut successor = Self { process, line, complaints, is_released: false };
        successor.exchange(|_| Ok(()), HELLO).about(shown(program)).map(|()| successor)
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    /// Sends something, and waits for an answer. After a failure the process has ended.
    pub(super) fn exchange(&mut self, send: impl FnOnce(&UnixStream) -> io::Result<()>, answer: u8) -> Result<()> {
        let mut said = [0];
        let trouble = match send(&self.line).and_then(|()| self.line.read_exact(&mut said)) {
            Ok(()) if said == [answer] => return Ok(()),
            Ok(()) => Some("it gave a wrong answer".into()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Some(format!("it did not answer for {} seconds", PATIENCE.as_secs()))
            }
            Err(_) => self.await_end(),
        };
        self.process.kill()?;
        let (status, mut complaints) = (self.process.wait()?, Vec::new());
        self.complaints.rewind().and_then(|()| self.complaints.read_to_end(&mut complaints))?;
        let complaints = String::from_utf8_lossy(&complaints);
        let complaint = complaints.lines().next().map(|line| line.trim_start_matches("pandofs: ").to_owned());
        let cause = complaint.or(trouble).unwrap_or_else(|| format!("it ended with {status}"));
        Err(Failure::new(format!("the new server could not take over: {cause}")))
    }

    fn await_end(&mut self) -> Option<String> {
        let has_ended = (0..LAST_WORDS.as_millis()).any(|_| {
            thread::sleep(Duration::from_millis(1));
            self.process.try_wait().is_ok_and(|status| status.is_some())
        });
        (!has_ended).then(|| "it hung up".into())
    }

    /// Lets it serve, and returns when it does.
    pub(super) fn release(&mut self) -> Result<()> {
        self.is_released = true;
        self.line.set_read_timeout(None)?;
        self.exchange(|mut line| line.write_all(&[GO]), SERVING)
    }

    /// Passes on the signals that were meant for the mount's server. With `to_the_end` it stands in for this one and
    /// those after it, and ends as they do.
    pub(in crate::server) fn follow(
        self,
        to_the_end: bool,
        inbox: Arc<Inbox>,
        events: &mpsc::Receiver<Event>,
    ) -> Result<()> {
        let first = Pid::from_child(&self.process);
        let pass_on = |event| match event {
            Event::Signal(signal) => {
                let kill = if to_the_end { rustix::process::kill_process_group } else { rustix::process::kill_process };
                let _has_ended = Signal::from_named_raw(signal).map(|signal| kill(first, signal));
            }
            Event::Restart(_, command) => {
                tell(&command, Err(Failure::new("another command has just restarted it").advice("try again")));
            }
            Event::Ending => {}
        };
        events.try_iter().for_each(pass_on);
        if !to_the_end {
            return Ok(());
        }
        let (finished, verdict) = mpsc::channel();
        thread::Builder::new().name("reaper".into()).spawn(move || {
            let _ = finished.send(reap_all());
            inbox.post(Event::Ending);
        })?;
        events.iter().take_while(|event| !matches!(event, Event::Ending)).for_each(pass_on);
        // Each has told of its own failure.
        if verdict.recv()? { Ok(()) } else { Err(Failure::silent()) }
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        if !self.is_released {
            // These fail only if it has already gone.
            let _ = self.process.kill().and_then(|()| self.process.wait());
        }
    }
}

/// Waits for every child, and returns whether all have succeeded.
fn reap_all() -> bool {
    let next = || rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty())).ok().flatten();
    std::iter::from_fn(next).filter(|(_, status)| status.exit_status() != Some(0)).count() == 0
}
