//! Requests for extended attributes, which include ACLs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{SetXattr, Volume};

use super::caller::{self, privileges};
use super::context::Context;
use crate::protocol::{Errno, Outcome, Reply, Request};

const DROP_SETGID: u32 = 1 << 0;

/// The kernel checks who may write to these, and to no others.
const NAMESPACES: [&str; 3] = ["user.", "trusted.", "security."];
const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

pub(super) fn get(volume: &Volume, mut request: Request, reply: &mut Reply) -> Outcome {
    let (room_bytes, name) = (request.fields.u32()?, request.fields.skip(4)?.name()?);
    size_or_value(&volume.xattr(request.node, name)?, room_bytes, reply)
}

pub(super) fn list(volume: &Volume, mut request: Request, reply: &mut Reply) -> Outcome {
    let mut names = volume.xattr_names(request.node)?;
    let is_trusted = |name: &OsString| name.as_bytes().starts_with(b"trusted.");
    if names.iter().any(is_trusted) && !caller::is_root(&request) {
        names.retain(|name| !is_trusted(name));
    }
    let list: Vec<u8> = names.iter().flat_map(|name| name.as_bytes().iter().copied().chain([0])).collect();
    size_or_value(&list, request.fields.u32()?, reply)
}

/// A caller that offers no room is asking how much it needs.
fn size_or_value(value: &[u8], room_bytes: u32, reply: &mut Reply) -> Outcome {
    match room_bytes as usize {
        0 => reply.u32(value.len() as u32).u32(0),
        room_bytes if room_bytes >= value.len() => reply.bytes(value),
        _ => return Err(Errno(libc::ERANGE)),
    };
    Ok(())
}

pub(super) fn set(context: &Context, Request { node, mut fields, .. }: Request) -> Outcome {
    let (length_bytes, flags) = (fields.u32()?, fields.u32()?);
    let mut more_flags = 0;
    if context.kernel.extended_setxattr {
        more_flags = fields.u32()?;
        fields.skip(4)?;
    }
    let (name, value) = (fields.name()?, fields.bytes(length_bytes as usize)?);
    let in_namespace = NAMESPACES.iter().any(|namespace| name.as_bytes().starts_with(namespace.as_bytes()));
    if !in_namespace && !ACLS.iter().any(|&acl| name == acl) {
        return Err(Errno(libc::EOPNOTSUPP));
    }
    let how = match flags as i32 {
        0 => SetXattr::Any,
        libc::XATTR_CREATE => SetXattr::Create,
        libc::XATTR_REPLACE => SetXattr::Replace,
        _ => return Err(Errno(libc::EINVAL)),
    };
    context.limits.charge(node, (name.len() + value.len()) as u64)?;
    Ok(context.volume.set_xattr(node, name, value, how, privileges(more_flags & DROP_SETGID != 0))?)
}
