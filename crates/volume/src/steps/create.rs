//! Making files.

use super::names::{enter, put_down, require_flags, require_free, require_writable_directory};
use super::payload::Payload;
use crate::change::Plan;
use crate::nodes::{Home, Slot};
use crate::schema::{Inode, SETGID};
use crate::{Caller, NodeId, Result, acl};

/// Gives a new inode its owner, and what it inherits from its directory.
pub(crate) fn inherit(plan: &mut Plan, mut inode: Inode, parent: NodeId, caller: Caller) -> Result<Inode> {
    let directory = &plan.file(parent)?.inode;
    (inode.uid, inode.gid) = (caller.uid, caller.gid);
    if directory.mode & SETGID != 0 {
        inode.gid = directory.gid;
        if inode.is_directory() {
            inode.mode |= SETGID;
        }
    }
    acl::inherit(&mut inode, directory, caller.umask);
    Ok(inode)
}

/// Numbers and stores a new, empty inode.
pub(crate) fn create(plan: &mut Plan, slot: &Slot, mut inode: Inode) -> Result<NodeId> {
    require_free(plan, slot)?;
    let serial = plan.serial();
    inode.number = plan.file(slot.parent)?.inode.number.for_child(serial);
    let id = plan.insert(inode, true)?;
    enter(plan, slot.clone(), id, Payload::default()).map(|()| id)
}

/// The same for one that belongs with a directory but has no name in it yet.
pub(crate) fn create_unnamed(plan: &mut Plan, parent: NodeId, mut inode: Inode) -> Result<NodeId> {
    require_writable_directory(plan, parent)?;
    require_flags(plan, parent, Inode::require_appendable)?;
    let serial = plan.serial();
    (inode.number, inode.links) = (plan.file(parent)?.inode.number.for_child(serial), 0);
    create_hidden(plan, inode)
}

/// Stores a new, empty inode that has a number but no name.
pub(crate) fn create_hidden(plan: &mut Plan, inode: Inode) -> Result<NodeId> {
    let (id, hidden) = (plan.insert(inode, true)?, plan.serial());
    put_down(plan, id, Payload::default(), Home::Hidden(hidden)).map(|()| id)
}
