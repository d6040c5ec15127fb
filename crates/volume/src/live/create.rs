//! Making files.

use std::ffi::OsStr;

use super::{Home, Parcel, Slot, Transaction};
use crate::schema::{Inode, SETGID};
use crate::{Attributes, Caller, Error, New, NodeId, Result, Volume, acl};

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
        let (slot, now) = (Slot::given(parent, name)?, self.shared.clock.now());
        let inode = Inode::new(new, mode, now)?;
        if self.hold(parent, &slot.name)?.is_some() {
            return Err(Error::Exists);
        }
        self.transact_for_node(Some(now), |transaction| {
            let inode = inherit(inode, transaction.inode(parent)?, caller);
            transaction.create(slot, inode)
        })
    }

    /// Makes a regular file that has no name until [`link`](Volume::link) gives it one, and counts one use of it.
    pub fn make_unnamed(&self, parent: NodeId, mode: u16, caller: Caller) -> Result<Attributes> {
        let now = self.shared.clock.now();
        self.transact_for_node(Some(now), |transaction| {
            transaction.require_writable_directory(parent)?;
            let serial = transaction.serials.take();
            let directory = transaction.inode(parent)?;
            let mut inode = inherit(Inode::new(New::File, mode, now)?, directory, caller);
            (inode.number, inode.links) = (directory.number.for_child(serial), 0);
            transaction.create_hidden(inode)
        })
    }
}

fn inherit(mut inode: Inode, directory: &Inode, caller: Caller) -> Inode {
    (inode.uid, inode.gid) = (caller.uid, caller.gid);
    if directory.mode & SETGID != 0 {
        inode.gid = directory.gid;
        if inode.is_directory() {
            inode.mode |= SETGID;
        }
    }
    acl::inherit(&mut inode, directory, caller.umask);
    inode
}

impl Transaction<'_> {
    /// Numbers and stores a new, empty inode.
    pub(crate) fn create(&mut self, slot: Slot, mut inode: Inode) -> Result<NodeId> {
        self.require_free(&slot)?;
        let serial = self.serials.take();
        inode.number = self.inode(slot.parent)?.number.for_child(serial);
        let id = self.insert_empty(inode)?;
        self.enter(slot, id, Parcel::empty())?;
        Ok(id)
    }

    /// Stores a new, empty inode that has a number but no name.
    pub(crate) fn create_hidden(&mut self, inode: Inode) -> Result<NodeId> {
        let (id, hidden) = (self.insert_empty(inode)?, self.serials.take());
        self.put_down(id, Parcel::empty(), Home::Hidden(hidden))?;
        Ok(id)
    }

    fn insert_empty(&mut self, inode: Inode) -> Result<NodeId> {
        let id = self.insert(inode)?;
        if let Ok(directory) = self.table.directory_mut(id) {
            directory.unseen = Some(0);
        }
        Ok(id)
    }
}
