//! Removing whole trees, and telling what that would free.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Stale;
use crate::error::unless_damaged;
use crate::live::{InnerLinks, Slot, Stamp, Transaction, erase_tree};
use crate::schema::{Family, Inode, Place, links_below};
use crate::{Error, NodeId, Result, StoreError, Volume};

impl Volume {
    /// Removes a file or a whole tree at once, also a snapshot or something damaged, and also from a full volume.
    ///
    /// Nodes in it stay usable, and its space returns when the last of them is forgotten.
    ///
    /// # Errors
    /// [`Error::Invalid`] for the root, or [`Error::Snapshot`] for a part of a snapshot.
    pub fn remove_tree(&self, path: impl AsRef<Path>) -> Result<Stale> {
        let parent = self.hold_parent(NodeId::ROOT, path.as_ref())?;
        let (parent, name) = parent.ok_or(Error::Invalid("the root of a volume cannot be removed"))?;
        let slot = Slot::new(parent.id, name);
        match self.remove_entry(&slot, self.stamp()) {
            Err(Error::Store(StoreError::Full)) => self.remove_in_steps(&slot),
            removed => removed,
        }
    }

    /// Removes a directory that shares more hard-linked files with the outside than one batch has room to change.
    ///
    /// The first step takes it out of sight, and is the removal. What the others leave undone, erasing it makes up for.
    fn remove_in_steps(&self, slot: &Slot) -> Result<Stale> {
        self.transact(self.stamp(), |transaction| {
            transaction.require_writable_directory(slot.parent)?;
            let id = transaction.child(slot)?.ok_or(Error::NotFound)?;
            transaction.inode(id)?.require_directory().map_err(|_| StoreError::Full)?;
            let (hidden, mut changed) = (transaction.hide_tree(slot, id)?, Vec::new());
            transaction.write_removal()?;

            let cut = transaction.cut_links_in_steps(&hidden, InnerLinks::Keep, &mut changed);
            if let Err(error) = cut.and_then(|()| transaction.write_removal()) {
                tracing::warn!(%error, "some link counts stay too high until a removed tree is erased");
                transaction.undo();
            }
            Ok(Stale::of(slot, changed))
        })
    }

    pub(super) fn remove_entry(&self, slot: &Slot, stamp: Stamp) -> Result<Stale> {
        let held = unless_damaged(self.hold(slot.parent, &slot.name))?.flatten();
        held.iter().try_for_each(|held| self.prefetch_links(held.id))?;
        self.transact(stamp, |transaction| {
            transaction.require_writable_directory(slot.parent)?;
            let changed = match unless_damaged(transaction.child(slot))? {
                Some(id) => transaction.remove_tree(slot, id.ok_or(Error::NotFound)?)?,
                None => transaction.remove_unreadable(slot)?,
            };
            transaction.write_removal()?;
            Ok(Stale::of(slot, changed))
        })
    }

    /// How much space removing all these paths would free.
    pub fn exclusive_bytes(&self, paths: &[impl AsRef<Path>]) -> Result<u64> {
        let view = self.view();
        let mut prefixes = Vec::new();
        let mut names = BTreeMap::<u64, BTreeSet<_>>::new();
        for path in paths {
            let tree = view.tree(path)?;
            prefixes.extend([Family::Data, Family::Metadata].map(|family| tree.place().prefix(family)));
            for linked in links_below(view.store(), tree.place()) {
                let (name, link) = linked?;
                names.entry(link).or_default().insert(name);
            }
        }
        for (link, names) in names {
            if Inode::load_linked(view.store(), link)?.links as usize <= names.len() {
                prefixes.push(Place::linked(link).prefix(Family::Data));
            }
        }
        Ok(self.shared.store.exclusive_bytes(&prefixes.iter().map(Vec::as_slice).collect::<Vec<_>>())?)
    }
}

impl Transaction<'_> {
    /// Removes a name whose record cannot be read, with all that it might have. Returns the nodes that lost links.
    fn remove_unreadable(&mut self, slot: &Slot) -> Result<Vec<NodeId>> {
        let (place, mut changed) = (self.place_of(slot)?, Vec::new());
        self.cut_links_in_steps(&place, InnerLinks::Erase, &mut changed)?;
        self.batch.delete(place.record_key()).delete_prefix(place.prefix(Family::Index));
        erase_tree(&mut self.batch, &place);
        self.table.directory_mut(slot.parent)?.unseen = None;
        Ok(changed)
    }
}
