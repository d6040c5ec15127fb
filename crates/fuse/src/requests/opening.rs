//! Opening and releasing.

use pandofs_volume::{New, NodeId};

use super::names::permissions;
use crate::handles::Handle;
use crate::preload;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};
use crate::server::Shared;

const DIRECT_IO: u32 = 1 << 0;
const KEEP_CACHE: u32 = 1 << 1;
const CACHE_LISTING: u32 = 1 << 3;

pub(super) fn open(shared: &Shared, mut request: Request, reply: &mut Reply) -> Outcome {
    let flags = request.fields.u32()? as i32;
    // This is the only chance to stop a writable mapping, whose stores every reader would see in the page cache.
    if flags & libc::O_ACCMODE != libc::O_RDONLY && shared.volume.attributes(request.node)?.read_only {
        return Err(Errno(libc::EROFS));
    }
    if flags & (libc::O_ACCMODE | libc::O_DIRECT) == libc::O_RDONLY {
        preload::before_reading(shared, request.node, reply);
    } else {
        shared.preload.give_up(request.node);
    }
    give_handle(shared, request.node, flags, reply);
    Ok(())
}

pub(super) fn create(shared: &Shared, request: Request, reply: &mut Reply) -> Outcome {
    let mut fields = request.fields;
    let (flags, mode, caller) = (fields.u32()? as i32, permissions(fields.u32()?), request.caller(fields.u32()?));
    let file = match request.opcode {
        Opcode::CreateUnnamed => shared.volume.make_unnamed(request.node, mode, caller),
        _ => shared.volume.make(request.node, fields.skip(4)?.name()?, New::File, mode, caller),
    }?;
    give_handle(shared, file.node(), flags, reply.entry(&file));
    Ok(())
}

fn give_handle(shared: &Shared, node: NodeId, flags: i32, reply: &mut Reply) {
    let handle = shared.open_files.open(node, flags, shared.kernel.allows_direct_handles);
    reply.u64(handle.0).u32(if handle.is_direct() { KEEP_CACHE | DIRECT_IO } else { KEEP_CACHE }).u32(0);
}

pub(super) fn release(shared: &Shared, mut request: Request) -> Outcome {
    shared.open_files.release(request.node, Handle(request.fields.u64()?));
    Ok(())
}

pub(super) fn open_directory(shared: &Shared, Request { node, .. }: Request, reply: &mut Reply) -> Outcome {
    let unchanged = shared.listings.reopen(&shared.volume.attributes(node)?, shared.volume.parent(node)?);
    reply.u64(0).u32(if unchanged { CACHE_LISTING | KEEP_CACHE } else { CACHE_LISTING }).u32(0);
    Ok(())
}
