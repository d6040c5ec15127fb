//! Requests for a file's bytes.

use pandofs_volume::{Allocate, BLOCK_BYTES, Error, NodeId, Privileges};

use super::caller::{self, privileges};
use super::context::Context;
use crate::handles::Handle;
use crate::protocol::{Errno, Outcome, Reply, Request, WRITE_BACK};

/// The read names its caller, which one that fills the page cache never does.
const FOR_CALLER: u32 = 1 << 1;

const DROP_PRIVILEGES: u32 = 1 << 2;

/// The reply to a copy has 32 bits for its length. Stopping at a whole block lets the next call share blocks too.
const COPY_BYTES_MAX: u64 = (1 << 31) - BLOCK_BYTES;

/// A seek does not wait for pages to be dropped if this many threads do already.
const WAITING_THREADS_MAX: usize = 8;

pub(super) fn read(context: &Context, Request { node, mut fields, .. }: Request, reply: &mut Reply) -> Outcome {
    let (offset, length_bytes, flags) = (fields.skip(8)?.u64()?, fields.u32()?, fields.u32()?);
    if flags & FOR_CALLER == 0 {
        context.mappings.admit_read(node, offset..offset + u64::from(length_bytes));
        context.mappings.open_files.page_reads(node).inspect(|page_reads| page_reads.note());
    }
    Ok(reply.fill(length_bytes as usize, |buffer| context.volume.read(node, offset, buffer))?)
}

pub(super) fn write(context: &Context, Request { node, mut fields, .. }: Request, reply: &mut Reply) -> Outcome {
    let (handle, offset, length_bytes, flags) = (Handle(fields.u64()?), fields.u64()?, fields.u32()?, fields.u32()?);
    let open_flags = fields.skip(8)?.u32()? as i32;
    let data = fields.skip(4)?.bytes(length_bytes as usize)?;
    let is_write_back = flags & WRITE_BACK != 0;
    let write = || {
        context.charge(node, (offset % BLOCK_BYTES + u64::from(length_bytes)).next_multiple_of(BLOCK_BYTES))?;
        change(context, node, (flags & DROP_PRIVILEGES != 0).then_some(|| true), |privileges| {
            if open_flags & libc::O_APPEND != 0 && !is_write_back && context.cache.resizes.may_be_outdated(node) {
                return context.volume.append(node, data, privileges).map(drop);
            }
            context.volume.write(node, offset, data, privileges)
        })
    };
    let drop_pages = || {
        let _waiting = context.traffic.waiting.enter();
        context.channel.drop_pages(node, offset..offset + u64::from(length_bytes))
    };
    match context.mappings.open_files.page_reads(node) {
        _ if is_write_back => {
            let written = write();
            context.mappings.note_written_back(node, written.err().map(|errno| errno.0));
            written
        }
        Some(page_reads) => page_reads.exclude(drop_pages, write)?,
        None => write(),
    }?;
    // The kernel follows a synchronous write with an fsync, except on this kind of handle.
    if handle.is_direct() && open_flags & libc::O_DSYNC != 0 {
        context.volume.sync()?;
    }
    reply.u32(length_bytes).u32(0);
    Ok(())
}

pub(super) fn allocate(context: &Context, request: Request) -> Outcome {
    let Request { node, mut fields, .. } = request;
    let (offset, length_bytes, mode) = (fields.skip(8)?.u64()?, fields.u64()?, fields.u32()? as i32);
    let keep_size = mode & libc::FALLOC_FL_KEEP_SIZE != 0;
    let how = match mode & !libc::FALLOC_FL_KEEP_SIZE {
        0 => Allocate::Reserve { keep_size },
        libc::FALLOC_FL_ZERO_RANGE => Allocate::Zero { keep_size },
        libc::FALLOC_FL_PUNCH_HOLE => Allocate::Punch,
        _ => return Err(Errno(libc::EOPNOTSUPP)),
    };
    if how != Allocate::Punch {
        context.charge(node, length_bytes)?;
    }
    change(context, node, Some(|| !caller::is_root(&request)), |privileges| {
        context.volume.allocate(node, offset, length_bytes, how, privileges)
    })
}

