//! What differs on a connection that shows only the copy of a job.

use pandofs_volume::NodeId;

use super::context::{Context, Private};
use super::names;
use crate::protocol::{Errno, Opcode, Outcome, Reply, Request};

/// Returns `None` for a request that is answered as on any connection.
pub(super) fn answer(context: &Context, private: &Private, request: Request, reply: &mut Reply) -> Option<Outcome> {
    Some(match request.opcode {
        // The kernel remembers this answer, and from then on opens without asking.
        Opcode::Open | Opcode::OpenDirectory => Err(Errno(libc::ENOSYS)),
        // Some kernels release what a `create` has opened.
        Opcode::Release | Opcode::ReleaseDirectory => Ok(()),
        Opcode::Forget | Opcode::ForgetMany | Opcode::Space | Opcode::SyncAll | Opcode::Destroy | Opcode::Other => {
            return None;
        }
        _ if request.node == NodeId::ROOT => in_root(context, private, request, reply),
        _ => return None,
    })
}

/// The kernel's number for the root is also that of the volume's, which this connection must not show.
fn in_root(context: &Context, private: &Private, mut request: Request, reply: &mut Reply) -> Outcome {
    let status = || {
        let mut root = context.numbers.status(context.volume.attributes(private.tree)?);
        (root.number, root.attributes.mode, root.attributes.uid, root.attributes.gid) = (NodeId::ROOT.0, 0o555, 0, 0);
        Outcome::Ok(root)
    };
    match request.opcode {
        Opcode::Lookup => context.hand_over(names::behind_door(context, request.node, request.fields.name()?)?, reply),
        Opcode::GetAttributes => reply.attributes(&status()?),
        Opcode::Statx => reply.statx(&status()?),
        Opcode::GetXattr => return Err(Errno(libc::ENODATA)),
        _ => return Err(Errno(libc::EACCES)),
    };
    Ok(())
}
