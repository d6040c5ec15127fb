//! Reading and changing attributes, extended ones included.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::schema::Inode;
use crate::steps::attributes::{self, edit_inode};
use crate::steps::data::edit_file;
use crate::steps::room::allow_metadata;
use crate::{Attributes, Error, Flags, NodeId, Privileges, Result, SetAttributes, SetXattr, Volume};

impl Volume {
    /// Changes attributes, and returns them all.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] for a time with a billion nanoseconds or more.
    pub fn set_attributes(&self, node: NodeId, set: &SetAttributes) -> Result<Attributes> {
        match set.size_bytes {
            None => self.edit_in_place(node, |inode| attributes::set(inode, set))?,
            Some(size_bytes) => self.change(self.stamp(), |plan| {
                edit_file(plan, node, set.privileges, |file| {
                    file.set_size(size_bytes)?;
                    attributes::set(&mut file.inode, set)
                })
            })?,
        }
        self.attributes(node)
    }

    /// Sets what `chattr` sets.
    pub fn set_flags(&self, node: NodeId, flags: Flags) -> Result<()> {
        self.edit_in_place(node, |inode| {
            inode.flags = flags;
            Ok(())
        })
    }

    /// Makes a change that adds nothing, and so works on a full volume.
    fn edit_in_place(&self, node: NodeId, edit: impl Fn(&mut Inode) -> Result<()>) -> Result<()> {
        self.change(self.stamp(), |plan| {
            allow_metadata(plan);
            edit_inode(plan, node, &edit)
        })
    }

    fn inspect<T>(&self, node: NodeId, look: impl FnOnce(&Inode) -> Result<T>) -> Result<T> {
        look(&self.files().nodes.lock().file(node)?.inode)
    }

    /// Whether a node is a directory that a user without privileges may pass through, by its mode and its ACL.
    #[doc(hidden)]
    pub fn may_search(&self, node: NodeId, user: u32, groups: &[u32]) -> Result<bool> {
        self.inspect(node, |inode| crate::acl::may_search(inode, user, groups))
    }

    /// The target of a symbolic link.
    ///
    /// # Errors
    /// [`Error::Invalid`] for any other kind of file.
    pub fn read_link(&self, node: NodeId) -> Result<OsString> {
        self.inspect(node, |inode| {
            Ok(OsStr::from_bytes(inode.target().ok_or(Error::Invalid("not a symbolic link"))?).into())
        })
    }

    /// The value of an extended attribute.
    ///
    /// # Errors
    /// [`Error::NoXattr`].
    pub fn xattr(&self, node: NodeId, name: impl AsRef<OsStr>) -> Result<Vec<u8>> {
        self.inspect(node, |inode| inode.xattr(name.as_ref().as_bytes()).map(<[u8]>::to_vec).ok_or(Error::NoXattr))
    }

    /// The names of a node's extended attributes, sorted.
    pub fn xattr_names(&self, node: NodeId) -> Result<Vec<OsString>> {
        self.inspect(node, |inode| Ok(inode.xattrs().keys().map(|name| OsStr::from_bytes(name).to_owned()).collect()))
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
        let set = |inode: &mut Inode| attributes::set_xattr(inode, name.as_ref().as_bytes(), value, how, privileges);
        self.change(self.stamp(), |plan| edit_inode(plan, node, set))
    }

    /// Removes an extended attribute. As on ext4, removing an ACL that is not there is no error.
    ///
    /// # Errors
    /// [`Error::NoXattr`].
    pub fn remove_xattr(&self, node: NodeId, name: impl AsRef<OsStr>) -> Result<()> {
        self.edit_in_place(node, |inode| attributes::remove_xattr(inode, name.as_ref().as_bytes()))
    }
}
