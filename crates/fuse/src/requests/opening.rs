//! Opening and releasing.

use pandofs_volume::{Attributes, New, NodeId};

use super::context::Context;
use super::names::permissions;
use crate::handles::Handle;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};

const DIRECT_IO: u32 = 1 << 0;
const KEEP_CACHE: u32 = 1 << 1;
const CACHE_LISTING: u32 = 1 << 3;

pub(super) fn open(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let flags = request.fields.u32()? as i32;
    if flags & libc::O_ACCMODE != libc::O_RDONLY {
        require_writable(&context.volume.attributes(request.node)?, flags)?;
    }
    if flags & (libc::O_ACCMODE | libc::O_DIRECT) == libc::O_RDONLY {
        context.preload.before_reading(request.node, reply);
    } else {
        context.preload.give_up(request.node);
    }
    give_handle(context, [request.node; 2], flags, reply);
    Ok(())
}

/// This is the only chance to stop a writable mapping, whose stores every reader would see in the page cache.
fn require_writable(file: &Attributes, flags: i32) -> Outcome {
    if file.read_only {
        return Err(Errno(libc::EROFS));
    }
    let is_protected = file.flags.immutable || (file.flags.append_only && flags & libc::O_APPEND == 0);
    if is_protected { Err(Errno(libc::EPERM)) } else { Ok(()) }
}

pub(super) fn create(context: &Context, request: Request, reply: &mut Reply) -> Outcome {
    let mut fields = request.fields;
    let (flags, mode, caller) = (fields.u32()? as i32, permissions(fields.u32()?), request.caller(fields.u32()?));
    let file = match request.opcode {
        Opcode::CreateUnnamed => context.volume.make_unnamed(request.node, mode, caller),
        _ => context.volume.make(request.node, fields.skip(4)?.name()?, New::File, mode, caller),
    }?;
    context.hand_over(file, reply);
    if context.skips_open() {
        // Other handles come and go unseen, so this one cannot bypass the page cache.
        reply.u64(0).u32(KEEP_CACHE).u32(0);
    } else {
        give_handle(context, [file.node(), request.node], flags, reply);
    }
    Ok(())
}

/// `place` is the file itself, or the directory in which it has just been made.
fn give_handle(context: &Context, [node, place]: [NodeId; 2], flags: i32, reply: &mut Reply) {
    let handle = context.mappings.open_files.open(node, flags, context.kernel.allows_direct_handles);
    if handle.writes() {
        context.limits.open(node, place);
    }
    reply.u64(handle.0).u32(if handle.is_direct() { KEEP_CACHE | DIRECT_IO } else { KEEP_CACHE }).u32(0);
}

pub(super) fn release(context: &Context, mut request: Request) -> Outcome {
    let handle = Handle(request.fields.u64()?);
    if handle.writes() {
        context.limits.release(request.node);
    }
    context.mappings.open_files.release(request.node, handle);
    Ok(())
}

pub(super) fn open_directory(context: &Context, Request { node, .. }: Request, reply: &mut Reply) -> Outcome {
    context.listings.open(node);
    let unchanged = context.listings.is_as_before(&context.volume.attributes(node)?, context.volume.parent(node)?);
    reply.u64(0).u32(if unchanged { CACHE_LISTING | KEEP_CACHE } else { CACHE_LISTING }).u32(0);
    Ok(())
}

pub(super) fn release_directory(context: &Context, request: Request) -> Outcome {
    context.listings.release(request.node);
    Ok(())
}
