//! Leaving the terminal, and hearing signals.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::ptr;

use rustix::process::WaitOptions;

use crate::failure::{Failure, Result};
use crate::fork::fork;

/// Which process [`split_off_server`] has returned in.
pub(super) enum Side {
    /// The one that the user waits for. The server is ready.
    Command,
    Server(Starter),
}

/// A new server's line to the command that started it. Until it is used, the server shares the command's standard
/// error and reports its own failures.
pub(super) struct Starter(PipeWriter);

/// The process must have no other thread, and no open file that it still needs.
pub(super) fn split_off_server() -> Result<Side> {
    // Inherited descriptors would keep the caller's pipes and locks open for the life of the mount. An old kernel that
    // lacks the call leaves them.
    // SAFETY: nothing in this process owns a descriptor above standard error yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let (mut ready, starter) = io::pipe()?;
    let Some(server) = fork()? else {
        rustix::process::setsid()?;
        return Ok(Side::Server(Starter(starter)));
    };
    drop(starter);
    if ready.read_exact(&mut [0]).is_ok() {
        return Ok(Side::Command);
    }
    let ended = rustix::process::waitpid(Some(server), WaitOptions::empty())?;
    Err(match ended.and_then(|(_, status)| status.exit_status()) {
        // It has said why. A panic ends with 101.
        Some(status @ 1..100) => Failure::silent().status(status as u8),
        _ => Failure::new("the server died while it was starting").advice("run it with --foreground to see why"),
    })
}

impl Starter {
    /// Lets go of the terminal and the working directory, and lets the command return.
    pub(super) fn release(mut self) -> io::Result<()> {
        std::env::set_current_dir("/")?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
        self.0.write_all(&[0])
    }
}

/// Keeps the signals that end a mount for [`wait_for_signal`]. Threads that start later inherit this.
pub(super) fn hold_signals() -> io::Result<()> {
    // An image that reaches `ulimit -f` is then a full volume, not a dead server.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    // SAFETY: the set is initialised, and the old mask may be null.
    checked(unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &ending_signals(), ptr::null_mut()) })
}

pub(super) fn wait_for_signal() -> io::Result<i32> {
    let mut signal = 0;
    // SAFETY: both pointers are valid for the call.
    checked(unsafe { libc::sigwait(&ending_signals(), &mut signal) })?;
    Ok(signal)
}

fn ending_signals() -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, and the signal numbers are valid.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            // A signal that the caller ignores, as `nohup` does, would be heard again if it were blocked.
            let mut action = MaybeUninit::<libc::sigaction>::zeroed();
            libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
            if signal != libc::SIGHUP || action.assume_init().sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
        }
        set.assume_init()
    }
}

fn checked(error_number: i32) -> io::Result<()> {
    if error_number == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error_number)) }
}
