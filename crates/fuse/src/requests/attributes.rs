//! Requests for a node's attributes.

use pandofs_volume::{Kind, SetAttributes, Timestamp};

use super::caller::{self, privileges};
use super::context::Context;
use super::names::permissions;
use crate::protocol::{Fields, Opcode, Outcome, Reply, Request};

const MODE: u32 = 1 << 0;
const UID: u32 = 1 << 1;
const GID: u32 = 1 << 2;
const SIZE: u32 = 1 << 3;
const ACCESSED: u32 = 1 << 4;
const MODIFIED: u32 = 1 << 5;
const ACCESSED_NOW: u32 = 1 << 7;
const MODIFIED_NOW: u32 = 1 << 8;
const DROP_PRIVILEGES: u32 = 1 << 11;

pub(super) fn get(context: &Context, request: Request, reply: &mut Reply) -> Outcome {
    let status = context.numbers.status(context.volume.attributes(request.node)?);
    match request.opcode {
        Opcode::Statx => reply.statx(&status),
        _ => reply.attributes(&status),
    };
    Ok(())
}

pub(super) fn set(context: &Context, mut request: Request, reply: &mut Reply) -> Outcome {
    let (volume, given) = (&context.volume, request.fields.u32()?);
    if given & SIZE != 0 {
        context.preload.give_up(request.node);
    }
    let mut changes = decode(given, request.fields)?;
    if given & (MODE | UID | GID | SIZE | ACCESSED | MODIFIED) == 0 {
        // This is `chown(-1, -1)`, or comes before a write that drops privileges itself. The kernel has checked no
        // permission for it, so a stranger's must change nothing.
        let attributes = volume.attributes(request.node)?;
        if caller::user(&request).is_none_or(|user| user != 0 && user != attributes.uid) {
            reply.attributes(&context.numbers.status(attributes));
            return Ok(());
        }
        changes.privileges = privileges(attributes.kind != Kind::Directory);
    }
    reply.attributes(&context.numbers.status(volume.set_attributes(request.node, &changes)?));
    Ok(())
}

fn decode(given: u32, mut fields: Fields) -> Outcome<SetAttributes> {
    let has = |field: u32| given & field != 0;
    let size_bytes = fields.skip(12)?.u64()?;
    let (accessed_seconds, modified_seconds) = (fields.skip(8)?.u64()?, fields.u64()?);
    let (accessed_nanoseconds, modified_nanoseconds) = (fields.skip(8)?.u32()?, fields.u32()?);
    let (mode, uid, gid) = (fields.skip(4)?.u32()?, fields.skip(4)?.u32()?, fields.u32()?);
    // The kernel's "now" comes from a coarser clock than the volume's, and could lie before an earlier write.
    let now = Timestamp::now();
    let time = |is_now, seconds, nanoseconds| if is_now { now } else { Timestamp { seconds, nanoseconds } };
    Ok(SetAttributes {
        mode: has(MODE).then_some(permissions(mode)),
        uid: has(UID).then_some(uid),
        gid: has(GID).then_some(gid),
        size_bytes: has(SIZE).then_some(size_bytes),
        accessed: has(ACCESSED).then_some(time(has(ACCESSED_NOW), accessed_seconds as i64, accessed_nanoseconds)),
        modified: has(MODIFIED).then_some(time(has(MODIFIED_NOW), modified_seconds as i64, modified_nanoseconds)),
        privileges: privileges(has(DROP_PRIVILEGES)),
    })
}
