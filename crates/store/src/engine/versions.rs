//! What readers see: the memtables and the tree, and the order of the batches that made them.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::active::Active;
use super::apply::{Effects, Encoded};
use super::unlogged::Unlogged;
use crate::batch::Batch;
use crate::durable::skeleton::{Declared, Loader};
use crate::durable::superblock::Superblock;
use crate::error::Result;
use crate::memtable::{Arena, Memtable};
use crate::read::{Context, Frozen, Lookup, Version, View};
use crate::tree::{Edge, Layer, Tree};
use crate::wakeup::Wakeup;

pub(crate) struct Versions {
    /// Never held while waiting for the device.
    state: RwLock<State>,
    /// Told when there is something new to make durable.
    commit: Arc<Wakeup>,
}

struct State {
    active: Active,
    version: Arc<Version>,
    /// The number of the last batch.
    sequence: u64,
    arena: Arena,
    unlogged: Unlogged,
    declared: Declared,
}

/// What a batch costs the memtable.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub memory_bytes: u64,
    pub promised_bytes: u64,
}

/// What a checkpoint stores.
pub(super) struct Sealed {
    pub tree: Arc<Tree>,
    pub sequence: u64,
    pub declared: Declared,
}

impl State {
    /// Only for a state from [`Versions::sorted`].
    fn memtable(&self) -> &Memtable {
        self.active.memtable().expect("the memtable was sorted under this lock")
    }

    /// Starts a new memtable, unless the active one has had no batch.
    fn freeze(&mut self) {
        let version = &self.version;
        if self.sequence > version.frozen.first().map_or(version.sealed_sequence, |newest| newest.sequence) {
            let frozen = std::mem::take(&mut self.active).freeze(self.sequence, version.context.clone());
            Arc::make_mut(&mut self.version).frozen.insert(0, frozen);
            self.unlogged.resume_after(self.sequence);
        }
    }
}

impl Versions {
    pub(super) fn new(superblock: &Superblock, loaded: Loader, context: Arc<Context>, commit: Arc<Wakeup>) -> Self {
        let sequence = superblock.sequence;
        let tree = Arc::new(loaded.tree);
        let version = Version { frozen: Vec::new(), tree, sealed_sequence: sequence, context, skips_damage: false };
        let state = State {
            active: Active::default(),
            version: Arc::new(version),
            sequence,
            arena: Arena::default(),
            unlogged: Unlogged::new(superblock),
            declared: loaded.declared,
        };
        Self { state: RwLock::new(state), commit }
    }

