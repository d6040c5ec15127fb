//! Requests that find, make and move names.

use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Error, Kind, New, NodePath, Rename, Volume};

use super::context::Context;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};

pub(super) fn lookup(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (volume, name) = (&context.volume, request.fields.name()?);
    let behind_door =
        || volume.resolve_at(&NodePath::new(context.jobs.behind_door(request.node, name).ok_or(Error::NotFound)?, ""));
    match volume
        .lookup(request.node, name)
        .or_else(|error| if matches!(error, Error::NotFound) { behind_door() } else { Err(error) })
    {
        Ok(attributes) => {
            context.interest.note_lookup(request.node, attributes.kind);
            reply.entry(&context.numbers.status(attributes))
        }
        Err(Error::NotFound) => reply.absent_entry(),
        Err(error) => return Err(error.into()),
    };
    Ok(())
}

pub(super) fn make_node(Context { volume, numbers, .. }: &Context, request: Request, reply: &mut Reply) -> Outcome {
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
    reply.entry(&numbers.status(volume.make(request.node, name, new, permissions(mode), request.caller(umask))?));
    Ok(())
}

pub(super) fn make_directory(
    Context { volume, numbers, .. }: &Context,
    request: Request,
    reply: &mut Reply,
) -> Outcome {
    let mut fields = request.fields;
    let (mode, umask, name) = (fields.u32()?, fields.u32()?, fields.name()?);
    reply.entry(&numbers.status(volume.make(
        request.node,
        name,
        New::Directory,
        permissions(mode),
        request.caller(umask),
    )?));
    Ok(())
}

pub(super) fn symlink(Context { volume, numbers, .. }: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (name, target) = (request.fields.name()?, request.fields.name()?);
    reply.entry(&numbers.status(volume.make(request.node, name, New::Symlink(target), 0o777, request.caller(0))?));
    Ok(())
}

pub(super) fn read_link(volume: &Volume, request: Request, reply: &mut Reply) -> Outcome {
    reply.bytes(volume.read_link(request.node)?.as_bytes());
    Ok(())
}

pub(super) fn link(Context { volume, numbers, .. }: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (existing, name) = (request.fields.node()?, request.fields.name()?);
    reply.entry(&numbers.status(volume.link(existing, request.node, name)?));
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
    Ok(())
}

/// A mode without its file type.
pub(super) fn permissions(mode: u32) -> u16 {
    (mode & 0o7777) as u16
}
