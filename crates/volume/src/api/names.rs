//! Making, linking, moving and removing names.
//!
//! Each call looks its names up first, so that the wait for the device holds up no other writer.

use std::ffi::OsStr;

use pandofs_store::Need;

use super::held::Held;
use crate::nodes::Slot;
use crate::schema::Inode;
use crate::steps::names::require_writable_directory;
use crate::steps::{create, links, removal, rename, room};
use crate::{Attributes, Caller, Error, New, NodeId, Rename, Result, Volume};

impl Volume {
    /// Makes a file of any kind, and counts one use of its node.
    ///
    /// It inherits the group of a setgid directory, and the permissions of a directory's default ACL.
    ///
    /// # Errors
    /// [`Error::Exists`], [`Error::TooManyLinks`], or for a symbolic link's target [`Error::NameTooLong`] or
    /// [`Error::Invalid`].
    pub fn make(
        &self,
        parent: NodeId,
        name: impl AsRef<OsStr>,
        new: New,
        mode: u16,
        caller: Caller,
    ) -> Result<Attributes> {
        let (slot, now) = (Slot::given(parent, name)?, self.clock().now());
        let inode = Inode::new(new, mode, now)?;
        self.require_vacant(&slot)?;
        self.attributes(self.change_for_node(Some(now), |plan| {
            let inode = create::inherit(plan, inode.clone(), parent, caller)?;
            create::create(plan, &slot, inode)
        })?)
    }

    fn require_vacant(&self, slot: &Slot) -> Result<()> {
        Held::child(self, slot.parent, &slot.name)?.map_or(Ok(()), |_| Err(Error::Exists))
    }

    /// Makes a regular file that has no name until [`link`](Volume::link) gives it one, and counts one use of it.
    pub fn make_unnamed(&self, parent: NodeId, mode: u16, caller: Caller) -> Result<Attributes> {
        let now = self.clock().now();
        self.attributes(self.change_for_node(Some(now), |plan| {
            let inode = create::inherit(plan, Inode::new(New::File, mode, now)?, parent, caller)?;
            create::create_unnamed(plan, parent, inode)
        })?)
    }

    /// Gives a file another name, and counts one more use of its node.
    ///
    /// # Errors
    /// [`Error::Exists`], [`Error::LinkToDirectory`], [`Error::CrossesSnapshot`], [`Error::TooManyLinks`], or
    /// [`Error::NotFound`] if the file went with a tree that has been removed.
    pub fn link(&self, node: NodeId, parent: NodeId, name: impl AsRef<OsStr>) -> Result<Attributes> {
        let slot = Slot::given(parent, name)?;
        self.require_vacant(&slot)?;
        self.change_for_node(self.stamp(), |plan| links::link(plan, node, &slot).map(|()| node))?;
        self.hand_out(Held::adopt(self, node))
    }

    /// Removes a name of anything but a directory. A file stays usable through its node until that is forgotten.
    ///
    /// # Errors
    /// [`Error::IsDirectory`].
    pub fn unlink(&self, parent: NodeId, name: impl AsRef<OsStr>) -> Result<()> {
        self.remove_name(Slot::given(parent, name)?, false)
    }

    /// Removes an empty directory.
    ///
    /// # Errors
    /// [`Error::NotEmpty`].
    pub fn remove_directory(&self, parent: NodeId, name: impl AsRef<OsStr>) -> Result<()> {
        self.remove_name(Slot::given(parent, name)?, true)
    }

    fn remove_name(&self, slot: Slot, is_directory: bool) -> Result<()> {
        let _removed = Held::child(self, slot.parent, &slot.name)?.ok_or(Error::NotFound)?;
        self.change(self.stamp(), |plan| {
            require_writable_directory(plan, slot.parent)?;
            let (id, place) = (plan.child(&slot)?.ok_or(Error::NotFound)?, plan.place_of(&slot)?);
            room::allow_removal(plan, id, &place, Need::SharedRemoval)?;
            removal::remove_name(plan, &slot, id, is_directory)
        })
    }

    /// Moves a name. The cost does not depend on how much lies below it.
    ///
    /// A snapshot can be moved as a whole, but not replaced.
    ///
    /// # Errors
    /// [`Error::Exists`], [`Error::NotEmpty`], [`Error::IsDirectory`] or [`Error::NotDirectory`] for what is in the
    /// way, [`Error::TooManyLinks`], or [`Error::Invalid`] for a directory that would lie in itself.
    pub fn rename(
        &self,
        parent: NodeId,
        name: impl AsRef<OsStr>,
        new_parent: NodeId,
        new_name: impl AsRef<OsStr>,
        how: Rename,
    ) -> Result<()> {
        self.move_name(Slot::given(parent, name)?, Slot::given(new_parent, new_name)?, how, None)
    }

    /// Does what [`rename`](Volume::rename) does, and in the same change leaves a whiteout under the old name: the
    /// character device 0:0, by which overlayfs hides a name in its lower layers.
    ///
    /// # Errors
    /// Those of `rename`, and [`Error::Invalid`] for an exchange.
    pub fn rename_with_whiteout(
        &self,
        (parent, name): (NodeId, impl AsRef<OsStr>),
        (new_parent, new_name): (NodeId, impl AsRef<OsStr>),
        how: Rename,
        caller: Caller,
    ) -> Result<()> {
        if how == Rename::Exchange {
            return Err(Error::Invalid("an exchange leaves no name for a whiteout"));
        }
        self.move_name(Slot::given(parent, name)?, Slot::given(new_parent, new_name)?, how, Some(caller))
    }

    fn move_name(&self, from: Slot, to: Slot, how: Rename, whiteout: Option<Caller>) -> Result<()> {
        let _moved = Held::child(self, from.parent, &from.name)?.ok_or(Error::NotFound)?;
        let (_replaced, now) = (Held::child(self, to.parent, &to.name)?, self.clock().now());
        self.change(Some(now), |plan| {
            if let (true, Some(caller)) = (rename::rename(plan, &from, &to, how)?, whiteout) {
                let inode = create::inherit(plan, Inode::new(New::CharDevice(0), 0, now)?, from.parent, caller)?;
                create::create(plan, &from, inode)?;
            }
            Ok(())
        })
    }
}
