//! The command's side: getting a socket to the server.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::ioctl::{Getter, Setter};

use super::{HELD, OFFER_IOCTL, TICKET_IOCTL, Ticket, address};
use crate::{Error, Result};

const HELD_RETRY: Duration = Duration::from_millis(5);

/// Connects to the server of the mount that `directory` lies in. The connection does not keep the mount busy.
pub fn connect(directory: &Path) -> Result<UnixStream> {
    let handle = rustix::fs::open(directory, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .map_err(|errno| Error::at(directory, errno))?;
    loop {
        match try_to_connect(directory, &handle)? {
            Some(stream) => return Ok(stream),
            None => thread::sleep(HELD_RETRY),
        }
    }
}

/// Returns `None` if the server takes no commands just now.
fn try_to_connect(directory: &Path, handle: &OwnedFd) -> Result<Option<UnixStream>> {
    // SAFETY: the opcode holds the size of a ticket, which is as much as the kernel lets a FUSE server write, and any
    // bytes make a valid ticket. No other file system knows the opcode.
    let ticket = unsafe { rustix::ioctl::ioctl(handle, Getter::<TICKET_IOCTL, Ticket>::new()) };
    if ticket == Err(HELD) {
        return Ok(None);
    }
    let [name, secret] = ticket.map_err(|errno| match errno {
        Errno::NOTTY | Errno::NOSYS | Errno::INVAL | Errno::OPNOTSUPP => Error::NotMounted(directory.into()),
        Errno::PERM => Error::Confined(directory.into()),
        Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM => Error::Exhausted(directory.into(), errno.into()),
        _ => Error::at(directory, errno),
    })?;
    match UnixStream::connect_addr(&address(name)?) {
        Ok(mut stream) => Ok(stream.write_all(&secret).map(|()| Some(stream))?),
        Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => Err(error.into()),
        Err(_) if rustix::fs::fstatfs(handle).is_err() => Err(Error::ServerGone(directory.into())),
        Err(_) => match offer(handle) {
            Err(error) if Errno::from_io_error(&error) == Some(HELD) => Ok(None),
            offered => offered.map(Some).map_err(|_| Error::Unreachable(directory.into())),
        },
    }
}

fn offer(directory: &OwnedFd) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: the opcode holds the size of a descriptor, and the kernel only reads that much.
    unsafe { rustix::ioctl::ioctl(directory, Setter::<OFFER_IOCTL, RawFd>::new(theirs.as_raw_fd())) }?;
    Ok(ours)
}
