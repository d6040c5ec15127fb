//! Requests that find, make and move names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Attributes, Error, Kind, New, NodeId, NodePath, Rename, Volume};

use super::context::Context;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};

pub(super) fn lookup(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (directory, name) = (request.node, request.fields.name()?);
    let found = match context.volume.lookup(directory, name) {
        Err(Error::NotFound) => behind_door(context, directory, name),
        found => found,
    };
    match found {
        Ok(attributes) => {
            context.interest.note_lookup(directory, attributes.kind);
            context.primer.note_lookup(&request, context.hand_over(attributes, reply));
        }
        Err(Error::NotFound) => {
            context.cache.remains.note_absent(directory, name);
            reply.absent_entry();
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

pub(super) fn behind_door(context: &Context, directory: NodeId, name: &OsStr) -> pandofs_volume::Result<Attributes> {
    let tree = context.mount_point.doors.behind(directory, name).ok_or(Error::NotFound)?;
    context.volume.resolve_at(&NodePath::new(tree, ""))
}

pub(super) fn make_node(context: &Context, request: Request, reply: &mut Reply) -> Outcome {
    let mut fields = request.fields;
    let (mode, device, umask) = (fields.u32()?, fields.u32()?, fields.u32()?);
    let name = fields.skip(4)?.name()?;
    let new = match Kind::from_mode(mode) {
        Some(Kind::File) => New::File,
        Some(Kind::Fifo) => New::Fifo,
        Some(Kind::Socket) => New::Socket,
        Some(Kind::CharDevice) => New::CharDevice(device.into()),
        Some(Kind::BlockDevice) => New::BlockDevice(device.into()),
        _ => return Err(Errno(libc::EINVAL)),
    };
    context.hand_over(context.volume.make(request.node, name, new, permissions(mode), request.caller(umask))?, reply);
    Ok(())
}

pub(super) fn make_directory(context: &Context, request: Request, reply: &mut Reply) -> Outcome {
    let mut fields = request.fields;
    let (mode, caller, name) = (permissions(fields.u32()?), request.caller(fields.u32()?), fields.name()?);
    context.hand_over(context.volume.make(request.node, name, New::Directory, mode, caller)?, reply);
    Ok(())
}

pub(super) fn symlink(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (name, target) = (request.fields.name()?, request.fields.name()?);
    context.hand_over(context.volume.make(request.node, name, New::Symlink(target), 0o777, request.caller(0))?, reply);
    Ok(())
}

pub(super) fn read_link(volume: &Volume, request: Request, reply: &mut Reply) -> Outcome {
    reply.bytes(volume.read_link(request.node)?.as_bytes());
    Ok(())
}

pub(super) fn link(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (existing, name) = (request.fields.node()?, request.fields.name()?);
    context.hand_over(context.volume.link(existing, request.node, name)?, reply);
    Ok(())
}

pub(super) fn remove_directory(context: &Context, Request { node, mut fields, .. }: Request) -> Outcome {
    let name = fields.name()?;
    Ok(context
        .jobs
        .unless_needed(&[(node, name)], || context.volume.remove_directory(node, name))
        .ok_or(Errno(libc::EBUSY))??)
}

pub(super) fn rename(context: &Context, request: Request) -> Outcome {
    let Request { opcode, node, mut fields, .. } = request;
    let new_parent = fields.node()?;
    let mut flags = 0;
    if opcode == Opcode::RenameWithFlags {
        flags = fields.u32()?;
        fields.skip(4)?;
    }
    let how = match flags & !libc::RENAME_WHITEOUT {
        0 => Rename::Replace,
        libc::RENAME_NOREPLACE => Rename::NoReplace,
        libc::RENAME_EXCHANGE => Rename::Exchange,
        _ => return Err(Errno(libc::EINVAL)),
    };
    let (name, new_name) = (fields.name()?, fields.name()?);
    let is_exchange = how == Rename::Exchange;
    if context.limits.is_entered(node, new_parent)? || (is_exchange && context.limits.is_entered(new_parent, node)?) {
        return Err(Errno(libc::EXDEV));
    }
    let (from, to) = ((node, name), (new_parent, new_name));
    let rename = || match flags & libc::RENAME_WHITEOUT {
        0 => context.volume.rename(node, name, new_parent, new_name, how),
        _ => context.volume.rename_with_whiteout(from, to, how, request.caller(0)),
    };
    context.jobs.unless_needed(&[from, to], rename).ok_or(Errno(libc::EBUSY))??;
    context.cache.renames.note(from, to);
    if is_exchange {
        context.cache.renames.note(to, from);
    }
    if context.skips_open() && node != new_parent {
        [to].into_iter().chain(is_exchange.then_some(from)).try_for_each(|moved| drop_listing(context, moved))?;
    }
    Ok(())
}

/// A cached listing holds `..`, and without `opendir` nothing else would drop it.
fn drop_listing(context: &Context, (parent, name): (NodeId, &OsStr)) -> Outcome {
    let Ok(moved) = context.volume.lookup(parent, name) else { return Ok(()) };
    context.volume.forget(moved.node(), 1);
    if moved.kind == Kind::Directory {
        context.channel.drop_pages(moved.node(), 0..u64::MAX)?;
    }
    Ok(())
}

/// A mode without its file type.
pub(super) fn permissions(mode: u32) -> u16 {
    (mode & 0o7777) as u16
}
