//! Opening a store, from the superblock to the skeleton to the log, and closing it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::commit::Committer;
use super::pace::Pace;
use super::unlogged::Unlogged;
use super::{Bells, Engine, Intake, State};
use crate::device::{Device, Disk};
use crate::durable::journal::Journal;
use crate::durable::log::Log;
use crate::durable::skeleton::Loader;
use crate::durable::superblock::{Repairs, Superblock};
use crate::error::{Error, Result, ensure};
use crate::options::Options;
use crate::read::{Context, Version};
use crate::run::Reader;
use crate::space::Allocator;
use crate::table::{Arena, Table};
use crate::tree::{Layer, Tree, unique_nodes};

/// What making and opening have in common.
pub(super) struct Parts {
    disk: Arc<Disk>,
    allocator: Arc<Allocator>,
    bells: Bells,
    superblock: Superblock,
}

impl Parts {
    pub(super) fn new(disk: Disk, superblock: Superblock, options: &Options) -> Self {
        let (disk, bells) = (Arc::new(disk), Bells::default());
        let discards = options.writable() && (options.discard || disk.device.host_free_bytes().is_some());
        let (home, end, leaf_bytes) = (superblock.home_extent(), superblock.size_bytes, superblock.shape.leaf_bytes);
        let allocator = Allocator::new(disk.clone(), home, end, leaf_bytes, discards, bells.commit.clone());
        Self { disk, allocator: Arc::new(allocator), bells, superblock }
    }

    pub(super) fn assemble(self, journal: Journal, loaded: Loader, options: Options) -> Engine {
        let Self { disk, allocator, bells, superblock } = self;
        let (shape, sequence, is_writable) = (superblock.shape, superblock.sequence, options.writable());
        let reader = Reader::new(disk, options.cache_bytes, options.background);
        let context = Arc::new(Context { reader, functions: options.functions });
        let tree = Arc::new(loaded.tree);
        let version =
            Version { frozen: Vec::new(), tree: tree.clone(), sealed_sequence: sequence, context: context.clone() };
        let state = State {
            active: Table::default(),
            version: Arc::new(version),
            sequence,
            intake: Intake::default(),
            arena: Arena::default(),
            unlogged: Unlogged::new(&superblock),
            declared: loaded.declared,
        };
        Engine {
            id: superblock.id,
            shape,
            compression: options.compression.unwrap_or(superblock.compression),
            table_bytes: options.table_bytes.map_or(8 * shape.leaf_bytes, |bytes| bytes.max(1) as u64),
            is_writable,
            has_threads: options.background,
            cores: rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize),
            context,
            allocator,
            passed_over: None,
            gate: Mutex::new(()),
            sealer: Mutex::default(),
            maintainer: Mutex::default(),
            state: RwLock::new(state),
            failure: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            is_flooded: AtomicBool::new(false),
            durable_sequence: AtomicU64::new(sequence),
            next_origin: AtomicU64::new(superblock.next_origin),
            unsealed_bytes: AtomicU64::new(0),
            sealed: Default::default(),
            accepted_bytes: AtomicU64::new(0),
            merges: AtomicU64::new(0),
            bells,
            committer: Mutex::new(Committer { log: Log::after(&superblock), superblock, journal, trees: vec![tree] }),
        }
    }
}

impl Engine {
    pub(crate) fn open(device: impl Device, options: Options) -> Result<Self> {
        let (disk, salvage) = (Disk::new(device), options.salvage);
        let (superblock, repairs) = Superblock::read(&disk, salvage)?;
        let parts = Parts::new(disk, superblock.clone(), &options);
        let (journal, loaded) =
            Journal::open(&parts.disk, superblock.journal.clone(), superblock.shape, &parts.allocator)?;
        loaded.declared.iter().try_for_each(|(id, name)| options.functions.require(*id, name))?;
        let end = claim_runs(&loaded.tree, &parts.allocator)?;
        let device = &parts.disk.device;
        let needed_bytes = if device.host_free_bytes().is_some() { end } else { superblock.size_bytes };
        ensure(salvage || needed_bytes <= device.len_bytes()?, "the image has been cut short")?;

        let mut engine = parts.assemble(journal, loaded, options);
        if !superblock.is_clean {
            match engine.replay(&superblock) {
                Err(damage @ Error::Damaged(_)) if salvage => engine.passed_over = Some(damage),
                replayed => replayed?,
            }
        }
        if engine.is_writable {
            engine.begin_writing(repairs)?;
        }
        Ok(engine)
    }

    fn replay(&mut self, superblock: &Superblock) -> Result<()> {
        let recovered = Log::recover(self.disk(), superblock)?;
        let state = self.state.get_mut();
        for batch in recovered.batches {
            state.intake.charged_bytes +=
                batch.len() as u64 + state.apply_whole(batch, self.shape, |growth| Ok(growth.bytes))?;
        }
        *self.unsealed_bytes.get_mut() = state.intake.charged_bytes;
        recovered.loss.map_or(Ok(()), Err)
    }

    /// Starts a new log. A crash before that is durable leaves the store as it was found.
    fn begin_writing(&self, repairs: Repairs) -> Result<()> {
        let committer = &mut *self.committer.lock();
        committer.superblock.secure(repairs, &mut committer.journal, self.disk(), &self.allocator)?;
        let has_crashed = !std::mem::take(&mut committer.superblock.is_clean);
        if has_crashed {
            self.seal_all()?;
            self.write_checkpoint(committer)?;
        } else {
            self.write_superblock(committer)?;
        }
        let mut state = self.state.write();
        let sequence = state.sequence;
        state.unlogged.resume_after(sequence);
        Ok(())
    }

    /// Leaves everything in the tree and marks the store clean.
    pub(crate) fn close(&self, stop_threads: impl FnOnce()) -> Result<()> {
        let _gate = self.gate.lock();
        stop_threads();
        if !self.is_writable || self.is_closed.load(Relaxed) {
            return Ok(());
        }
        let committer = &mut *self.committer.lock();
        self.guarded(|| {
            self.seal_all()?;
            let has_changed = || !Arc::ptr_eq(&committer.trees[0], &self.tree());
            // A store that is only ever open for a moment must get its merges too.
            for _ in 0..if has_changed() { 2 } else { 0 } {
                self.maintain(Pace::Steady)?;
            }
            let _maintainer = self.maintainer.lock();
            committer.superblock.is_clean = true;
            if Arc::ptr_eq(&committer.trees[0], &self.tree()) {
                self.write_superblock(committer)?;
            } else {
                self.write_checkpoint(committer)?;
            }
            // With the same state in both slots, no damage can bring back an older one.
            self.write_superblock(committer)?;
            self.is_closed.store(true, Relaxed);
            Ok(())
        })?;
        self.allocator.give_back();
        Ok(())
    }
}

/// Marks the space of every run as used, and returns where the last one ends.
fn claim_runs(tree: &Tree, allocator: &Arc<Allocator>) -> Result<u64> {
    let nodes = unique_nodes(tree.tops(), |_| true);
    let mut end = 0;
    for slice in nodes.iter().flat_map(|node| &node.layers).chain(&tree.inbox).filter_map(Layer::slice) {
        if slice.run.lease.get().is_none() {
            let lease = allocator.claim(slice.run.extents.clone())?;
            end = slice.run.lease.get_or_init(|| lease).extents.iter().fold(end, |end, extent| extent.end().max(end));
        }
    }
    Ok(end)
}
