//! Lets a killed server die.
//!
//! An invalidation waits inside the kernel, unkillably, for a lock whose holder may be waiting for a reply. If the
//! server is killed just then, the reply never comes, so the thread never exits, so `/dev/fuse` is never closed and
//! the holder is never told. Only another process can break that circle, by aborting the connection. The guard is
//! that process: it sleeps until the server is killed, and acts only if the server then fails to close its files.

use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};
use rustix::mount::UnmountFlags;
use rustix::pipe::PipeFlags;
use rustix::process::{Pid, Signal, WaitOptions};

/// How long a killed server may take to close its files.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };

/// The guard process. It watches the thread that started it, which must be the one to drop it.
pub(crate) struct Guard {
    process: Pid,
    /// The guard sees this pipe close when the server's files do.
    _lifeline: OwnedFd,
}

impl Guard {
    pub(crate) fn start(directory: &Path, device: u64) -> io::Result<Self> {
        let device_number = (rustix::fs::major(device), rustix::fs::minor(device));
        let directory = CString::new(directory.as_os_str().as_bytes())?;
        let switch = CString::new(format!("/sys/fs/fuse/connections/{}/abort", device_number.1))?;
        let (watched, lifeline) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        let server = rustix::process::getpid();
        // SAFETY: the child makes only system calls, so it needs no lock that another thread may have held.
        let forked = unsafe { libc::fork() };
        if forked < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(process) = Pid::from_raw(forked) {
            return Ok(Self { process, _lifeline: lifeline });
        }
        if close_all_but(&watched) && wait_for_kill(server) && stays_open(&watched) {
            let _ = abort_by_switch(&switch).or_else(|_| abort_by_force(&directory, device_number));
        }
        // SAFETY: this ends the child without running anything of the parent's.
        unsafe { libc::_exit(0) }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // These fail only if it has already gone.
        let _ = rustix::process::kill_process(self.process, Signal::KILL);
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.process), WaitOptions::empty()));
    }
}

/// The guard must hold neither the image nor the connection open.
fn close_all_but(kept: &OwnedFd) -> bool {
    let kept = kept.as_raw_fd() as libc::c_uint;
    // SAFETY: the child never uses or drops the owners of the other descriptors.
    let close =
        |first: libc::c_uint, last: libc::c_uint| unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) == 0 };
    (kept == 0 || close(0, kept - 1)) && close(kept + 1, libc::c_uint::MAX)
}

fn wait_for_kill(server: Pid) -> bool {
    let _ = rustix::thread::set_name(c"pandofs-guard");
    let mut signals = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: each call is given a set that an earlier one has initialised, and null where that is allowed.
    unsafe {
        libc::sigfillset(signals.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, signals.as_ptr(), std::ptr::null_mut());
        if rustix::process::set_parent_process_death_signal(Some(Signal::USR2)).is_err() {
            return false;
        }
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGUSR2);
        while rustix::process::getppid() == Some(server)
            && libc::sigwaitinfo(signals.as_ptr(), std::ptr::null_mut()) < 0
        {}
    }
    true
}

fn stays_open(pipe: &OwnedFd) -> bool {
    rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&PATIENCE)) == Ok(0)
}

/// The mount's owner may do this wherever the `fusectl` file system is mounted.
fn abort_by_switch(switch: &CStr) -> rustix::io::Result<()> {
    rustix::io::write(rustix::fs::open(switch, OFlags::WRONLY, Mode::empty())?, b"1").map(drop)
}

/// A forced unmount aborts the connection first. Holding the mount makes the rest fail, so that it stays, dead,
/// as after any other kill.
fn abort_by_force(directory: &CStr, device_number: (u32, u32)) -> rustix::io::Result<()> {
    let held = rustix::fs::open(directory, OFlags::PATH, Mode::empty())?;
    let status = rustix::fs::statx(&held, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    if (status.stx_dev_major, status.stx_dev_minor) != device_number {
        return Ok(());
    }
    rustix::mount::unmount(directory, UnmountFlags::FORCE)
}
