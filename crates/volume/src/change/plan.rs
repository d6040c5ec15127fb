//! A change in the making: a batch for the store, and copies of the nodes as they will be.
//!
//! Steps compose, since each finds the nodes where the earlier ones left them. The store, however, shows none of the
//! batch. So a step may read only keys that no earlier step has changed, or must first ask to
//! [see those changes](Plan::see_own_writes).

use std::collections::hash_map::Entry;

use pandofs_store::{Batch, View};

use super::gaps::KnownGaps;
use super::{Chore, Serials};
use crate::files::{Files, find_in};
use crate::nodes::{Edits, File, Home, Location, Name, NodeTable, Slot, ancestry, locate};
use crate::schema::{Inode, Number, Place, Scope, update_record};
use crate::{NodeId, Result, Stale, Timestamp};

/// The time to give to what a change touches; `None` in a stage, where times are only ever set outright.
pub(crate) type Stamp = Option<Timestamp>;

/// What only the one writer uses.
pub(super) struct Turn {
    pub(super) serials: Serials,
    pub(super) gaps: KnownGaps,
    /// How many blocks have space set aside.
    pub(super) reserved_blocks: u64,
}

/// What a change does beyond its keys and its nodes.
#[derive(Default)]
pub(crate) struct Effects {
    /// Blocks that gain a reservation, that use theirs, and that lose it.
    pub(crate) reserved_blocks: u64,
    pub(crate) drawn_blocks: u64,
    pub(crate) released_blocks: u64,
    pub(crate) chores: Vec<Chore>,
    pub(crate) stale: Stale,
    /// Nodes of which the caller gets a use, besides the one that the plan yields.
    pub(crate) handed_out: Vec<NodeId>,
    /// Whether it has erased the hidden places for good.
    pub(crate) closes: bool,
    /// The names that come and go in directories with known gaps.
    pub(super) crossings: Vec<(Number, Name, bool)>,
}

