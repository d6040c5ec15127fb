//! Requests for a file's bytes.

use pandofs_volume::{Allocate, BLOCK_BYTES, Error, NodeId, Privileges};

use super::{Counted, privileges};
use crate::handles::Handle;
use crate::protocol::{Errno, Outcome, Reply, Request};
use crate::server::Shared;

/// The read names its caller, which one that fills the page cache never does.
const FOR_CALLER: u32 = 1 << 1;

/// The write is of pages that were dirtied through a mapping.
const WRITE_BACK: u32 = 1 << 0;
const DROP_PRIVILEGES: u32 = 1 << 2;

/// The reply to a copy has 32 bits for its length. Stopping at a whole block lets the next call share blocks too.
const COPY_BYTES_MAX: u64 = (1 << 31) - BLOCK_BYTES;

/// A seek does not wait for pages to be dropped if this many threads do already.
const WAITING_THREADS_MAX: usize = 8;

pub(super) fn read(shared: &Shared, Request { node, mut fields, .. }: Request, reply: &mut Reply) -> Outcome {
    let (offset, length_bytes, flags) = (fields.skip(8)?.u64()?, fields.u32()?, fields.u32()?);
    if flags & FOR_CALLER == 0
        && let Some(page_reads) = shared.open_files.page_reads(node)
    {
        page_reads.note();
    }
    Ok(reply.fill(length_bytes as usize, |buffer| shared.volume.read(node, offset, buffer))?)
}

pub(super) fn write(shared: &Shared, Request { node, mut fields, .. }: Request, reply: &mut Reply) -> Outcome {
    let (handle, offset, length_bytes, flags) = (Handle(fields.u64()?), fields.u64()?, fields.u32()?, fields.u32()?);
    let open_flags = fields.skip(8)?.u32()? as i32;
    let data = fields.skip(4)?.bytes(length_bytes as usize)?;
    let is_write_back = flags & WRITE_BACK != 0;
    let _serving = is_write_back.then(|| Counted::new(&shared.unawaited));
    let write = || {
        change(shared, node, flags & DROP_PRIVILEGES != 0, |privileges| {
            shared.volume.write(node, offset, data, privileges)
        })
    };
    let drop_pages = || {
        let _waiting = Counted::new(&shared.waiting_for_pages);
        shared.channel.drop_pages(node, offset..offset + u64::from(length_bytes))
    };
    match shared.open_files.page_reads(node) {
        Some(page_reads) if !is_write_back => page_reads.exclude(drop_pages, write)?,
        _ => write(),
    }?;
    // The kernel follows a synchronous write with an fsync, except on this kind of handle.
    if handle.is_direct() && open_flags & libc::O_DSYNC != 0 {
        shared.volume.sync()?;
    }
    reply.u32(length_bytes).u32(0);
    Ok(())
}

pub(super) fn allocate(shared: &Shared, Request { node, uid, mut fields, .. }: Request) -> Outcome {
    let (offset, length_bytes, mode) = (fields.skip(8)?.u64()?, fields.u64()?, fields.u32()? as i32);
    let keep_size = mode & libc::FALLOC_FL_KEEP_SIZE != 0;
    let how = match mode & !libc::FALLOC_FL_KEEP_SIZE {
        0 => Allocate::Reserve { keep_size },
        libc::FALLOC_FL_ZERO_RANGE => Allocate::Zero { keep_size },
        libc::FALLOC_FL_PUNCH_HOLE => Allocate::Punch,
        _ => return Err(Errno(libc::EOPNOTSUPP)),
    };
    change(shared, node, uid != 0, |privileges| shared.volume.allocate(node, offset, length_bytes, how, privileges))
}

pub(super) fn copy_range(
    shared: &Shared,
    Request { node, uid, mut fields, .. }: Request,
    reply: &mut Reply,
) -> Outcome {
    let (offset, target) = (fields.skip(8)?.u64()?, fields.node()?);
    let (target_offset, length_bytes) = (fields.skip(8)?.u64()?, fields.u64()?.min(COPY_BYTES_MAX));
    let copied_bytes = change(shared, target, uid != 0, |privileges| {
        shared.volume.copy_range(node, offset, target, target_offset, length_bytes, privileges)
    })?;
    reply.u32(copied_bytes as u32).u32(0);
    Ok(())
}

/// Changes a file's bytes. The kernel does not expect that to change the mode, and would go on running the file as
/// setuid, so it is told.
fn change<T>(
    shared: &Shared,
    node: NodeId,
    unprivileged: bool,
    call: impl FnOnce(Privileges) -> pandofs_volume::Result<T>,
) -> Outcome<T> {
    let changes_mode = unprivileged && shared.volume.attributes(node)?.mode & 0o6000 != 0;
    let outcome = call(privileges(unprivileged));
    if changes_mode {
        shared.channel.drop_attributes(node)?;
    }
    Ok(outcome?)
}

pub(super) fn seek(shared: &Shared, Request { node, mut fields, .. }: Request, reply: &mut Reply) -> Outcome {
    let (offset, whence) = (fields.skip(8)?.u64()?, fields.u32()? as i32);
    let volume = &shared.volume;
    if offset >= volume.attributes(node)?.size_bytes {
        return Err(Error::PastEnd.into());
    }
    reply.u64(match whence {
        libc::SEEK_DATA => end_of_hole(shared, node, offset)?.ok_or(Error::PastEnd)?,
        libc::SEEK_HOLE => next_hole(shared, node, offset)?,
        _ => return Err(Errno(libc::EINVAL)),
    });
    Ok(())
}

fn next_hole(shared: &Shared, node: NodeId, mut offset: u64) -> Outcome<u64> {
    let size_bytes = shared.volume.attributes(node)?.size_bytes;
    while offset < size_bytes {
        let hole = shared.volume.seek_hole(node, offset)?;
        if hole >= size_bytes || !shared.open_files.is_mappable(node) || end_of_hole(shared, node, hole)? != Some(hole)
        {
            return Ok(hole);
        }
        offset = (hole / BLOCK_BYTES + 1) * BLOCK_BYTES;
    }
    Ok(size_bytes)
}

/// The first byte of data at or after `offset`. What the volume takes for a hole may have been stored into through a
/// mapping, so the kernel is made to write that range back first.
fn end_of_hole(shared: &Shared, node: NodeId, offset: u64) -> Outcome<Option<u64>> {
    let next_data = || match shared.volume.seek_data(node, offset) {
        Err(Error::PastEnd) => Ok(None),
        outcome => Ok(Some(outcome?)),
    };
    let data = next_data()?;
    if data == Some(offset) || !shared.open_files.is_mappable(node) {
        return Ok(data);
    }
    let waiting = Counted::new(&shared.waiting_for_pages);
    if waiting.count() > WAITING_THREADS_MAX {
        // Calling a hole data is always allowed.
        return Ok(Some(offset));
    }
    shared.channel.drop_pages(node, offset..data.unwrap_or(u64::MAX))?;
    next_data()
}
