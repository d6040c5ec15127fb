//! Splitting this process in two.

use std::io;

use rustix::process::Pid;

/// Returns the child in the parent, and `None` in the child. The process must have one thread.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}
