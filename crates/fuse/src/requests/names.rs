//! Requests that find, make and move names.

use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Error, Kind, New, Rename, Volume};

use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};
use crate::server::Shared;

pub(super) fn lookup(shared: &Shared, mut request: Request, reply: &mut Reply) -> Outcome {
    match shared.volume.lookup(request.node, request.fields.name()?) {
        Ok(attributes) => {
            shared.interest.note_lookup(attributes.kind);
            reply.entry(&attributes)
        }
        Err(Error::NotFound) => reply.absent_entry(),
        Err(error) => return Err(error.into()),
    };
    Ok(())
}

pub(super) fn make_node(volume: &Volume, request: Request, reply: &mut Reply) -> Outcome {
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
    reply.entry(&volume.make(request.node, name, new, permissions(mode), request.caller(umask))?);
    Ok(())
}

pub(super) fn make_directory(volume: &Volume, request: Request, reply: &mut Reply) -> Outcome {
    let mut fields = request.fields;
    let (mode, umask, name) = (fields.u32()?, fields.u32()?, fields.name()?);
    reply.entry(&volume.make(request.node, name, New::Directory, permissions(mode), request.caller(umask))?);
    Ok(())
}

pub(super) fn symlink(volume: &Volume, mut request: Request, reply: &mut Reply) -> Outcome {
    let (name, target) = (request.fields.name()?, request.fields.name()?);
    reply.entry(&volume.make(request.node, name, New::Symlink(target), 0o777, request.caller(0))?);
    Ok(())
}

pub(super) fn read_link(volume: &Volume, request: Request, reply: &mut Reply) -> Outcome {
    reply.bytes(volume.read_link(request.node)?.as_bytes());
    Ok(())
}

pub(super) fn link(volume: &Volume, mut request: Request, reply: &mut Reply) -> Outcome {
    let (existing, name) = (request.fields.node()?, request.fields.name()?);
    reply.entry(&volume.link(existing, request.node, name)?);
    Ok(())
}

pub(super) fn rename(shared: &Shared, Request { opcode, node, mut fields, .. }: Request) -> Outcome {
    let new_parent = fields.node()?;
    let mut flags = 0;
    if opcode == Opcode::RenameWithFlags {
        flags = fields.u32()?;
        fields.skip(4)?;
    }
    let how = match flags {
        0 => Rename::Replace,
        libc::RENAME_NOREPLACE => Rename::NoReplace,
        libc::RENAME_EXCHANGE => Rename::Exchange,
        _ => return Err(Errno(libc::EINVAL)),
    };
    let (name, new_name) = (fields.name()?, fields.name()?);
    shared.volume.rename(node, name, new_parent, new_name, how)?;
    shared.renames.note((node, name), (new_parent, new_name));
    if flags == libc::RENAME_EXCHANGE {
        shared.renames.note((new_parent, new_name), (node, name));
    }
    Ok(())
}

/// A mode without its file type.
pub(super) fn permissions(mode: u32) -> u16 {
    (mode & 0o7777) as u16
}
