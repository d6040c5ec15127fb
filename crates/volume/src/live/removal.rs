//! Taking names away: from a file, an empty directory or a whole tree.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use pandofs_store::{Batch, View};

use super::names::slot;
use super::{Home, Slot, Transaction, erase};
use crate::error::unless_damaged;
use crate::schema::{Family, Inode, Mark, Number, Place, marks_below};
use crate::{Error, NodeId, Result, Volume};

const ERASURE_BYTES_MAX: usize = 16 << 10;

/// What becomes of hard-linked files whose names all lie in a tree that is being removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InnerLinks {
    /// They stay, for those who still use the tree.
    Keep,
    /// They go, and the caller erases the whole tree.
    Erase,
}

impl Volume {
    /// Removes a name of anything but a directory. A file stays usable through its node until that is forgotten.
    pub fn unlink(&self, parent: NodeId, name: impl AsRef<OsStr>) -> Result<()> {
        self.remove_name(slot(parent, name)?, false)
    }

    /// Removes an empty directory.
    pub fn remove_directory(&self, parent: NodeId, name: impl AsRef<OsStr>) -> Result<()> {
        self.remove_name(slot(parent, name)?, true)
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

    /// Reads what removing a tree will need, while no lock is held.
    pub(crate) fn prefetch_links(&self, id: NodeId) -> Result<()> {
        let table = self.shared.table.lock();
        if !table.node(id)?.inode.is_directory() {
            return Ok(());
        }
        let (view, place) = (self.shared.store.view(), table.locate(id)?.place);
        drop(table);
        for marked in marks_below(&view, &place) {
            if let Some((_, Mark::Link(link))) = unless_damaged(marked)? {
                unless_damaged(view.get(Place::linked(link).record_key()))?;
            }
        }
        Ok(())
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
        self.remove_leaf(slot, id)?;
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
    fn remove_leaf(&mut self, slot: &Slot, id: NodeId) -> Result<()> {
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

    /// Moves a hard-linked file back to its last name, if that is known, so that clones need not visit it.
    fn unshare(&mut self, id: NodeId) -> Result<()> {
        let last = self.table.aliases(id).next().cloned();
        let Some(last) = last.filter(|_| self.inode(id).is_ok_and(|inode| inode.links == 1)) else { return Ok(()) };
        self.remove_alias(&last)?;
        let parcel = self.lift(id)?;
        self.land(id, parcel, Home::Named(last))
    }

    /// Removes a name and all that lies below it. Returns the nodes elsewhere that lost links.
    pub(crate) fn remove_tree(&mut self, slot: &Slot, id: NodeId) -> Result<Vec<NodeId>> {
        if !self.inode(id)?.is_directory() {
            return self.remove_leaf(slot, id).map(|()| vec![id]);
        }
        self.note_leaving(slot.parent, id)?;
        self.hide_tree(id)
    }

    /// Moves a directory out of sight, to be erased when nothing in it is in use.
    pub(crate) fn hide_tree(&mut self, id: NodeId) -> Result<Vec<NodeId>> {
        let (place, hidden) = (self.table.locate(id)?.place, self.serials.take());
        self.amend(id, |inode| inode.links = 0)?;
        let parcel = self.lift(id)?;
        self.land(id, parcel, Home::Hidden(hidden))?;
        self.cut_links(&place, &Place::hidden(hidden), InnerLinks::Keep)
    }

    /// Removes the names of hard-linked files from a tree that the store shows at `was` and the batch has moved to
    /// `is`. Returns the nodes that lost links. Damage is passed over, so that a damaged tree can be removed.
    pub(crate) fn cut_links(&mut self, was: &Place, is: &Place, inner: InnerLinks) -> Result<Vec<NodeId>> {
        let view = self.store().view();
        let mut names: BTreeMap<u64, Vec<Place>> = BTreeMap::new();
        for marked in marks_below(&view, was) {
            if let Some((place, Mark::Link(link))) = unless_damaged(marked)? {
                names.entry(link).or_default().extend(place.relative_to(was).map(|relative| is.join(&relative)));
            }
        }
        let (mut changed, mut erasures) = (Vec::new(), Batch::new());
        for (link, places) in names {
            let live = self.table.linked(link).map(|id| self.hold(id)).transpose()?;
            let inode = match live {
                Some(id) => Some(self.inode(id)?.clone()),
                None => unless_damaged(Inode::load(&view, &Place::linked(link), Number::ZERO))?,
            };
            let Some(inode) = inode else { continue };
            let links = inode.links.saturating_sub(places.len() as u32);
            if links == 0 && inner == InnerLinks::Keep {
                continue;
            }
            for place in places.iter().filter(|_| inner == InnerLinks::Keep) {
                self.batch.delete(place.record_key()).delete(place.prefix(Family::Index));
            }
            match live {
                Some(id) => self.cut_live_links(id, is, links)?,
                None if links == 0 => erase_linked(&mut erasures, link, &inode, &places),
                None => self.set_stored_links(link, inode, links),
            }
            changed.extend(live);
            // Nothing visible leads to these files, so they can go in batches that a full volume has room for.
            if erasures.len_bytes() >= ERASURE_BYTES_MAX {
                self.store().write(std::mem::take(&mut erasures))?;
            }
        }
        self.store().write(erasures)?;
        Ok(changed)
    }

    fn cut_live_links(&mut self, id: NodeId, tree: &Place, links_left: u32) -> Result<()> {
        for slot in self.table.aliases(id).cloned().collect::<Vec<Slot>>() {
            if tree.contains(&self.place_of(&slot)?) {
                self.unbind(&slot)?;
            }
        }
        if links_left == 0 { self.orphan(id) } else { self.set_links(id, links_left) }
    }

    fn set_stored_links(&mut self, link: u64, mut inode: Inode, links_left: u32) {
        (inode.links, inode.changed) = (links_left, self.stamp.unwrap_or(inode.changed));
        self.batch.put(Place::linked(link).record_key(), inode.encode(Number::ZERO));
    }
}

fn erase_linked(batch: &mut Batch, link: u64, inode: &Inode, names: &[Place]) {
    for name in names {
        batch.delete(name.record_key()).delete(name.prefix(Family::Index));
    }
    let place = Place::linked(link);
    erase(batch.use_reserve().delete(place.record_key()), &place, inode);
}
