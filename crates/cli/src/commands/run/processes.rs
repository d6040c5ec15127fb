//! Forking, passing signals on, and killing what a job leaves behind.

use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;

use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};

use super::OWN_FAILURE;
use crate::failure::{Failure, Result};
use crate::fork::fork;

/// The signals that this process takes from a descriptor, which is all but those that stop it with its terminal's job.
pub(super) struct Signals {
    source: File,
    earlier_mask: libc::sigset_t,
}

impl Signals {
    fn take_over() -> io::Result<Self> {
        let (mut taken, mut earlier_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each set is initialised before it is read, and the new descriptor has no other owner.
        unsafe {
            // If the caller ignores it, children would vanish with their status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigfillset(taken.as_mut_ptr());
            for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGCONT] {
                libc::sigdelset(taken.as_mut_ptr(), signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, taken.as_ptr(), earlier_mask.as_mut_ptr());
            match libc::signalfd(-1, taken.as_ptr(), libc::SFD_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                source => Ok(Self { source: File::from_raw_fd(source), earlier_mask: earlier_mask.assume_init() }),
            }
        }
    }

    /// Lets signals act as they did before.
    pub(super) fn release(&self) -> io::Result<()> {
        // SAFETY: the set is initialised, and the old mask may be null.
        let status = unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const self.earlier_mask, ptr::null_mut()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// The next signal, and the process that sent it if one did.
    fn next(&self) -> io::Result<(i32, Option<i32>)> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.source).read_exact(&mut record)?;
        let [signal, _errno, code, sender] =
            std::array::from_fn(|field| i32::from_ne_bytes(record.as_chunks().0[field]));
        Ok((signal, (code <= libc::SI_USER).then_some(sender)))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

/// Runs `keep` in a child, passes it the signals that processes send, and returns the status that it yields.
pub(super) fn stand_in_for(keep: impl FnOnce(&Signals, &PipeReader) -> Result<ExitStatus>) -> Result<ExitStatus> {
    let (signals, (lifeline, held), (mut report, mut reporter)) = (Signals::take_over()?, io::pipe()?, io::pipe()?);
    let mut held = Some(held);
    adopt_orphans()?;
    let keeper = spawn(|| {
        held = None;
        let status = adopt_orphans().and_then(|()| keep(&signals, &lifeline));
        let status =
            status.map_or_else(|failure| i32::from(failure.status(OWN_FAILURE).report()) << 8, ExitStatus::into_raw);
        u8::from(reporter.write_all(&status.to_ne_bytes()).is_err())
    })?;
    drop(reporter);
    // The terminal sends its signals to the command as well.
    while relay(&signals, keeper, |_| true)?.is_none() {}
    kill_descendants();
    let mut status = [0; 4];
    report.read_exact(&mut status).map_err(|_| Failure::new("the job was killed, since its keeper was"))?;
    Ok(ExitStatus::from_raw(i32::from_ne_bytes(status)))
}

fn adopt_orphans() -> Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Runs `child` in a new process, which exits with its result. This process must have one thread.
pub(super) fn spawn(child: impl FnOnce() -> u8) -> io::Result<Pid> {
    Ok(fork()?.unwrap_or_else(|| std::process::exit(child().into())))
}

/// Waits for a signal, and passes it to `child` if its sender `counts`. Returns the child's status once it has ended.
pub(super) fn relay(signals: &Signals, child: Pid, counts: impl Fn(i32) -> bool) -> io::Result<Option<ExitStatus>> {
    match signals.next()? {
        (libc::SIGCHLD, _) => {
            while let Some((process, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
                if process == child {
                    return Ok(Some(ExitStatus::from_raw(status.as_raw())));
                }
            }
        }
        // SAFETY: the call takes no pointer. The child has not been waited for, so its number is still its own.
        (signal, Some(sender)) if counts(sender) => _ = unsafe { libc::kill(child.as_raw_nonzero().get(), signal) },
        _ => {}
    }
    Ok(None)
}

/// Kills every child, and those that it then adopts, until none is left that it may kill. Returns whether that was all.
pub(super) fn kill_descendants() -> bool {
    while let Ok(ended) = rustix::process::wait(WaitOptions::NOHANG) {
        if ended.is_none() {
            let killed =
                Vec::from_iter(children().filter(|child| rustix::process::kill_process(*child, Signal::KILL).is_ok()));
            if killed.is_empty() {
                return false;
            }
            killed.into_iter().for_each(|child| _ = rustix::process::waitpid(Some(child), WaitOptions::empty()));
        }
    }
    true
}

fn children() -> impl Iterator<Item = Pid> {
    let own = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        // The name in brackets may hold anything. The state and the parent follow it.
        let stat = fs::read(entry.path().join("stat")).ok()?;
        (String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)? == own).then_some(process)
    })
}

/// Ends this process as the command ended, so that a shell can tell an interrupt from a failure.
pub(super) fn die_of(signal: i32) {
    let _ = rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let mut only = MaybeUninit::uninit();
    // SAFETY: the set is initialised before it is read, and the default action needs no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigemptyset(only.as_mut_ptr());
        libc::sigaddset(only.as_mut_ptr(), signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, only.as_ptr(), ptr::null_mut());
        libc::raise(signal);
    }
}