pub(crate) struct Plan<'a> {
    files: &'a Files,
    pub(super) turn: &'a mut Turn,
    pub(crate) stamp: Stamp,
    /// Whether the volume was too full for a first try, so that this one must add as little as it can.
    pub(crate) is_tight: bool,
    pub(crate) batch: Batch,
    pub(crate) edits: Edits,
    pub(crate) effects: Effects,
    /// The scopes that steps have needed, which may have no keys in the store yet.
    pub(crate) needed_scopes: Vec<Scope>,
    own_view: Option<View>,
    /// Nodes that are kept in use until the end.
    pub(super) held: Vec<NodeId>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(files: &'a Files, turn: &'a mut Turn, stamp: Stamp, is_tight: bool) -> Plan<'a> {
        let (edits, effects, needed_scopes, held, mut batch) = <(_, _, _, _, Batch)>::default();
        batch.allow_any_clones();
        Plan { files, turn, stamp, is_tight, batch, edits, effects, needed_scopes, own_view: None, held }
    }

    pub(crate) fn files(&self) -> &'a Files {
        self.files
    }

    pub(crate) fn view(&self) -> View {
        self.own_view.clone().unwrap_or_else(|| self.files.view())
    }

    /// Makes later reads see the batch as it is now. That costs as much as applying it.
    pub(crate) fn see_own_writes(&mut self) -> Result<()> {
        self.own_view = Some(self.files.view().with(self.batch.clone())?);
        Ok(())
    }

    pub(crate) fn serial(&mut self) -> u64 {
        self.turn.serials.take()
    }

    /// A serial for the scope of a clone. Scrambling often maps a serial's double to the double of its scope, which a
    /// nested clone may have as a sum. Of two odd serials, neither is the other's double.
    pub(crate) fn scope_serial(&mut self) -> u64 {
        let serial = self.serial();
        if serial % 2 == 1 { serial } else { self.serial() }
    }

    pub(crate) fn has_reservations(&self) -> bool {
        self.turn.reserved_blocks > 0
    }

    pub(crate) fn known_gaps(&mut self) -> &mut KnownGaps {
        &mut self.turn.gaps
    }

    pub(crate) fn note_crossing(&mut self, directory: Number, name: &Name, has_entered: bool) {
        if self.turn.gaps.watches(directory) {
            self.effects.crossings.push((directory, name.clone(), has_entered));
        }
    }

    fn find_file<'b>(&'b self, nodes: &'b NodeTable, id: NodeId) -> Result<&'b File> {
        self.edits.files.get(&id).map_or_else(|| nodes.file(id), Ok)
    }

    /// Looks at a node as it will be.
    pub(crate) fn peek<T>(&self, id: NodeId, look: impl FnOnce(&File) -> T) -> Result<T> {
        self.find_file(&self.files.nodes.lock(), id).map(look)
    }

    /// A node as it will be, to be changed. That changes no key.
    pub(crate) fn file(&mut self, id: NodeId) -> Result<&mut File> {
        Ok(match self.edits.files.entry(id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut nodes = self.files.nodes.lock();
                nodes.acquire(id)?;
                self.held.push(id);
                entry.insert(nodes.file(id)?.clone())
            }
        })
    }

    pub(crate) fn locate(&self, id: NodeId) -> Result<Location> {
        let nodes = self.files.nodes.lock();
        locate(id, nodes.is_closed, |id| self.find_file(&nodes, id))
    }

    pub(crate) fn place_of(&self, slot: &Slot) -> Result<Place> {
        Ok(self.locate(slot.parent)?.place.child(&slot.name))
    }

    /// Whether a node, or a directory above it, is as wanted.
    pub(crate) fn any_above(&self, id: NodeId, is_wanted: impl Fn(NodeId, &File) -> bool) -> bool {
        let nodes = self.files.nodes.lock();
        ancestry(id, |id| self.find_file(&nodes, id)).any(|(id, file)| is_wanted(id, file))
    }

    /// Whether `id` is `ancestor` or lies below it.
    pub(crate) fn is_within(&self, id: NodeId, ancestor: NodeId) -> bool {
        self.any_above(id, |id, _| id == ancestor)
    }

    /// The node that a name leads to. Callers look names up beforehand, so this seldom needs the store.
    pub(crate) fn child(&mut self, slot: &Slot) -> Result<Option<NodeId>> {
        if let Some(child) = self.edits.names.get(slot) {
            return Ok(*child);
        }
        let place = self.own_view.as_ref().map(|_| self.locate(slot.parent)).transpose()?.map(|found| found.place);
        let child = find_in(self.files, slot.parent, &slot.name, self.own_view.as_ref().zip(place.as_ref()))?;
        self.held.extend(child);
        Ok(child)
    }

    /// Adds a node that has no home yet. If `is_empty`, lookups in it will need no store.
    pub(crate) fn insert(&mut self, inode: Inode, is_empty: bool) -> Result<NodeId> {
        let mut nodes = self.files.nodes.lock();
        let id = nodes.insert(File::new(inode, Home::Gone(None), false));
        nodes.directory_mut(id).into_iter().for_each(|directory| directory.unseen = is_empty.then_some(0));
        self.held.push(id);
        nodes.acquire(id).map(|()| id)
    }

    /// Changes an inode and its record.
    pub(crate) fn update(&mut self, id: NodeId, change: impl FnOnce(&mut Inode) -> Result<()>) -> Result<()> {
        let mut inode = self.file(id)?.inode.clone();
        change(&mut inode)?;
        let location = self.locate(id)?;
        self.save(id, &location, inode)
    }

    /// Gives a node that is at `location` a new inode, and adds the least that stores it.
    pub(crate) fn save(&mut self, id: NodeId, location: &Location, mut after: Inode) -> Result<()> {
        let file = self.file(id)?;
        let mut before = std::mem::replace(&mut file.inode, after.clone());
        if file.body().is_some() {
            (before.links, after.links) = (1, 1);
            self.effects.chores.push(Chore::Drift);
        }
        if location.stored && before != after {
            update_record(&mut self.batch, location.place.record_key(), location.base, &before, &after);
        }
        Ok(())
    }
}

impl Drop for Plan<'_> {
    fn drop(&mut self) {
        if !self.held.is_empty() {
            let mut nodes = self.files.nodes.lock();
            self.held.drain(..).for_each(|id| _ = nodes.release(id, 1));
        }
    }
}
