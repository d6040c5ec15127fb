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
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, UnmountFlags};
use rustix::path::DecInt;
use rustix::pipe::PipeFlags;
use rustix::process::{Pid, Signal, WaitOptions};

use crate::mount_point::device_at;

/// How long a killed server may take to close its files.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };

struct Devices {
    /// That of the mount. While it is zero, another process serves the connections, and the guard leaves them alone.
    main: AtomicU64,
    /// The minor numbers of the connections of jobs. Zero marks a free place.
    minors: [AtomicU32; 256],
}

/// The connections that the guard looks after, in memory that it shares.
pub(crate) struct Watchlist(&'static Devices);

/// A place on the [`Watchlist`].
pub(crate) struct Watched(Arc<Watchlist>, usize);

impl Watchlist {
    fn new() -> io::Result<Self> {
        let (access, length_bytes) = (ProtFlags::READ | ProtFlags::WRITE, size_of::<Devices>());
        // SAFETY: the mapping is new, aligned and zeroed, and lasts until this is dropped.
        Ok(Self(unsafe {
            &*rustix::mm::mmap_anonymous(std::ptr::null_mut(), length_bytes, access, MapFlags::SHARED)?.cast()
        }))
    }

    /// Names the mount when this process begins to serve it, and none when it stops.
    pub(crate) fn serve(&self, device: Option<u64>) {
        self.0.main.store(device.unwrap_or(0), SeqCst);
    }

    /// It fails if the list is full.
    pub(crate) fn watch(self: &Arc<Self>, device: u64) -> io::Result<Watched> {
        let take = |place: &AtomicU32| place.compare_exchange(0, rustix::fs::minor(device), SeqCst, SeqCst).is_ok();
        Ok(Watched(self.clone(), self.0.minors.iter().position(take).ok_or(rustix::io::Errno::MFILE)?))
    }

    fn abort_all(&self, directory: &CStr) {
        let main @ 1.. = self.0.main.load(SeqCst) else { return };
        let _ = self.abort_those_of_jobs();
        let switches = rustix::fs::open(c"/sys/fs/fuse/connections", OFlags::PATH, Mode::empty());
        let switched = switches.and_then(|switches| abort_by_switch(&switches, rustix::fs::minor(main)));
        let _ = switched.or_else(|_| abort_by_force(directory, main));
    }

    /// A server that has such connections is privileged, and so can mount `fusectl` for itself.
    fn abort_those_of_jobs(&self) -> rustix::io::Result<()> {
        let file_system = rustix::mount::fsopen(c"fusectl", FsOpenFlags::empty())?;
        rustix::mount::fsconfig_create(&file_system)?;
        let switches = rustix::mount::fsmount(&file_system, FsMountFlags::empty(), MountAttrFlags::empty())?;
        for minor in self.0.minors.iter().map(|place| place.load(SeqCst)).filter(|minor| *minor != 0) {
            let _ = abort_by_switch(&switches, minor);
        }
        Ok(())
    }
}

impl Drop for Watchlist {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping, and the reference to it never leaves this type.
        let _ = unsafe { rustix::mm::munmap(std::ptr::from_ref(self.0).cast_mut().cast(), size_of::<Devices>()) };
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.0.minors[self.1].store(0, SeqCst);
    }
}

/// The guard of one mount. It lasts until this is dropped.
pub struct Guard {
    pub(crate) watchlist: Arc<Watchlist>,
    /// The thread that is the guard's parent. It ends with the sender.
    parent: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Guard {
    /// The guard keeps a copy of the memory that this process has now, so start it early.
    pub fn start(directory: &Path) -> io::Result<Arc<Self>> {
        let (watchlist, directory) = (Arc::new(Watchlist::new()?), CString::new(directory.as_os_str().as_bytes())?);
        let ((keep, released), (starting, started), shared) =
            (mpsc::channel(), mpsc::channel::<()>(), watchlist.clone());
        let parent = thread::Builder::new().name("guard".into()).spawn(move || {
            let process = Process::fork(&directory, &shared);
            drop(starting);
            match process {
                Ok(_process) => _ = released.recv(),
                Err(error) => tracing::warn!("cannot start the guard: {error}"),
            }
        })?;
        let _ = started.recv();
        Ok(Arc::new(Self { watchlist, parent: Some((keep, parent)) }))
    }

    /// One without a process, for a mount that is never served.
    #[cfg(any(fuzzing, test))]
    pub(crate) fn idle() -> Arc<Self> {
        Arc::new(Self { watchlist: Arc::new(Watchlist::new().expect("a page of memory")), parent: None })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some((keep, parent)) = self.parent.take() {
            drop(keep);
            let _ = parent.join();
        }
    }
}

/// It watches the thread that started it, which must be the one to drop it.
struct Process {
    id: Pid,
    /// The guard sees this pipe close when the server's files do.
    _lifeline: OwnedFd,
}

impl Process {
    fn fork(directory: &CStr, watchlist: &Watchlist) -> io::Result<Self> {
        let (watched, lifeline) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        let server = rustix::process::getpid();
        // SAFETY: the child makes only system calls, so it needs no lock that another thread may have held.
        let forked = unsafe { libc::fork() };
        if forked < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(id) = Pid::from_raw(forked) {
            return Ok(Self { id, _lifeline: lifeline });
        }
        if close_all_but(&watched) && wait_for_kill(server) && stays_open(&watched) {
            watchlist.abort_all(directory);
        }
        // SAFETY: this ends the child without running anything of the parent's.
        unsafe { libc::_exit(0) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has already gone.
        let _ = rustix::process::kill_process(self.id, Signal::KILL);
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.id), WaitOptions::empty()));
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
fn abort_by_switch(switches: &OwnedFd, minor: u32) -> rustix::io::Result<()> {
    let connection = rustix::fs::openat(switches, DecInt::new(minor), OFlags::PATH, Mode::empty())?;
    rustix::io::write(rustix::fs::openat(connection, c"abort", OFlags::WRONLY, Mode::empty())?, b"1").map(drop)
}

/// A forced unmount aborts the connection first. Holding the mount makes the rest fail, so that it stays, dead,
/// as after any other kill.
fn abort_by_force(directory: &CStr, device: u64) -> rustix::io::Result<()> {
    let held = rustix::fs::open(directory, OFlags::PATH, Mode::empty())?;
    if device_at(&held, Path::new(""))? != device {
        return Ok(());
    }
    rustix::mount::unmount(directory, UnmountFlags::FORCE)
}
