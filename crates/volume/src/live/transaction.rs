//! One atomic change to names: a batch for the store, and matching edits to the table that can be undone.
//!
//! The table is edited as the batch is built, so steps compose: each finds nodes where the earlier ones left them.
//! The store, however, shows none of the batch until it is written, so a step may read only keys that no earlier
//! step has changed.

use pandofs_store::{Batch, Store};
use parking_lot::MutexGuard;

use super::lookup::fetch;
use super::{Home, NodeTable, Serials, Slot};
use crate::schema::{Inode, Place};
use crate::volume::Shared;
use crate::{Attributes, NodeId, Result, Timestamp, Volume};

/// The time to give to what a change touches; `None` in a stage, where times are only ever set outright.
pub(crate) type Stamp = Option<Timestamp>;

enum Undo {
    Inode(NodeId, Inode),
    Home(NodeId, Home),
    Bind(Slot),
    Unbind(Slot, NodeId),
    HandOut(NodeId),
    SwapWithRoot(NodeId),
}

pub(crate) struct Transaction<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) table: MutexGuard<'a, NodeTable>,
    pub(crate) serials: MutexGuard<'a, Serials>,
    pub(crate) batch: Batch,
    pub(crate) stamp: Stamp,
    /// Something hidden of which a part may be in the store even if the last batch is not.
    pub(crate) abandon_on_failure: Option<(u64, Inode)>,
    undo: Vec<Undo>,
    /// Nodes that are kept in use until the end.
    held: Vec<NodeId>,
}

impl Volume {
    /// The stamp for a change to the visible tree.
    pub(crate) fn stamp(&self) -> Stamp {
        Some(self.shared.clock.now())
    }

    /// Makes a change, wholly or not at all, and does the housekeeping that it may call for.
    pub(crate) fn transact<T>(&self, stamp: Stamp, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        self.review_pins(stamp);
        let result = Transaction::run(&self.shared, stamp, change);
        self.erase_abandoned();
        result
    }

    /// Makes a change that yields a node, and counts a use of that node only if the change is made.
    pub(crate) fn transact_for_node(
        &self,
        stamp: Stamp,
        change: impl FnOnce(&mut Transaction) -> Result<NodeId>,
    ) -> Result<Attributes> {
        self.release_pins_if_scarce();
        self.transact(stamp, |transaction| {
            let id = change(transaction)?;
            transaction.hand_out(id)?;
            transaction.table.attributes(id)
        })
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn run<T>(
        shared: &'a Shared,
        stamp: Stamp,
        change: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let serials = shared.turn.lock();
        let (table, batch) = (shared.table.lock(), Batch::new());
        let mut transaction = Transaction {
            shared,
            table,
            serials,
            batch,
            stamp,
            abandon_on_failure: None,
            undo: Vec::new(),
            held: Vec::new(),
        };
        let result = change(&mut transaction)?;
        transaction.write()?;
        Ok(result)
    }

    fn write(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            self.serials.write(&self.shared.store, std::mem::take(&mut self.batch))?;
        }
        self.undo.clear();
        self.abandon_on_failure = None;
        Ok(())
    }

    /// Writes what has been done so far, from the reserve if need be. It stays, whatever becomes of the rest.
    pub(crate) fn write_removal(&mut self) -> Result<()> {
        self.batch.use_reserve();
        self.write()
    }

