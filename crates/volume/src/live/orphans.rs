//! Files and trees that have been removed but are still in use.
//!
//! Nearly every removed file is forgotten a moment later. So a small one is erased at once, and read through a pinned
//! view if need be. A pin holds on to all the space that its view sees, so a file that outstays a second, or is
//! written, is copied to a hidden place. Large files and trees move there directly.

use std::sync::Arc;

use super::node::Pin;
use super::{Home, Observed, Parcel, Stamp, Transaction, erase};
use crate::schema::Family;
use crate::{BLOCK_BYTES, NodeId, Result, Volume};

const PINNED_BYTES_MAX: u64 = 1 << 20;
/// With less free space than this, what pins hold may be needed.
const SCARCE_BYTES: u64 = 256 << 20;

impl Transaction<'_> {
    /// Disposes of a file, or an empty directory, that has lost its last name.
    pub(super) fn orphan(&mut self, id: NodeId) -> Result<()> {
        let (place, inode) = (self.table.locate(id)?.place, self.inode(id)?.clone());
        if inode.clone_root {
            self.batch.delete(place.prefix(Family::Index));
        }
        let changed = self.stamp.unwrap_or(inode.changed);
        self.amend(id, |inode| (inode.links, inode.changed, inode.clone_root) = (0, changed, false))?;
        if inode.blocks > PINNED_BYTES_MAX / BLOCK_BYTES {
            let (parcel, hidden) = (self.pick_up(id)?, self.serials.take());
            return self.put_down(id, parcel, Home::Hidden(hidden));
        }
        self.batch.delete(place.record_key());
        erase(&mut self.batch, &place, &inode);
        self.vacate(id)?;
        if inode.blocks > 0 {
            let pin = Pin { view: self.store().view(), place, since: self.stamp.unwrap_or_default() };
            self.set_home(id, Home::Gone(Some(Arc::new(pin))))?;
        }
        Ok(())
    }
}

impl Volume {
    /// Gives a removed file that has no keys in the store a hidden place there.
    pub(crate) fn unpin(&self, id: NodeId) -> Result<()> {
        let table = self.shared.table.lock();
        let node = table.node(id)?;
        if !matches!(node.home, Home::Gone(_)) || node.inode.is_directory() {
            return Ok(());
        }
        let Observed { view, place, .. } = table.observe(id, &self.shared.store)?;
        drop(table);
        let parcel = Parcel::copy_of_data(&view, place)?;
        Transaction::run(&self.shared, None, |transaction| {
            if !matches!(transaction.table.node(id)?.home, Home::Gone(_)) {
                return Ok(());
            }
            // The copy frees the original, and with it everything else that the pin held.
            transaction.batch.use_reserve();
            let hidden = transaction.serials.take();
            transaction.put_down(id, parcel, Home::Hidden(hidden))
        })
    }

    /// Releases the pins that have grown old.
    pub(crate) fn review_pins(&self, stamp: Stamp) {
        let mut table = self.shared.table.lock();
        if table.pinned.is_empty() {
            return;
        }
        let now = stamp.unwrap_or_else(|| self.shared.clock.now()).seconds;
        if std::mem::replace(&mut table.pins_reviewed, now) == now {
            return;
        }
        let old = table.pinned.iter().filter(|(_, since)| since.seconds.abs_diff(now) > 1);
        let old = old.map(|(id, _)| *id).collect();
        drop(table);
        self.release_pins(old);
    }

    /// Releases all pins if a write might otherwise be refused for the space that they hold.
    pub(crate) fn release_pins_if_scarce(&self) {
        let any_pinned = !self.shared.table.lock().pinned.is_empty();
        if any_pinned && self.space().free_bytes < SCARCE_BYTES {
            self.release_all_pins();
        }
    }

    pub(crate) fn release_all_pins(&self) {
        let pinned = self.shared.table.lock().pinned.keys().copied().collect();
        self.release_pins(pinned);
    }

    fn release_pins(&self, nodes: Vec<NodeId>) {
        for id in nodes {
            // A file that cannot be copied keeps its pin, and so loses nothing.
            if let Err(error) = self.unpin(id) {
                tracing::debug!(%error, "a removed file stays pinned");
            }
        }
    }
}
