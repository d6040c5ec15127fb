//! Turns each of the kernel's requests into calls on the volume.
//!
//! The kernel has checked permissions by the time a request arrives. Every function here takes the request's fields in
//! the order of `linux/fuse.h`, and writes the body of the reply.

mod attributes;
mod caller;
mod context;
mod data;
mod ioctl;
mod listing;
mod names;
mod opening;
mod private;
mod xattrs;

use pandofs_volume::{BLOCK_BYTES, ENTRY_BYTES, NAME_BYTES_MAX};

pub(crate) use self::context::Context;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};

/// Whether a request of this kind waits for the device, however quick the last one was.
pub(crate) fn always_waits(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Sync | Opcode::SyncDirectory | Opcode::SyncAll)
}

pub(crate) fn answer(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (volume, node) = (&context.volume, request.node);
    if let Some(outcome) = context.private.as_ref().and_then(|only| private::answer(context, only, request, reply)) {
        return outcome;
    }
    if request.opcode.adds_an_entry() {
        context.limits.charge(node, ENTRY_BYTES)?;
    }
    match request.opcode {
        Opcode::Lookup => names::lookup(context, request, reply),
        Opcode::Forget | Opcode::ForgetMany => forget(context, request),
        Opcode::MakeNode => names::make_node(context, request, reply),
        Opcode::MakeDirectory => names::make_directory(context, request, reply),
        Opcode::Symlink => names::symlink(context, request, reply),
        Opcode::ReadLink => names::read_link(volume, request, reply),
        Opcode::Link => names::link(context, request, reply),
        Opcode::Unlink => Ok(volume.unlink(node, request.fields.name()?)?),
        Opcode::RemoveDirectory => names::remove_directory(context, request),
        Opcode::Rename | Opcode::RenameWithFlags => names::rename(context, request),

        Opcode::GetAttributes | Opcode::Statx => attributes::get(context, request, reply),
        Opcode::SetAttributes => attributes::set(context, request, reply),
        Opcode::GetXattr => xattrs::get(volume, request, reply),
        Opcode::ListXattrs => xattrs::list(volume, request, reply),
        Opcode::SetXattr => xattrs::set(context, request),
        Opcode::RemoveXattr => Ok(volume.remove_xattr(node, request.fields.name()?)?),

        Opcode::Open => opening::open(context, request, reply),
        Opcode::Create | Opcode::CreateUnnamed => opening::create(context, request, reply),
        Opcode::Release => opening::release(context, request),
        Opcode::OpenDirectory => opening::open_directory(context, request, reply),
        Opcode::ReleaseDirectory => opening::release_directory(context, request),
        Opcode::List | Opcode::ListWithAttributes => listing::list(context, request, reply),

        Opcode::Read => data::read(context, request, reply),
        Opcode::Write => data::write(context, request, reply),
        Opcode::Allocate => data::allocate(context, request),
        Opcode::Seek => data::seek(context, request, reply),
        Opcode::CopyRange => data::copy_range(context, request, reply),

        Opcode::Sync | Opcode::SyncDirectory | Opcode::SyncAll | Opcode::Destroy => Ok(volume.sync()?),
        Opcode::Space => space(context, reply),
        Opcode::Ioctl => ioctl::answer(context, request, reply),
        // The kernel remembers this answer, and stops sending flushes, polls and interrupts.
        Opcode::Init | Opcode::Other => Err(Errno(libc::ENOSYS)),
    }
}

fn forget(context: &Context, Request { opcode, node, mut fields, .. }: Request) -> Outcome {
    if opcode == Opcode::Forget {
        context.forget(node, fields.u64()?);
        return Ok(());
    }
    let count = fields.u32()?;
    fields.skip(4)?;
    for _ in 0..count {
        context.forget(fields.node()?, fields.u64()?);
    }
    Ok(())
}

fn space(context: &Context, reply: &mut Reply) -> Outcome {
    let space = context.volume.space();
    let free_blocks = space.free_bytes / BLOCK_BYTES;
    let unused_blocks = (space.total_bytes.saturating_sub(space.used_bytes) / BLOCK_BYTES).max(free_blocks);
    // There is no table of inodes to run out of, which counts of 0 say by convention.
    reply.u64(space.total_bytes / BLOCK_BYTES).u64(unused_blocks).u64(free_blocks).u64(0).u64(0);
    reply.u32(BLOCK_BYTES as u32).u32(NAME_BYTES_MAX as u32).u32(BLOCK_BYTES as u32).zeros(28);
    Ok(())
}
