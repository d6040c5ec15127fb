//! Hard links.
//!
//! A file with several names lives at a place of its own. Each name, an *alias*, is a record that holds the id of that
//! place, and a mark in the index by which work on a whole tree finds it.

use std::ffi::OsStr;

use super::{Home, Parcel, Slot, Transaction};
use crate::schema::{Family, Mark, Record};
use crate::{Attributes, Error, NodeId, Result, Volume};

impl Volume {
    /// Gives a file another name, and counts one more use of its node.
    ///
    /// # Errors
    /// [`Error::Exists`], [`Error::LinkToDirectory`], [`Error::CrossesSnapshot`], [`Error::TooManyLinks`], or
    /// [`Error::NotFound`] if the file has been removed.
    pub fn link(&self, node: NodeId, parent: NodeId, name: impl AsRef<OsStr>) -> Result<Attributes> {
        let slot = Slot::given(parent, name)?;
        if self.hold(parent, &slot.name)?.is_some() {
            return Err(Error::Exists);
        }
        self.prefetch_parcel(node)?;
        self.unpin(node)?;
        self.transact_for_node(self.stamp(), |transaction| transaction.link(node, slot).map(|()| node))
    }
}

impl Transaction<'_> {
    pub(crate) fn link(&mut self, id: NodeId, slot: Slot) -> Result<()> {
        self.require_free(&slot)?;
        let node = self.table.node(id)?;
        if node.inode.is_directory() {
            return Err(Error::LinkToDirectory);
        }
        if node.read_only {
            return Err(Error::CrossesSnapshot);
        }
        let (home, mut inode) = (node.home.clone(), node.inode.clone());
        inode.add_link()?;
        let parcel = match home {
            Home::Linked(_) => Parcel::empty(),
            Home::Hidden(_) if inode.links == 1 => self.pick_up(id)?,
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
        let (parcel, link) = (self.pick_up(id)?, self.serials.take());
        self.put_down(id, parcel, Home::Linked(link))?;
        self.add_alias(name, id, link)
    }

    /// Moves a hard-linked file back to its last name, if that is known, so that clones need not visit it.
    pub(super) fn unshare(&mut self, id: NodeId) -> Result<()> {
        let last = self.table.aliases(id).next().cloned();
        let Some(last) = last.filter(|_| self.inode(id).is_ok_and(|inode| inode.links == 1)) else { return Ok(()) };
        self.remove_alias(&last)?;
        let parcel = self.pick_up(id)?;
        self.put_down(id, parcel, Home::Named(last))
    }

    /// Makes a name lead to a hard-linked node, leaving its link count alone.
    pub(super) fn add_alias(&mut self, slot: Slot, id: NodeId, link: u64) -> Result<()> {
        let place = self.place_of(&slot)?;
        self.batch.put(place.record_key(), Record::encode_link(link));
        self.batch.put(place.prefix(Family::Index), Mark::Link(link).encode());
        self.bind(slot, id)
    }

    /// Removes a name of a hard-linked node, leaving its link count alone.
    pub(super) fn remove_alias(&mut self, slot: &Slot) -> Result<()> {
        let place = self.place_of(slot)?;
        self.batch.delete(place.record_key());
        self.batch.delete(place.prefix(Family::Index));
        self.unbind(slot)
    }

    /// Sets the link count and the change time.
    pub(super) fn set_links(&mut self, id: NodeId, links: u32) -> Result<()> {
        let stamp = self.stamp;
        self.update(id, |inode| {
            (inode.links, inode.changed) = (links, stamp.unwrap_or(inode.changed));
            Ok(())
        })
    }
}
