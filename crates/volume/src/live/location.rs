//! From a node to its keys.

use std::sync::Arc;

use pandofs_store::{Batch, Store, View};

use super::node::Pin;
use super::{Home, NodeTable};
use crate::schema::{Inode, Number, Place, TOUCH, touch};
use crate::{Error, NodeId, Result};

/// Where a node's keys are.
pub(crate) struct Location {
    pub(crate) place: Place,
    /// The number that its record is relative to.
    pub(crate) base: Number,
    /// False if the store has no keys for it.
    pub(crate) stored: bool,
    /// Whether it, or a tree that it is in, has been removed.
    pub(crate) removed: bool,
    pin: Option<Arc<Pin>>,
}

impl Location {
    /// Adds to a batch the least that turns the stored record from `before` into `after`.
    pub(crate) fn save(&self, batch: &mut Batch, before: &Inode, after: &Inode) {
        if !self.stored || before == after {
            return;
        }
        let mut touched = before.clone();
        touched.touch(after.modified);
        if touched == *after {
            batch.upsert(self.place.record_key(), TOUCH, touch(after.modified));
        } else {
            batch.put(self.place.record_key(), after.encode(self.base));
        }
    }
}

/// A file as it was at one moment, which can be read with no lock held.
pub(crate) struct Observed {
    pub(crate) view: View,
    /// Where the view has its data or its children.
    pub(crate) place: Place,
    pub(crate) inode: Inode,
}

impl NodeTable {
    pub(crate) fn locate(&self, id: NodeId) -> Result<Location> {
        let (mut node, mut names, mut base) = (self.node(id)?, Vec::with_capacity(16), None);
        let (top, stored, pin) = loop {
            match &node.home {
                Home::Named(slot) => {
                    names.push(&slot.name[..]);
                    node = self.node(slot.parent)?;
                    base.get_or_insert(node.inode.number);
                }
                Home::Root => break (Place::tree(), true, None),
                Home::Linked(link) => break (Place::linked(*link), true, None),
                Home::Hidden(_) if self.is_closed => return Err(Error::Closed),
                Home::Hidden(hidden) => break (Place::hidden(*hidden), true, None),
                Home::Gone(Some(pin)) => break (pin.place.clone(), false, Some(pin.clone())),
                // No serial is zero, so nothing is ever found here.
                Home::Gone(None) => break (Place::hidden(0), false, None),
            }
        };
        let removed = node.inode.links == 0;
        Ok(Location { place: top.descend(&names), base: base.unwrap_or(Number::ZERO), stored, removed, pin })
    }

    pub(crate) fn observe(&self, id: NodeId, store: &Store) -> Result<Observed> {
        let Location { place, pin, .. } = self.locate(id)?;
        let view = pin.map_or_else(|| store.view(), |pin| pin.view.clone());
        Ok(Observed { view, place, inode: self.node(id)?.inode.clone() })
    }

    /// The place of one of a node's names in the visible tree.
    pub(crate) fn visible_place(&self, id: NodeId) -> Option<Place> {
        let own = self.locate(id).ok().filter(|location| location.stored).map(|location| location.place);
        let aliases = self.aliases(id).filter_map(|slot| Some(self.locate(slot.parent).ok()?.place.child(&slot.name)));
        own.into_iter().chain(aliases).find(|place| Place::tree().contains(place))
    }

    /// Whether `id` is `ancestor` or lies below it.
    pub(crate) fn is_within(&self, mut id: NodeId, ancestor: NodeId) -> bool {
        while id != ancestor {
            match self.node(id).map(|node| &node.home) {
                Ok(Home::Named(slot)) => id = slot.parent,
                _ => return false,
            }
        }
        true
    }
}