pub(super) fn copy_range(context: &Context, request: Request, reply: &mut Reply) -> Outcome {
    let Request { node, mut fields, .. } = request;
    let (offset, target) = (fields.skip(8)?.u64()?, fields.node()?);
    let (target_offset, length_bytes) = (fields.skip(8)?.u64()?, fields.u64()?.min(COPY_BYTES_MAX));
    context.charge(target, length_bytes.min(context.volume.attributes(node)?.size_bytes.saturating_sub(offset)))?;
    let copied_bytes = change(context, target, Some(|| !caller::is_root(&request)), |privileges| {
        context.volume.copy_range(node, offset, target, target_offset, length_bytes, privileges)
    })?;
    reply.u32(copied_bytes as u32).u32(0);
    Ok(())
}

/// Changes a file's bytes. The kernel does not expect that to change the mode, and would go on running the file as
/// setuid, so it is told. `is_unprivileged` is absent if the caller is known to keep such bits.
fn change<T>(
    context: &Context,
    node: NodeId,
    is_unprivileged: Option<impl FnOnce() -> bool>,
    call: impl FnOnce(Privileges) -> pandofs_volume::Result<T>,
) -> Outcome<T> {
    let changes_mode = match is_unprivileged {
        Some(is_unprivileged) => context.volume.attributes(node)?.mode & 0o6000 != 0 && is_unprivileged(),
        None => false,
    };
    let outcome = call(privileges(changes_mode));
    if changes_mode {
        context.channel.drop_attributes(node)?;
    }
    Ok(outcome?)
}

pub(super) fn seek(context: &Context, Request { node, mut fields, .. }: Request, reply: &mut Reply) -> Outcome {
    let (offset, whence) = (fields.skip(8)?.u64()?, fields.u32()? as i32);
    let volume = &context.volume;
    if offset >= volume.attributes(node)?.size_bytes {
        return Err(Error::PastEnd.into());
    }
    reply.u64(match whence {
        libc::SEEK_DATA => end_of_hole(context, node, offset)?.ok_or(Error::PastEnd)?,
        libc::SEEK_HOLE => next_hole(context, node, offset)?,
        _ => return Err(Errno(libc::EINVAL)),
    });
    Ok(())
}

fn next_hole(context: &Context, node: NodeId, mut offset: u64) -> Outcome<u64> {
    let size_bytes = context.volume.attributes(node)?.size_bytes;
    while offset < size_bytes {
        let hole = context.volume.seek_hole(node, offset)?;
        if hole >= size_bytes
            || !context.mappings.may_be_mapped(node)
            || end_of_hole(context, node, hole)? != Some(hole)
        {
            return Ok(hole);
        }
        offset = (hole / BLOCK_BYTES + 1) * BLOCK_BYTES;
    }
    Ok(size_bytes)
}

/// The first byte of data at or after `offset`. What the volume takes for a hole may have been stored into through a
/// mapping, so the kernel is made to write that range back first.
fn end_of_hole(context: &Context, node: NodeId, offset: u64) -> Outcome<Option<u64>> {
    let next_data = || match context.volume.seek_data(node, offset) {
        Err(Error::PastEnd) => Ok(None),
        outcome => Ok(Some(outcome?)),
    };
    let data = next_data()?;
    if data == Some(offset) || !context.mappings.may_be_mapped(node) {
        return Ok(data);
    }
    if context.traffic.waiting.count() >= WAITING_THREADS_MAX {
        // Calling a hole data is always allowed.
        return Ok(Some(offset));
    }
    context.mappings.drop_pages(node, offset..data.unwrap_or(u64::MAX))?;
    next_data()
}
