//! Taking names away: from a file, an empty directory or a whole tree.

use std::ffi::OsStr;

use pandofs_store::View;

use super::{Home, Slot, Transaction};
use crate::schema::Place;
use crate::{Error, NodeId, Result, Volume};

impl Volume {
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
        let held = self.hold(slot.parent, &slot.name)?.ok_or(Error::NotFound)?;
        if is_directory {
            self.prefetch_emptiness(held.id)?;
        }
        self.transact(self.stamp(), |transaction| {
            transaction.require_writable_directory(slot.parent)?;
            let id = transaction.child(&slot)?.ok_or(Error::NotFound)?;
            transaction.batch.use_reserve();
            transaction.remove_checked(&slot, id, is_directory)
        })
    }

    /// Learns whether a directory is empty while no lock is held.
    fn prefetch_emptiness(&self, id: NodeId) -> Result<()> {
        let mut table = self.shared.table.lock();
        if table.directory(id)?.unseen.is_none()
            && self.read_below(&mut table, id, |view, place, _| is_empty(view, place))?
        {
            table.directory_mut(id)?.unseen = Some(0);
        }
        Ok(())
    }
}

fn is_empty(view: &View, place: &Place) -> Result<bool> {
    Ok(view.prefix(place.child_key(b"")).next_entry()?.is_none())
}

impl Transaction<'_> {
    /// Removes a name under the rules of `unlink`, or of `rmdir`.
    pub(super) fn remove_checked(&mut self, slot: &Slot, id: NodeId, expect_directory: bool) -> Result<()> {
        let node = self.table.node(id)?;
        match (node.inode.is_directory(), expect_directory) {
            (true, false) => return Err(Error::IsDirectory),
            (false, true) => return Err(Error::NotDirectory),
            _ if node.read_only => return Err(Error::Snapshot),
            (true, true) if !self.is_empty(id)? => return Err(Error::NotEmpty),
            _ => {}
        }
        self.remove_childless(slot, id)?;
        self.unshare(id)
    }

    pub(crate) fn is_empty(&self, id: NodeId) -> Result<bool> {
        let directory = self.table.directory(id)?;
        match directory.unseen {
            _ if !directory.children().is_empty() => Ok(false),
            Some(unseen) => Ok(unseen == 0),
            None => is_empty(&self.store().view(), &self.table.locate(id)?.place),
        }
    }

    /// Removes the name of a file or of an empty directory.
    fn remove_childless(&mut self, slot: &Slot, id: NodeId) -> Result<()> {
        self.note_leaving(slot.parent, id)?;
        let node = self.table.node(id)?;
        if let (Home::Linked(_), links) = (&node.home, node.inode.links) {
            self.remove_alias(slot)?;
            if links > 1 {
                return self.set_links(id, links - 1);
            }
        }
        self.orphan(id)
    }

    /// Removes a name and all that lies below it. Returns the nodes elsewhere that lost links.
    pub(crate) fn remove_tree(&mut self, slot: &Slot, id: NodeId) -> Result<Vec<NodeId>> {
        if !self.inode(id)?.is_directory() {
            return self.remove_childless(slot, id).map(|()| vec![id]);
        }
        let (was, is) = (self.place_of(slot)?, self.hide_tree(slot, id)?);
        self.cut_outer_links(&was, &is)
    }

    /// Moves a directory out of sight, to be erased when nothing in it is in use. Returns its new place.
    pub(crate) fn hide_tree(&mut self, slot: &Slot, id: NodeId) -> Result<Place> {
        self.note_leaving(slot.parent, id)?;
        self.amend(id, |inode| inode.links = 0)?;
        let (parcel, hidden) = (self.pick_up(id)?, self.serials.take());
        self.put_down(id, parcel, Home::Hidden(hidden))?;
        Ok(Place::hidden(hidden))
    }
}
