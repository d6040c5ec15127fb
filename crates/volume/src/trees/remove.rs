//! Removing whole trees, and telling what that would free.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Stale;
use crate::error::unless_damaged;
use crate::live::{InnerLinks, Slot, Stamp, erase_tree};
use crate::schema::{Family, Inode, Mark, Place, links_below, marks_below};
use crate::{Error, NodeId, Result, StoreError, Volume};

impl Volume {
    /// Removes a file or a whole tree at once, also a snapshot or something damaged, and also from a full volume.
    ///
    /// Nodes in it stay usable, and its space returns when the last of them is forgotten. If a full volume has no room
    /// to change all the files that are hard-linked from both inside and outside, such names are removed first.
    pub fn remove_tree(&self, path: impl AsRef<Path>) -> Result<Stale> {
        let parent = self.hold_parent(NodeId::ROOT, path.as_ref())?;
        let (parent, name) = parent.ok_or(Error::Invalid("the root of a volume cannot be removed"))?;
        let (slot, mut stale) = (Slot::new(parent.id, name), Stale::default());
        let mut removed = self.remove_entry(slot.clone(), self.stamp());
        if let Err(Error::Store(StoreError::Full)) = removed {
            self.remove_links_below(&slot, &mut stale)?;
            removed = self.remove_entry(slot, self.stamp());
        }
        removed.map(|last| stale.add(last)).map(|()| stale)
    }

    /// Removes the names of hard-linked files from a tree, one by one. Those in snapshots have no name outside.
    fn remove_links_below(&self, slot: &Slot, stale: &mut Stale) -> Result<()> {
        let tree = self.hold(slot.parent, &slot.name)?.ok_or(Error::NotFound)?;
        let place = self.shared.table.lock().locate(tree.id)?.place;
        // A view that stayed would hold on to the space that the removals need.
        let marks = marks_below(&self.shared.store.view(), &place).collect::<Result<Vec<_>>>()?;
        for (name, _) in marks.iter().filter(|(_, mark)| matches!(mark, Mark::Link(_))) {
            let directory = name.parent().relative_to(&place).unwrap_or_default();
            let directory = self.hold_names(tree.id, &directory.names().collect::<Vec<_>>())?;
            match self.remove_entry(Slot::new(directory.id, name.name()), self.stamp()) {
                Err(Error::Snapshot | Error::NotFound) => {}
                removed => stale.add(removed?),
            }
        }
        Ok(())
    }

    pub(super) fn remove_entry(&self, slot: Slot, stamp: Stamp) -> Result<Stale> {
        let held = unless_damaged(self.hold(slot.parent, &slot.name))?.flatten();
        held.iter().try_for_each(|held| self.prefetch_links(held.id))?;
        self.transact(stamp, |transaction| {
            transaction.require_writable_directory(slot.parent)?;
            transaction.batch.use_reserve();
            let changed = match unless_damaged(transaction.child(&slot))? {
                Some(id) => transaction.remove_tree(&slot, id.ok_or(Error::NotFound)?)?,
                None => {
                    // Its record cannot be read, so all that it might have goes.
                    let place = transaction.place_of(&slot)?;
                    let changed = transaction.cut_links(&place, &place, InnerLinks::Erase)?;
                    transaction.batch.delete(place.record_key()).delete_prefix(place.prefix(Family::Index));
                    erase_tree(&mut transaction.batch, &place);
                    transaction.table.directory_mut(slot.parent)?.unseen = None;
                    changed
                }
            };
            Ok(Stale::of(&slot, changed))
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
