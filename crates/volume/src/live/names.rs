//! Giving names: create, link and rename.

use std::ffi::OsStr;

use super::{Home, Parcel, Slot, Stamp, Transaction};
use crate::schema::{Family, Inode, Place, SETGID};
use crate::{Attributes, Caller, Error, New, NodeId, Result, Volume, acl};

/// What a rename does if the new name exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rename {
    /// It replaces a file, or an empty directory with a directory.
    Replace,
    /// It fails.
    NoReplace,
    /// It swaps the two, which may be of any kinds. The new name must exist.
    Exchange,
}

pub(super) fn slot(parent: NodeId, name: impl AsRef<OsStr>) -> Result<Slot> {
    Ok(Slot::new(parent, Place::given_name(name.as_ref())?))
}

impl Volume {
    /// Makes a file of any kind, and counts one use of its node.
    ///
    /// It inherits the group of a setgid directory, and the permissions of a directory's default ACL.
    pub fn make(
        &self,
        parent: NodeId,
        name: impl AsRef<OsStr>,
        new: New,
        mode: u16,
        caller: Caller,
    ) -> Result<Attributes> {
        let (slot, now) = (slot(parent, name)?, self.shared.clock.now());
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

    /// Gives a file another name, and counts one more use of its node.
    pub fn link(&self, node: NodeId, parent: NodeId, name: impl AsRef<OsStr>) -> Result<Attributes> {
        let slot = slot(parent, name)?;
        if self.hold(parent, &slot.name)?.is_some() {
            return Err(Error::Exists);
        }
        self.prefetch_parcel(node)?;
        self.unpin(node)?;
        self.transact_for_node(self.stamp(), |transaction| transaction.link(node, slot).map(|()| node))
    }

    /// Moves a name. The cost does not depend on how much lies below it.
    ///
    /// A snapshot can be moved as a whole, but not replaced.
    pub fn rename(
        &self,
        parent: NodeId,
        name: impl AsRef<OsStr>,
        new_parent: NodeId,
        new_name: impl AsRef<OsStr>,
        how: Rename,
    ) -> Result<()> {
        let (from, to) = (slot(parent, name)?, slot(new_parent, new_name)?);
        let moved = self.hold(parent, &from.name)?.ok_or(Error::NotFound)?;
        let _replaced = self.hold(new_parent, &to.name)?;
        self.prefetch_parcel(moved.id)?;
        self.transact(self.stamp(), |transaction| {
            transaction.require_writable_directory(parent)?;
            transaction.require_writable_directory(new_parent)?;
            let moved = transaction.child(&from)?.ok_or(Error::NotFound)?;
            match (transaction.child(&to)?, how) {
                (None, Rename::Exchange) => Err(Error::NotFound),
                (Some(_), Rename::NoReplace) => Err(Error::Exists),
                (Some(other), _) if other == moved => Ok(()),
                _ if transaction.table.is_within(new_parent, moved) => Err(INTO_ITSELF),
                (Some(other), Rename::Exchange) => transaction.exchange((from, moved), (to, other)),
                (Some(other), _) => {
                    transaction.remove_checked(&to, other, transaction.inode(moved)?.is_directory())?;
                    transaction.move_name(&from, moved, to)
                }
                (None, _) => transaction.move_name(&from, moved, to),
            }
        })
    }

    /// Makes a change that yields a node, and counts a use of that node only if the change is made.
    pub(crate) fn transact_for_node(
        &self,
        stamp: Stamp,
        change: impl FnOnce(&mut Transaction) -> Result<NodeId>,
    ) -> Result<Attributes> {
        self.release_pins_if_scarce();
        self.transact(stamp, |transaction| {
            let id = change(transaction)?;
            transaction.hand_out(id)?;
            transaction.table.attributes(id)
        })
    }
}

const INTO_ITSELF: Error = Error::Invalid("a directory cannot be moved into itself");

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
    /// Checks that a name can be given.
    pub(crate) fn require_free(&mut self, slot: &Slot) -> Result<()> {
        self.require_writable_directory(slot.parent)?;
        if self.child(slot)?.is_some() { Err(Error::Exists) } else { Ok(()) }
    }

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
        self.land(id, Parcel::empty(), Home::Hidden(hidden))?;
        Ok(id)
    }

    fn insert_empty(&mut self, inode: Inode) -> Result<NodeId> {
        let id = self.insert(inode)?;
        if let Ok(directory) = self.table.directory_mut(id) {
            directory.unseen = Some(0);
        }
        Ok(id)
    }

    /// Gives a name to a node that is new, lifted or hard-linked, and records that in the directory.
    pub(crate) fn enter(&mut self, slot: Slot, id: NodeId, parcel: Parcel) -> Result<()> {
        self.note_entering(slot.parent, id)?;
        match self.table.node(id)?.home {
            Home::Linked(link) => self.add_alias(slot, id, link),
            _ => self.land(id, parcel, Home::Named(slot)),
        }
    }

    /// Records in a directory that it gains an entry.
    pub(crate) fn note_entering(&mut self, parent: NodeId, id: NodeId) -> Result<()> {
        let (stamp, is_directory) = (self.stamp, self.inode(id)?.is_directory());
        self.update(parent, |directory| {
            stamp.inspect(|now| directory.touch(*now));
            if is_directory { directory.add_link() } else { Ok(()) }
        })
    }

    /// Records in a directory that it loses an entry.
    pub(super) fn note_leaving(&mut self, parent: NodeId, id: NodeId) -> Result<()> {
        let (stamp, is_directory) = (self.stamp, self.inode(id)?.is_directory());
        self.update(parent, |directory| {
            stamp.inspect(|now| directory.touch(*now));
            if is_directory && directory.links > 2 {
                directory.links -= 1;
            }
            Ok(())
        })
    }

    /// The reverse of [`enter`](Self::enter), for a node that is about to get another name.
    fn leave(&mut self, slot: &Slot, id: NodeId) -> Result<Parcel> {
        self.note_leaving(slot.parent, id)?;
        let node = self.table.node(id)?;
        let changed = self.stamp.filter(|_| !node.read_only).unwrap_or(node.inode.changed);
        if let Home::Linked(_) = node.home {
            self.set_links(id, node.inode.links)?;
            return self.remove_alias(slot).map(|()| Parcel::empty());
        }
        self.amend(id, |inode| inode.changed = changed)?;
        self.lift(id)
    }

    /// Sets the link count and the change time.
    pub(super) fn set_links(&mut self, id: NodeId, links: u32) -> Result<()> {
        let stamp = self.stamp;
        self.update(id, |inode| {
            (inode.links, inode.changed) = (links, stamp.unwrap_or(inode.changed));
            Ok(())
        })
    }

    /// Moves a node to a free name.
    pub(crate) fn move_name(&mut self, from: &Slot, id: NodeId, to: Slot) -> Result<()> {
        if self.table.is_within(to.parent, id) {
            return Err(INTO_ITSELF);
        }
        let parcel = self.leave(from, id)?;
        self.enter(to, id, parcel)
    }

    fn exchange(&mut self, (here, first): (Slot, NodeId), (there, second): (Slot, NodeId)) -> Result<()> {
        if self.table.is_within(here.parent, second) {
            return Err(INTO_ITSELF);
        }
        let mut outward = self.leave(&here, first)?;
        outward.move_ranges(&mut self.batch, Place::hidden(self.serials.take()));
        let inward = self.leave(&there, second)?;
        self.enter(here, second, inward)?;
        self.enter(there, first, outward)
    }

    pub(crate) fn link(&mut self, id: NodeId, slot: Slot) -> Result<()> {
        self.require_free(&slot)?;
        let node = self.table.node(id)?;
        if node.inode.is_directory() {
            return Err(Error::NotPermitted);
        }
        if node.read_only {
            return Err(Error::CrossesSnapshot);
        }
        let (home, mut inode) = (node.home.clone(), node.inode.clone());
        inode.add_link()?;
        let parcel = match home {
            Home::Linked(_) => Parcel::empty(),
            Home::Hidden(_) if inode.links == 1 => self.lift(id)?,
            Home::Named(first) if !self.table.locate(id)?.removed => {
                self.share(first, id)?;
                Parcel::empty()
            }
            _ => return Err(Error::NotFound),
        };
        self.set_links(id, inode.links)?;
        self.enter(slot, id, parcel)
    }

    /// Moves a file that has one name to where several can reach it.
    fn share(&mut self, name: Slot, id: NodeId) -> Result<()> {
        // A place has one mark, so a file that was cloned by itself now ceases to count as a clone.
        if self.inode(id)?.clone_root {
            self.batch.delete(self.place_of(&name)?.prefix(Family::Index));
            self.amend(id, |inode| inode.clone_root = false)?;
        }
        let (parcel, link) = (self.lift(id)?, self.serials.take());
        self.land(id, parcel, Home::Linked(link))?;
        self.add_alias(name, id, link)
    }
}
