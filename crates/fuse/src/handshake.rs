//! The first request, in which the kernel and the server agree on features.

use std::io;

use rustix::event::Timespec;

use crate::channel::{Channel, Received};
use crate::handover::Kernel;
use crate::protocol::{Errno, MESSAGE_BYTES_MAX, Opcode, Outcome, Reply, Request, TRANSFER_BYTES_MAX};

const MAJOR: u32 = 7;
/// The version that added `statx`.
const MINOR: u32 = 39;
/// The version of Linux 4.20, which has ACLs and large requests.
const MINOR_OLDEST: u32 = 28;

const ASYNC_READ: u32 = 1 << 0;
const BIG_WRITES: u32 = 1 << 5;
const DONT_MASK: u32 = 1 << 6;
const IOCTL_ON_DIRECTORIES: u32 = 1 << 11;
const READDIRPLUS: u32 = 1 << 13;
const ASYNC_DIRECT_IO: u32 = 1 << 15;
const PARALLEL_LOOKUPS: u32 = 1 << 18;
const POSIX_ACL: u32 = 1 << 20;
const MAX_PAGES: u32 = 1 << 22;
const CACHE_SYMLINKS: u32 = 1 << 23;
const HANDLE_KILLPRIV_V2: u32 = 1 << 28;
const SETXATTR_EXTENDED: u32 = 1 << 29;
/// There is a second word of features.
const MORE_FEATURES: u32 = 1 << 30;
/// In the second word.
const EXPIRE_ONLY: u32 = 1 << 3;
const MAP_DIRECT_HANDLES: u32 = 1 << 4;
const ID_MAPPED_MOUNTS: u32 = 1 << 8;
/// The kernel passes sync(2) and syncfs(2) on, if the server is root's.
const SYNC_ALL: u32 = 1 << 12;
const MORE_WANTED: u32 = MAP_DIRECT_HANDLES | ID_MAPPED_MOUNTS | SYNC_ALL;

/// Locks are left out, so that the kernel keeps them itself. So is the writeback cache, which reads a page before a
/// small write and would report a full volume too late.
const WANTED: u32 = ASYNC_READ
    | BIG_WRITES
    | DONT_MASK
    | IOCTL_ON_DIRECTORIES
    | READDIRPLUS
    | ASYNC_DIRECT_IO
    | PARALLEL_LOOKUPS
    | POSIX_ACL
    | MAX_PAGES
    | CACHE_SYMLINKS
    | HANDLE_KILLPRIV_V2
    | SETXATTR_EXTENDED
    | MORE_FEATURES;

/// Read-ahead, writeback and releases that may be in flight at once.
const BACKGROUND_REQUESTS_MAX: u16 = 64;

pub(crate) fn shake_hands(channel: &Channel) -> io::Result<Kernel> {
    let mut buffer = vec![0; MESSAGE_BYTES_MAX];
    channel.has_request(Timespec { tv_sec: 10, tv_nsec: 0 });
    let Received::Request(length_bytes) = channel.receive(&mut buffer)? else {
        return Err(io::Error::other("the kernel did not start the mount"));
    };
    let request = Request::decode(&buffer[..length_bytes]).map_err(|errno| io::Error::from_raw_os_error(errno.0))?;
    let mut reply = Reply::with_capacity(64);
    let kernel = agree(request, &mut reply);
    channel.send(reply.finish(request.unique, kernel.map(drop)))?;
    kernel.map_err(|_| io::Error::other("this kernel's FUSE is too old; pandofs needs Linux 4.20 or later"))
}

fn agree(Request { opcode, mut fields, .. }: Request, reply: &mut Reply) -> Outcome<Kernel> {
    let (major, minor, read_ahead_bytes, offered) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
    if opcode != Opcode::Init || major != MAJOR || minor < MINOR_OLDEST {
        return Err(Errno(libc::EPROTO));
    }
    let more_offered = if offered & MORE_FEATURES == 0 { 0 } else { fields.u32()? };
    let more_agreed = more_offered & MORE_WANTED;
    let pages_max = TRANSFER_BYTES_MAX / rustix::param::page_size();
    let time_granularity_nanoseconds = 1;
    reply.u32(MAJOR).u32(MINOR.min(minor)).u32(read_ahead_bytes).u32(offered & WANTED);
    reply.u16(BACKGROUND_REQUESTS_MAX).u16(BACKGROUND_REQUESTS_MAX / 4 * 3).u32(TRANSFER_BYTES_MAX as u32);
    reply.u32(time_granularity_nanoseconds).u16(pages_max as u16).zeros(2).u32(more_agreed).zeros(28);
    Ok(Kernel {
        extended_setxattr: offered & SETXATTR_EXTENDED != 0,
        allows_direct_handles: more_agreed & MAP_DIRECT_HANDLES != 0
            && linux_version().is_some_and(|version| version >= (6, 19)),
        zeroes_stored_pages: linux_version().is_some_and(|version| version >= (6, 11)),
        expires_names: more_offered & EXPIRE_ONLY != 0,
    })
}

fn linux_version() -> Option<(u32, u32)> {
    let names = rustix::system::uname();
    let mut numbers = names.release().to_str().ok()?.split(|letter: char| !letter.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
