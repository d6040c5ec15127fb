//! Turns each of the kernel's requests into calls on the volume.
//!
//! The kernel has checked permissions by the time a request arrives. Every function here takes the request's fields in
//! the order of `linux/fuse.h`, and writes the body of the reply.

mod attributes;
mod data;
mod listing;
mod names;
mod opening;
mod xattrs;

use std::sync::atomic::{AtomicUsize, Ordering};

use pandofs_volume::{BLOCK_BYTES, NAME_BYTES_MAX, Privileges};

use crate::control::TICKET_IOCTL;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};
use crate::server::{Server, Shared};

/// Whether a request of this kind waits for the device, however quick the last one was.
pub(crate) fn always_waits(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Sync | Opcode::SyncDirectory | Opcode::SyncAll)
}

pub(crate) fn answer(server: &Server, mut request: Request, reply: &mut Reply) -> Outcome {
    let shared = &*server.0;
    let (volume, node) = (&shared.volume, request.node);
    match request.opcode {
        Opcode::Lookup => names::lookup(shared, request, reply),
        Opcode::Forget | Opcode::ForgetMany => forget(shared, request),
        Opcode::MakeNode => names::make_node(volume, request, reply),
        Opcode::MakeDirectory => names::make_directory(volume, request, reply),
        Opcode::Symlink => names::symlink(volume, request, reply),
        Opcode::ReadLink => names::read_link(volume, request, reply),
        Opcode::Link => names::link(volume, request, reply),
        Opcode::Unlink => Ok(volume.unlink(node, request.fields.name()?)?),
        Opcode::RemoveDirectory => Ok(volume.remove_directory(node, request.fields.name()?)?),
        Opcode::Rename | Opcode::RenameWithFlags => names::rename(shared, request),

        Opcode::GetAttributes | Opcode::Statx => attributes::get(volume, request, reply),
        Opcode::SetAttributes => attributes::set(shared, request, reply),
        Opcode::GetXattr => xattrs::get(volume, request, reply),
        Opcode::ListXattrs => xattrs::list(volume, request, reply),
        Opcode::SetXattr => xattrs::set(shared, request),
        Opcode::RemoveXattr => Ok(volume.remove_xattr(node, request.fields.name()?)?),

        Opcode::Open => opening::open(shared, request, reply),
        Opcode::Create | Opcode::CreateUnnamed => opening::create(shared, request, reply),
        Opcode::Release => opening::release(shared, request),
        Opcode::OpenDirectory => opening::open_directory(shared, request, reply),
        Opcode::ReleaseDirectory => Ok(()),
        Opcode::List | Opcode::ListWithAttributes => listing::list(shared, request, reply),

        Opcode::Read => data::read(shared, request, reply),
        Opcode::Write => data::write(shared, request, reply),
        Opcode::Allocate => data::allocate(shared, request),
        Opcode::Seek => data::seek(shared, request, reply),
        Opcode::CopyRange => data::copy_range(shared, request, reply),

        Opcode::Sync | Opcode::SyncDirectory | Opcode::SyncAll | Opcode::Destroy => Ok(volume.sync()?),
        Opcode::Space => space(shared, reply),
        Opcode::Ioctl => ioctl(server, request, reply),
        // The kernel remembers this answer, and stops sending flushes, polls and interrupts.
        Opcode::Init | Opcode::Other => Err(Errno(libc::ENOSYS)),
    }
}

fn forget(shared: &Shared, Request { opcode, node, mut fields, .. }: Request) -> Outcome {
    let _serving = Counted::new(&shared.unawaited);
    if opcode == Opcode::Forget {
        shared.volume.forget(node, fields.u64()?);
        return Ok(());
    }
    let count = fields.u32()?;
    fields.skip(4)?;
    for _ in 0..count {
        shared.volume.forget(fields.node()?, fields.u64()?);
    }
    Ok(())
}

fn space(shared: &Shared, reply: &mut Reply) -> Outcome {
    let space = shared.volume.space();
    let free_blocks = space.free_bytes / BLOCK_BYTES;
    let unused_blocks = (space.total_bytes.saturating_sub(space.used_bytes) / BLOCK_BYTES).max(free_blocks);
    // There is no table of inodes to run out of, which counts of 0 say by convention.
    reply.u64(space.total_bytes / BLOCK_BYTES).u64(unused_blocks).u64(free_blocks).u64(0).u64(0);
    reply.u32(BLOCK_BYTES as u32).u32(NAME_BYTES_MAX as u32).u32(BLOCK_BYTES as u32).zeros(28);
    Ok(())
}

fn ioctl(server: &Server, mut request: Request, reply: &mut Reply) -> Outcome {
    if request.fields.skip(12)?.u32()? != TICKET_IOCTL {
        return Err(Errno(libc::ENOTTY));
    }
    let ticket = server.0.control.issue_ticket(server, request)?;
    reply.zeros(16).bytes(ticket.as_flattened());
    Ok(())
}

fn privileges(drop: bool) -> Privileges {
    if drop { Privileges::Drop } else { Privileges::Keep }
}

/// Adds one to a counter for as long as it lives.
pub(crate) struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    pub(crate) fn new(counter: &'a AtomicUsize) -> Self {
        counter.fetch_add(1, Ordering::SeqCst);
        Self(counter)
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
