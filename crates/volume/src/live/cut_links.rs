//! The hard links in a tree that is being removed.

use std::collections::BTreeMap;

use pandofs_store::Batch;

use super::{Observed, Slot, Transaction, erase};
use crate::error::unless_damaged;
use crate::schema::{Family, Inode, Mark, Number, Place, links_below, marks_below};
use crate::{NodeId, Result, Volume};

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
    /// Reads what removing a tree will need, while no lock is held.
    pub(crate) fn prefetch_links(&self, id: NodeId) -> Result<()> {
        let Observed { view, place, inode } = self.shared.table.lock().observe(id, &self.shared.store)?;
        if !inode.is_directory() {
            return Ok(());
        }
        for linked in links_below(&view, &place) {
            if let Some((_, link)) = unless_damaged(linked)? {
                unless_damaged(view.get(Place::linked(link).record_key()))?;
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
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
                None => unless_damaged(Inode::load_linked(&view, link))?,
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