    pub(crate) fn store(&self) -> &'a Store {
        &self.shared.store
    }

    /// Lets readers go on during long work. It must come before any edit to the table.
    pub(crate) fn unlocked<T>(&mut self, work: impl FnOnce(&mut Batch, &mut Serials) -> T) -> T {
        assert!(self.undo.is_empty(), "readers would see half of a change");
        MutexGuard::unlocked(&mut self.table, || work(&mut self.batch, &mut self.serials))
    }

    pub(crate) fn inode(&self, id: NodeId) -> Result<&Inode> {
        Ok(&self.table.node(id)?.inode)
    }

    pub(super) fn hold(&mut self, id: NodeId) -> Result<NodeId> {
        self.table.acquire(id)?;
        self.held.push(id);
        Ok(id)
    }

    /// Counts a use of a node for the caller, if the change is made.
    pub(super) fn hand_out(&mut self, id: NodeId) -> Result<()> {
        self.table.acquire(id)?;
        self.undo.push(Undo::HandOut(id));
        Ok(())
    }

    /// The node that a name leads to. Callers look it up beforehand, so this seldom needs the store.
    pub(crate) fn child(&mut self, slot: &Slot) -> Result<Option<NodeId>> {
        let child = match self.table.directory(slot.parent)?.known(&slot.name) {
            Some(child) => child,
            None => {
                let (place, base) = (self.place_of(slot)?, self.inode(slot.parent)?.number);
                let found = fetch(&self.store().view(), &place, base)?;
                found.map(|found| self.table.admit(slot.clone(), found)).transpose()?
            }
        };
        child.map(|id| self.hold(id)).transpose()
    }

    pub(crate) fn place_of(&self, slot: &Slot) -> Result<Place> {
        Ok(self.table.locate(slot.parent)?.place.child(&slot.name))
    }

    /// Adds a node that has no home yet.
    pub(crate) fn insert(&mut self, inode: Inode) -> Result<NodeId> {
        let id = self.table.insert(inode, false);
        self.hold(id)
    }

    /// Changes an inode in the table alone, for a node whose record is about to be written anyway.
    pub(crate) fn amend(&mut self, id: NodeId, change: impl FnOnce(&mut Inode)) -> Result<()> {
        let inode = &mut self.table.node_mut(id)?.inode;
        self.undo.push(Undo::Inode(id, inode.clone()));
        change(inode);
        Ok(())
    }

    /// Changes an inode and its record.
    pub(crate) fn update(&mut self, id: NodeId, change: impl FnOnce(&mut Inode) -> Result<()>) -> Result<()> {
        let before = self.inode(id)?;
        let mut after = before.clone();
        change(&mut after)?;
        if after == *before {
            return Ok(());
        }
        self.table.locate(id)?.save(&mut self.batch, &self.table.node(id)?.inode, &after);
        self.amend(id, |inode| *inode = after)
    }

    pub(crate) fn set_home(&mut self, id: NodeId, home: Home) -> Result<()> {
        let old = self.table.set_home(id, home)?;
        self.undo.push(Undo::Home(id, old));
        Ok(())
    }

    pub(crate) fn bind(&mut self, slot: Slot, id: NodeId) -> Result<()> {
        let directory = self.table.directory_mut(slot.parent)?;
        directory.missing.take_if(|missing| *missing == slot.name);
        directory.end = None;
        self.table.bind(slot.clone(), id)?;
        self.undo.push(Undo::Bind(slot));
        Ok(())
    }

    pub(crate) fn unbind(&mut self, slot: &Slot) -> Result<()> {
        self.hold(slot.parent)?;
        let id = self.table.unbind(slot)?;
        self.undo.push(Undo::Unbind(slot.clone(), id));
        if self.table.directory(slot.parent)?.listed {
            self.table.cursors.note_removed(slot.name.clone());
        }
        Ok(())
    }

    /// Swaps what the root's node stands for with what another directory's does, and changes no key.
    pub(crate) fn swap_with_root(&mut self, id: NodeId) -> Result<()> {
        self.table.swap_directories(NodeId::ROOT, id)?;
        self.undo.push(Undo::SwapWithRoot(id));
        Ok(())
    }

    /// Takes back all that has not been written.
    pub(crate) fn undo(&mut self) {
        self.batch = Batch::new();
        while let Some(undo) = self.undo.pop() {
            self.revert(undo).expect("no node leaves the table during a transaction");
        }
    }

    fn revert(&mut self, undo: Undo) -> Result<()> {
        match undo {
            Undo::Inode(id, inode) => self.table.node_mut(id).map(|node| node.inode = inode),
            Undo::Home(id, home) => self.table.set_home(id, home).map(drop),
            Undo::Bind(slot) => self.table.unbind(&slot).map(drop),
            Undo::Unbind(slot, id) => self.table.bind(slot, id),
            Undo::SwapWithRoot(id) => self.table.swap_directories(NodeId::ROOT, id),
            Undo::HandOut(id) => {
                self.held.push(id);
                Ok(())
            }
        }
    }
}

/// Undoes the edits unless the batch was written, so that an error or a panic leaves table and store in agreement.
impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.undo();
        self.table.abandoned.extend(self.abandon_on_failure.take());
        self.table.version += 1;
        for id in self.held.drain(..) {
            self.table.release(id, 1);
        }
    }
}
