//! Reading and changing attributes, extended ones included.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::acl::{self, Acl};
use crate::schema::{Inode, SETGID};
use crate::{Attributes, Error, Kind, NodeId, Privileges, Result, SetAttributes, Timestamp, Volume};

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

impl Volume {
    /// Changes attributes, and returns them all.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] for a time with a billion nanoseconds or more.
    pub fn set_attributes(&self, node: NodeId, set: &SetAttributes) -> Result<Attributes> {
        let accessed = set.accessed.map(Timestamp::checked).transpose()?;
        let modified = set.modified.map(Timestamp::checked).transpose()?;
        let now = self.shared.clock.now();
        let apply = |inode: &mut Inode| {
            let new_owner = set.uid.is_some() || set.gid.is_some();
            if !inode.is_directory() && (new_owner || set.privileges == Privileges::Drop) {
                inode.revoke(Privileges::Drop);
            }
            if let Some(mode) = set.mode.filter(|_| inode.kind != Kind::Symlink) {
                inode.mode = mode & 0o7777;
                acl::follow_mode(inode);
            }
            inode.uid = set.uid.unwrap_or(inode.uid);
            inode.gid = set.gid.unwrap_or(inode.gid);
            inode.accessed = accessed.unwrap_or(inode.accessed);
            inode.modified = modified.unwrap_or(inode.modified);
            inode.changed = now;
            Ok(())
        };
        match set.size_bytes {
            None => self.edit_inode(node, Some(now), apply),
            Some(size_bytes) => {
                self.edit_file(node, Some(now), set.privileges, None, |file| {
                    file.set_size(size_bytes)?;
                    apply(&mut file.inode)
                })?;
                self.attributes(node)
            }
        }
    }

    /// The target of a symbolic link.
    ///
    /// # Errors
    /// [`Error::Invalid`] for any other kind of file.
    pub fn read_link(&self, node: NodeId) -> Result<OsString> {
        let table = self.shared.table.lock();
        let target = table.node(node)?.inode.target().ok_or(Error::Invalid("not a symbolic link"))?;
        Ok(OsStr::from_bytes(target).to_owned())
    }

    /// The value of an extended attribute.
    ///
    /// # Errors
    /// [`Error::NoXattr`].
    pub fn xattr(&self, node: NodeId, name: impl AsRef<OsStr>) -> Result<Vec<u8>> {
        let table = self.shared.table.lock();
        table.node(node)?.inode.xattr(name.as_ref().as_bytes()).map(<[u8]>::to_vec).ok_or(Error::NoXattr)
    }

    /// The names of a node's extended attributes, sorted.
    pub fn xattr_names(&self, node: NodeId) -> Result<Vec<OsString>> {
        let table = self.shared.table.lock();
        Ok(table.node(node)?.inode.xattrs().keys().map(|name| OsStr::from_bytes(name).to_owned()).collect())
    }

    /// Sets an extended attribute. An access ACL sets the mode too, and with [`Privileges::Drop`] clears setgid.
    ///
    /// # Errors
    /// [`Error::Exists`] or [`Error::NoXattr`] as `how` demands, [`Error::XattrTooLarge`],
    /// [`Error::AclOnNonDirectory`], or [`Error::Invalid`] for a malformed name or ACL.
    pub fn set_xattr(
        &self,
        node: NodeId,
        name: impl AsRef<OsStr>,
        value: &[u8],
        how: SetXattr,
        privileges: Privileges,
    ) -> Result<()> {
        let (name, now) = (name.as_ref().as_bytes(), self.shared.clock.now());
        let edited = self.edit_inode(node, Some(now), |inode| {
            match (how, inode.xattr(name)) {
                _ if name == acl::ACCESS || name == acl::DEFAULT => set_acl(inode, name, value, privileges)?,
                (SetXattr::Create, Some(_)) => return Err(Error::Exists),
                (SetXattr::Replace, None) => return Err(Error::NoXattr),
                _ => inode.set_xattr(name, Some(value)),
            }
            inode.changed = now;
            inode.check_xattrs()
        });
        edited.map(drop)
    }

    /// Removes an extended attribute. As on ext4, removing an ACL that is not there is no error.
    ///
    /// # Errors
    /// [`Error::NoXattr`].
    pub fn remove_xattr(&self, node: NodeId, name: impl AsRef<OsStr>) -> Result<()> {
        let (name, now) = (name.as_ref().as_bytes(), self.shared.clock.now());
        let edited = self.edit_inode(node, Some(now), |inode| {
            if inode.xattr(name).is_none() && name != acl::ACCESS && name != acl::DEFAULT {
                return Err(Error::NoXattr);
            }
            inode.set_xattr(name, None);
            inode.changed = now;
            Ok(())
        });
        edited.map(drop)
    }

    pub(crate) fn edit_inode(
        &self,
        node: NodeId,
        stamp: super::Stamp,
        edit: impl FnOnce(&mut Inode) -> Result<()>,
    ) -> Result<Attributes> {
        self.transact(stamp, |transaction| {
            if transaction.table.node(node)?.read_only {
                return Err(Error::Snapshot);
            }
            transaction.update(node, edit)?;
            transaction.table.attributes(node)
        })
    }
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
