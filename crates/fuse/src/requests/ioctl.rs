//! The ioctls: a command's way in, and the flags of `chattr`. The kernel has checked who may set those.

use pandofs_volume::{Flags, Kind, NodeId};

use super::caller;
use super::context::Context;
use crate::CONTAINER_LABEL;
use crate::control::{OFFER_IOCTL, TICKET_IOCTL};
use crate::protocol::{Errno, Outcome, Reply, Request};

const GET_FLAGS: u32 = libc::FS_IOC_GETFLAGS as u32;
const SET_FLAGS: u32 = libc::FS_IOC_SETFLAGS as u32;
/// `struct fsxattr`: a word of flags, then project quotas and hints for allocation, which pandofs lacks.
type Extended = [u32; 7];
const GET_EXTENDED: u32 = rustix::ioctl::opcode::read::<Extended>(b'X', 31);
const SET_EXTENDED: u32 = rustix::ioctl::opcode::write::<Extended>(b'X', 32);

/// The bits for immutable and append-only in each of the two interfaces.
const FLAG_BITS: [u32; 2] = [0x10, 0x20];
const EXTENDED_BITS: [u32; 2] = [0x08, 0x10];

pub(super) fn answer(context: &Context, request: Request, reply: &mut Reply) -> Outcome {
    let Request { node, mut fields, .. } = request;
    let command = fields.skip(12)?.u32()?;
    let room_bytes = fields.skip(12)?.u32()? as usize;
    reply.zeros(16);
    match command {
        TICKET_IOCTL | OFFER_IOCTL if is_confined(context, &request)? => return Err(Errno(libc::EPERM)),
        TICKET_IOCTL => _ = reply.bytes(context.control.issue_ticket()?.as_flattened()),
        OFFER_IOCTL => {
            context.control.take_offer(caller::process(&request).ok_or(Errno(libc::ESRCH))?, fields.u32()?)?
        }
        GET_FLAGS | GET_EXTENDED => {
            let flags = context.volume.attributes(node)?.flags;
            let [immutable, append_only] = if command == GET_FLAGS { FLAG_BITS } else { EXTENDED_BITS };
            reply.u32((u32::from(flags.immutable) * immutable) | (u32::from(flags.append_only) * append_only));
            reply.zeros(room_bytes.min(size_of::<Extended>()).saturating_sub(4));
        }
        SET_FLAGS => set_flags(context, node, fields.u32()?, FLAG_BITS)?,
        SET_EXTENDED => {
            let word = fields.u32()?;
            if fields.bytes(16)?.iter().any(|&byte| byte != 0) {
                return Err(Errno(libc::EOPNOTSUPP));
            }
            set_flags(context, node, word, EXTENDED_BITS)?;
        }
        _ => return Err(Errno(libc::ENOTTY)),
    }
    Ok(())
}

/// Whether a command comes from a container. A command can reach the whole volume, which a container's root user must not.
fn is_confined(context: &Context, request: &Request) -> Outcome<bool> {
    let branches = context.volume.branches_above(request.node)?;
    let is_in_container = branches.iter().any(|(_, terms)| terms.labels.contains_key(CONTAINER_LABEL));
    // What has lost its name may have been in one. This is asked second, since that can happen at any moment.
    let found = context.volume.attributes(request.node)?;
    let may_have_been = found.links == 0 || found.kind != Kind::Directory;
    Ok((is_in_container || may_have_been) && !caller::shares_mounts(request))
}

fn set_flags(context: &Context, node: NodeId, word: u32, [immutable, append_only]: [u32; 2]) -> Outcome {
    // Only `open` can keep a protected file from being mapped and stored to.
    if word & !(immutable | append_only) != 0 || (word != 0 && context.skips_open()) {
        return Err(Errno(libc::EOPNOTSUPP));
    }
    // Afterwards the volume would refuse what programs have already stored.
    if word != 0 && context.mappings.open_files.is_mappable(node) {
        context.mappings.drop_pages(node, 0..u64::MAX)?;
    }
    context.volume.set_flags(node, Flags { immutable: word & immutable != 0, append_only: word & append_only != 0 })?;
    Ok(context.channel.drop_attributes(node)?)
}
