//! What making, linking, moving and removing a name have in common: the checks, and the effect on the directory.

use super::{Home, Parcel, Slot, Transaction};
use crate::{Error, NodeId, Result};

impl Transaction<'_> {
    /// Checks that names may be added to a directory and taken from it.
    pub(crate) fn require_writable_directory(&self, id: NodeId) -> Result<()> {
        let mut node = self.table.node(id)?;
        node.inode.require_directory()?;
        if node.read_only {
            return Err(Error::Snapshot);
        }
        while let Home::Named(slot) = &node.home {
            node = self.table.node(slot.parent)?;
        }
        if node.inode.links == 0 { Err(Error::NotFound) } else { Ok(()) }
    }

    /// Checks that a name can be given.
    pub(crate) fn require_free(&mut self, slot: &Slot) -> Result<()> {
        self.require_writable_directory(slot.parent)?;
        if self.child(slot)?.is_some() { Err(Error::Exists) } else { Ok(()) }
    }

    /// Gives a name to a node that is new, picked up or hard-linked, and records that in the directory.
    pub(crate) fn enter(&mut self, slot: Slot, id: NodeId, parcel: Parcel) -> Result<()> {
        self.note_entering(slot.parent, id)?;
        match self.table.node(id)?.home {
            Home::Linked(link) => self.add_alias(slot, id, link),
            _ => self.put_down(id, parcel, Home::Named(slot)),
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
}
