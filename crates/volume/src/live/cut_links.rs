//! The hard links in a tree that is being removed.
//!
//! A name counts towards its file's links until it is cut, hidden or not. So the volume is consistent after each file,
//! and once a tree is out of sight its links can be cut in steps, or when the volume is next opened.

use std::collections::BTreeMap;

use super::{Observed, Slot, Transaction, erase};
use crate::error::unless_damaged;
use crate::schema::{Family, Inode, Number, Place, links_below};
use crate::{NodeId, Result, Volume};

/// A full volume has room for a batch of this size.
const STEP_BYTES: usize = 16 << 10;

/// What becomes of hard-linked files whose names all lie in the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InnerLinks {
    /// They stay, for those who still use the tree.
    Keep,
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
    /// Cuts the links between the outside and a tree that the store shows at `was` and the batch has moved to `is`.
    /// Returns the nodes that lost links.
    pub(crate) fn cut_outer_links(&mut self, was: &Place, is: &Place) -> Result<Vec<NodeId>> {
        let mut changed = Vec::new();
        for (link, names) in self.names_by_link(was)? {
            changed.extend(self.cut_names(link, is, &names, InnerLinks::Keep)?);
        }
        Ok(changed)
    }

    /// Cuts the links of a tree that nothing visible leads into, and writes as it goes. The nodes that lose links are
    /// added to `changed`, also if it then fails.
    pub(crate) fn cut_links_in_steps(
        &mut self,
        tree: &Place,
        inner: InnerLinks,
        changed: &mut Vec<NodeId>,
    ) -> Result<()> {
        for (link, names) in self.names_by_link(tree)? {
            changed.extend(self.cut_names(link, tree, &names, inner)?);
            if self.batch.len_bytes() >= STEP_BYTES {
                self.write_removal()?;
            }
        }
        Ok(())
    }

    /// The names in a tree, relative to it, of each hard-linked file. Damage is passed over here and below, so that a
    /// damaged tree can be removed.
    fn names_by_link(&self, tree: &Place) -> Result<BTreeMap<u64, Vec<Place>>> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for linked in links_below(&self.store().view(), tree) {
            if let Some((name, link)) = unless_damaged(linked)? {
                names.entry(link).or_default().extend(name.relative_to(tree));
            }
        }
        Ok(names)
    }

    /// Takes from one file its names in a tree. Returns its node, if it has one and was changed.
    fn cut_names(&mut self, link: u64, tree: &Place, names: &[Place], inner: InnerLinks) -> Result<Option<NodeId>> {
        let live = self.table.linked(link).map(|id| self.hold(id)).transpose()?;
        let inode = match live {
            Some(id) => Some(self.inode(id)?.clone()),
            // A view that stayed from step to step would hold on to the space that the steps need.
            None => unless_damaged(Inode::load_linked(&self.store().view(), link))?,
        };
        let Some(mut inode) = inode else { return Ok(None) };
        inode.links = inode.links.saturating_sub(names.len() as u32);
        if inode.links == 0 && inner == InnerLinks::Keep {
            return Ok(None);
        }
        for name in names.iter().map(|name| tree.join(name)) {
            self.batch.delete(name.record_key()).delete(name.prefix(Family::Index));
        }
        let place = Place::linked(link);
        match live {
            Some(id) => self.cut_live_links(id, tree, inode.links)?,
            None if inode.links == 0 => erase(self.batch.delete(place.record_key()), &place, &inode),
            None => {
                inode.changed = self.stamp.unwrap_or(inode.changed);
                self.batch.put(place.record_key(), inode.encode(Number::ZERO));
            }
        }
        Ok(live)
    }

    fn cut_live_links(&mut self, id: NodeId, tree: &Place, links_left: u32) -> Result<()> {
        for slot in self.table.aliases(id).cloned().collect::<Vec<Slot>>() {
            if tree.contains(&self.place_of(&slot)?) {
                self.unbind(&slot)?;
            }
        }
        if links_left == 0 { self.orphan(id) } else { self.set_links(id, links_left) }
    }
}
