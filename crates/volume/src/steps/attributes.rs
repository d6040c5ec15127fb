//! Changing attributes, extended ones included.

use crate::acl::{self, Acl};
use crate::change::Plan;
use crate::schema::{Inode, SETGID};
use crate::{Error, Kind, NodeId, Privileges, Result, SetAttributes, Timestamp};

/// Whether an extended attribute must exist for it to be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetXattr {
    /// It may or may not.
    Any,
    /// It must not.
    Create,
    /// It must.
    Replace,
}

/// Changes an inode that is in no snapshot. With a stamp, that sets its change time.
pub(crate) fn edit_inode(plan: &mut Plan, id: NodeId, edit: impl FnOnce(&mut Inode) -> Result<()>) -> Result<()> {
    if plan.file(id)?.read_only {
        return Err(Error::Snapshot);
    }
    let stamp = plan.stamp;
    plan.update(id, |inode| edit(inode).map(|()| inode.changed = stamp.unwrap_or(inode.changed)))
}

/// Sets all but the size.
pub(crate) fn set(inode: &mut Inode, set: &SetAttributes) -> Result<()> {
    let new_owner = set.uid.is_some() || set.gid.is_some();
    // Whoever may append may also bring the times up to date, which is all that a kernel does after a write.
    if new_owner || set.mode.is_some() { inode.require_unprotected() } else { inode.require_appendable() }?;
    if !inode.is_directory() && (new_owner || set.privileges == Privileges::Drop) {
        inode.revoke(Privileges::Drop);
    }
    if let Some(mode) = set.mode.filter(|_| inode.kind != Kind::Symlink) {
        inode.mode = mode & 0o7777;
        acl::follow_mode(inode);
    }
    inode.uid = set.uid.unwrap_or(inode.uid);
    inode.gid = set.gid.unwrap_or(inode.gid);
    inode.accessed = set.accessed.map_or(Ok(inode.accessed), Timestamp::checked)?;
    inode.modified = set.modified.map_or(Ok(inode.modified), Timestamp::checked)?;
    Ok(())
}

pub(crate) fn set_xattr(
    inode: &mut Inode,
    name: &[u8],
    value: &[u8],
    how: SetXattr,
    privileges: Privileges,
) -> Result<()> {
    inode.require_unprotected()?;
    match (how, inode.xattr(name)) {
        _ if name == acl::ACCESS || name == acl::DEFAULT => set_acl(inode, name, value, privileges)?,
        (SetXattr::Create, Some(_)) => return Err(Error::Exists),
        (SetXattr::Replace, None) => return Err(Error::NoXattr),
        _ => inode.set_xattr(name, Some(value)),
    }
    inode.check_xattrs()
}

pub(crate) fn remove_xattr(inode: &mut Inode, name: &[u8]) -> Result<()> {
    inode.require_unprotected()?;
    if inode.xattr(name).is_none() && name != acl::ACCESS && name != acl::DEFAULT {
        return Err(Error::NoXattr);
    }
    inode.set_xattr(name, None);
    Ok(())
}

fn set_acl(inode: &mut Inode, name: &[u8], value: &[u8], privileges: Privileges) -> Result<()> {
    match Acl::decode(value)? {
        None => inode.set_xattr(name, None),
        Some(acl) if name == acl::ACCESS => {
            acl.grant(inode);
            if privileges == Privileges::Drop {
                inode.mode &= !SETGID;
            }
        }
        Some(_) if inode.is_directory() => inode.set_xattr(name, Some(value)),
        Some(_) => return Err(Error::AclOnNonDirectory),
    }
    Ok(())
}