    /// The state, with every batch in the active memtable.
    fn sorted(&self) -> RwLockReadGuard<'_, State> {
        let state = self.state.read();
        if state.active.memtable().is_some() {
            return state;
        }
        drop(state);
        let mut guard = self.state.write();
        let state = &mut *guard;
        state.active.sort(&state.version.context.functions);
        RwLockWriteGuard::downgrade(guard)
    }

    pub(crate) fn view(&self) -> View {
        let state = self.sorted();
        View { active: state.memtable().clone(), version: state.version.clone() }
    }

    /// Unlike a query of a view, this makes the next write copy no page of the memtable.
    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let state = self.sorted();
        let (lookup, version) = (Lookup::start(key, state.memtable()), state.version.clone());
        drop(state);
        lookup.finish(&version)
    }

    pub(crate) fn tree(&self) -> Arc<Tree> {
        self.state.read().version.tree.clone()
    }

    pub(super) fn sequence(&self) -> u64 {
        self.state.read().sequence
    }

    pub(super) fn has_unsealed_removals(&self) -> bool {
        self.state.read().active.has_removals()
    }

    /// Whether the active memtable is smaller than this, and has no more than so many range messages.
    pub(super) fn holds_little(&self, limit_bytes: u64, most_ranges: usize) -> bool {
        let active = &self.state.read().active;
        active.charged_bytes < limit_bytes && active.memtable().map_or(0, Memtable::range_messages) <= most_ranges
    }

    /// Whether a memtable has a GOTO to such a node.
    pub(super) fn has_unsealed_clone(&self, is_wanted: impl Fn(&Edge) -> bool) -> bool {
        let state = self.state.read();
        let frozen = state.version.frozen.iter().filter_map(|frozen| LazyLock::get(&frozen.memtable));
        frozen.chain(state.active.memtable()).any(|memtable| memtable.targets().any(&is_wanted))
    }

    /// Enters a batch if `admit` agrees to its effects, and freezes the memtable if that fills it. Returns whether
    /// it did. A refused batch is left as it was.
    pub(super) fn enter(
        &self,
        batch: &mut Batch,
        limit_bytes: u64,
        admit: impl FnOnce(&Effects) -> Result<Charge>,
    ) -> Result<bool> {
        let state = &mut *self.state.write();
        batch.function_ids().try_for_each(|id| state.version.context.functions.name(id).map(drop))?;
        // A refused batch may leave a name declared that no record has, so each memtable declares its own.
        for id in batch.function_ids().filter(|id| !state.active.declared.contains(id)) {
            let name = state.version.context.functions.name(id)?;
            state.declared.insert(id, name.to_owned());
            batch.declare(id, name);
        }
        let bytes = state.arena.keep(std::mem::take(&mut batch.encoded));
        let encoded = Encoded { bytes: bytes.clone(), restored: batch.restored.clone() };
        let charge = match state.active.defer(encoded, batch.contents, batch.operations) {
            None => admit(&Effects::default()).expect("a batch with no effects has its room already"),
            Some(encoded) => {
                let mut charge = Charge { memory_bytes: 0, promised_bytes: 0 };
                let admit = |effects: &Effects| admit(effects).map(|admitted| charge = admitted);
                state.active.apply(encoded, &state.version, admit).inspect_err(|_| batch.encoded = bytes.to_vec())?;
                charge
            }
        };
        state.sequence += 1;
        state.active.declared.extend(batch.function_ids());
        state.active.promised_bytes += charge.promised_bytes;
        state.active.charged_bytes += charge.memory_bytes;

        // Replay starts from the checkpoint. It would have to copy what has been sealed since then, and has no old view.
        let clones_sealed = batch.clones > 0 && state.version.sealed_sequence > state.unlogged.checkpoint_sequence;
        if clones_sealed || !batch.restored.is_empty() {
            state.unlogged.give_up();
        }
        state.unlogged.push(bytes);
        let is_full = state.active.charged_bytes >= limit_bytes;
        if is_full {
            state.freeze();
        }
        Ok(is_full)
    }

    /// Enters a batch of the log, and returns the memory that it took.
    pub(super) fn replay(&self, bytes: Bytes) -> Result<u64> {
        let (state, own_bytes) = (&mut *self.state.write(), bytes.len() as u64);
        let effects = state.active.apply(Encoded { bytes, restored: Vec::new() }, &state.version, |_| Ok(()))?;
        state.sequence += 1;
        state.declared.extend(effects.declared);
        state.active.charged_bytes += own_bytes + effects.grown_bytes;
        Ok(own_bytes + effects.grown_bytes)
    }

    /// Freezes the active memtable, and returns the number of the last batch.
    pub(super) fn freeze(&self) -> u64 {
        let mut state = self.state.write();
        state.freeze();
        state.sequence
    }

    /// The memtable to seal next, if it ends at or before batch `sequence`.
    pub(super) fn oldest_frozen(&self, sequence: u64) -> Option<Frozen> {
        self.state.read().version.frozen.last().filter(|oldest| oldest.sequence <= sequence).cloned()
    }

    /// Puts the layers that the oldest memtable became in its place.
    pub(super) fn finish_seal(&self, mut layers: Vec<Layer>) {
        self.publish(|version| {
            layers.extend_from_slice(&version.tree.inbox);
            version.tree = Arc::new(Tree { inbox: layers, root: version.tree.root.clone() });
            version.sealed_sequence = version.frozen.pop().expect("only the sealer takes one away").sequence;
        });
    }

    /// `root` holds the oldest `taken_layers` of the inbox.
    pub(super) fn replace_root(&self, root: Option<Edge>, taken_layers: usize) {
        self.publish(|version| {
            let inbox = &version.tree.inbox;
            version.tree = Arc::new(Tree { inbox: inbox[..inbox.len() - taken_layers].to_vec(), root });
        });
    }

    /// What only the old version held is freed after the lock is released.
    fn publish(&self, change: impl FnOnce(&mut Version)) {
        let mut state = self.state.write();
        let old = state.version.clone();
        change(Arc::make_mut(&mut state.version));
        drop(state);
        drop(old);
        self.commit.notify();
    }

    pub(super) fn sealed(&self) -> Sealed {
        let State { version, declared, .. } = &*self.state.read();
        Sealed { tree: version.tree.clone(), sequence: version.sealed_sequence, declared: declared.clone() }
    }

    pub(super) fn note_checkpoint(&self, sequence: u64) {
        self.state.write().unlogged.checkpoint_sequence = sequence;
    }

    /// Lets the log take the batches from here on.
    pub(super) fn start_logging(&self) {
        let state = &mut *self.state.write();
        state.unlogged.resume_after(state.sequence);
    }

    /// Takes the batches after `durable_sequence`. `None` means that a checkpoint must make them durable instead.
    pub(super) fn take_unlogged(&self, durable_sequence: u64) -> Option<Vec<Bytes>> {
        let state = &mut *self.state.write();
        let all_in_memory = state.active.memtable().filter(|_| state.version.frozen.is_empty());
        if state.active.has_removals() && all_in_memory.is_some_and(|all| state.unlogged.is_mostly_dead(all)) {
            state.unlogged.give_up();
        }
        state.unlogged.take_after(durable_sequence)
    }
}
