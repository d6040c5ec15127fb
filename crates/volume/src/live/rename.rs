//! Moving and exchanging names.

use std::ffi::OsStr;

use super::{Home, Parcel, Slot, Transaction};
use crate::schema::Place;
use crate::{Error, NodeId, Result, Volume};

const INTO_ITSELF: Error = Error::Invalid("a directory cannot be moved into itself");

/// What a rename does if the new name exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rename {
    /// It replaces a file, or an empty directory with a directory.
    Replace,
    /// It fails.
    NoReplace,
    /// It swaps the two, which may be of any kinds. The new name must exist.
    Exchange,
}

impl Volume {
    /// Moves a name. The cost does not depend on how much lies below it.
    ///
    /// A snapshot can be moved as a whole, but not replaced.
    ///
    /// # Errors
    /// [`Error::Exists`], [`Error::NotEmpty`], [`Error::IsDirectory`] or [`Error::NotDirectory`] for what is in the
    /// way, [`Error::TooManyLinks`], or [`Error::Invalid`] for a directory that would lie in itself.
    pub fn rename(
        &self,
        parent: NodeId,
        name: impl AsRef<OsStr>,
        new_parent: NodeId,
        new_name: impl AsRef<OsStr>,
        how: Rename,
    ) -> Result<()> {
        let (from, to) = (Slot::given(parent, name)?, Slot::given(new_parent, new_name)?);
        let moved = self.hold(parent, &from.name)?.ok_or(Error::NotFound)?;
        let _replaced = self.hold(new_parent, &to.name)?;
        self.prefetch_parcel(moved.id)?;
        self.transact(self.stamp(), |transaction| {
            transaction.require_writable_directory(parent)?;
            transaction.require_writable_directory(new_parent)?;
            let moved = transaction.child(&from)?.ok_or(Error::NotFound)?;
            match (transaction.child(&to)?, how) {
                (None, Rename::Exchange) => Err(Error::NotFound),
                (Some(_), Rename::NoReplace) => Err(Error::Exists),
                (Some(other), _) if other == moved => Ok(()),
                _ if transaction.table.is_within(new_parent, moved) => Err(INTO_ITSELF),
                (Some(other), Rename::Exchange) => transaction.exchange((from, moved), (to, other)),
                (Some(other), _) => {
                    transaction.remove_checked(&to, other, transaction.inode(moved)?.is_directory())?;
                    transaction.move_name(&from, moved, to)
                }
                (None, _) => transaction.move_name(&from, moved, to),
            }
        })
    }
}

impl Transaction<'_> {
    /// Moves a node to a free name.
    pub(crate) fn move_name(&mut self, from: &Slot, id: NodeId, to: Slot) -> Result<()> {
        if self.table.is_within(to.parent, id) {
            return Err(INTO_ITSELF);
        }
        let parcel = self.leave(from, id)?;
        self.enter(to, id, parcel)
    }

    fn exchange(&mut self, (here, first): (Slot, NodeId), (there, second): (Slot, NodeId)) -> Result<()> {
        if self.table.is_within(here.parent, second) {
            return Err(INTO_ITSELF);
        }
        let mut outward = self.leave(&here, first)?;
        outward.move_ranges(&mut self.batch, Place::hidden(self.serials.take()));
        let inward = self.leave(&there, second)?;
        self.enter(here, second, inward)?;
        self.enter(there, first, outward)
    }

    /// The reverse of [`enter`](Self::enter), for a node that is about to get another name.
    fn leave(&mut self, slot: &Slot, id: NodeId) -> Result<Parcel> {
        self.note_leaving(slot.parent, id)?;
        let node = self.table.node(id)?;
        let changed = self.stamp.filter(|_| !node.read_only).unwrap_or(node.inode.changed);
        if let Home::Linked(_) = node.home {
            self.set_links(id, node.inode.links)?;
            return self.remove_alias(slot).map(|()| Parcel::empty());
        }
        self.amend(id, |inode| inode.changed = changed)?;
        self.pick_up(id)
    }
}
