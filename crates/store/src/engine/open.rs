//! Making a store, and opening one: from the superblock to the skeleton to the log.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::commit::{Committer, Unlogged};
use super::{Bells, Engine, Load, State};
use crate::device::{Buffer, Device, Disk, Extent, SECTOR, SECTOR_BYTES};
use crate::durable::journal::{Journal, JournalPlace};
use crate::durable::log::Log;
use crate::durable::skeleton::Loader;
use crate::durable::superblock::{AREA_BYTES, Superblock};
use crate::error::{Error, Result, ensure};
use crate::options::Options;
use crate::read::{Context, Version};
use crate::run::Reader;
use crate::space::Allocator;
use crate::table::{Arena, Table};
use crate::tree::{Layer, Tree, unique_nodes};

/// What making and opening have in common.
struct Parts {
    disk: Arc<Disk>,
    allocator: Arc<Allocator>,
    bells: Bells,
    superblock: Superblock,
}

impl Parts {
    fn new(disk: Disk, superblock: Superblock, options: &Options) -> Self {
        let (disk, bells) = (Arc::new(disk), Bells::default());
        let discards = options.writable() && (options.discard || disk.device.host_free_bytes().is_some());
        let (home, end, leaf_bytes) = (superblock.home_extent(), superblock.size_bytes, superblock.shape.leaf_bytes);
        let allocator = Allocator::new(disk.clone(), home, end, leaf_bytes, discards, bells.commit.clone());
        Self { disk, allocator: Arc::new(allocator), bells, superblock }
    }

    fn assemble(self, journal: Journal, loaded: Loader, options: Options) -> Engine {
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
            load: Load::default(),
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
    pub(crate) fn create(device: impl Device, options: Options) -> Result<Self> {
        if !options.writable() {
            return Err(Error::Invalid("a store cannot be made read-only".into()));
        }
        let disk = Disk::new(device);
        let superblock = first_superblock(&disk, &options)?;
        erase(&disk, superblock.log_extent().end(), &options)?;
        let shape = superblock.shape;
        let mut engine =
            Parts::new(disk, superblock, &options).assemble(Journal::new(shape), Loader::new(shape), options);
        engine.state.get_mut().unlogged.resume_after(0);
        let mut committer = engine.committer.lock();
        engine.write_checkpoint(&mut committer)?;
        engine.write_superblock(&mut committer)?;
        drop(committer);
        Ok(engine)
    }

    pub(crate) fn open(device: impl Device, options: Options) -> Result<Self> {
        let (disk, salvage) = (Disk::new(device), options.salvage);
        let (superblock, bad_copy) = Superblock::read(&disk, salvage)?;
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
            engine.begin_writing(bad_copy)?;
        }
        Ok(engine)
    }

    fn replay(&mut self, superblock: &Superblock) -> Result<()> {
        let recovered = Log::recover(self.disk(), superblock)?;
        let state = self.state.get_mut();
        for batch in recovered.batches {
            state.load.charged_bytes +=
                batch.len() as u64 + state.apply_whole(batch, self.shape, |growth| Ok(growth.bytes))?;
        }
        *self.unsealed_bytes.get_mut() = state.load.charged_bytes;
        recovered.loss.map_or(Ok(()), Err)
    }

    /// Starts a new log. A crash before that is durable leaves the store as it was found.
    fn begin_writing(&self, bad_copy: Option<u64>) -> Result<()> {
        let committer = &mut *self.committer.lock();
        // What was read may have come from the device's cache, and everything from here on builds on it. It must
        // also be in both places before the other slot is put at risk.
        self.disk().flush()?;
        if let Some(copy_offset) = bad_copy {
            committer.superblock.write_copy(self.disk(), copy_offset)?;
            self.disk().flush()?;
        }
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

fn first_superblock(disk: &Disk, options: &Options) -> Result<Superblock> {
    let shape = options.shape.validate()?;
    let most_bytes = if disk.device.host_free_bytes().is_some() { Extent::LIMIT } else { disk.device.len_bytes()? };
    let size_bytes = options.size_bytes.unwrap_or(most_bytes) / SECTOR * SECTOR;
    let superblock = Superblock {
        id: u128::from(random()) << 64 | u128::from(random()),
        salt: random(),
        shape,
        compression: options.compression.unwrap_or_default(),
        log_bytes: (2 * shape.leaf_bytes).next_power_of_two().clamp(256 << 10, 8 << 20),
        size_bytes,
        generation: 0,
        sequence: 0,
        log_start: 0,
        is_clean: false,
        next_origin: 0,
        journal: JournalPlace::default(),
    };
    let least_bytes = superblock.home_extent().end() + Allocator::rewrite_bytes(shape.leaf_bytes) * 35 / 8;
    if size_bytes > most_bytes {
        Err(Error::Invalid(format!("the device has only {most_bytes} bytes")))
    } else if size_bytes < least_bytes {
        Err(Error::Invalid(format!("the size must be at least {} MiB", least_bytes.div_ceil(1 << 20))))
    } else {
        Ok(superblock)
    }
}

/// A number that nobody can guess.
fn random() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(())
}

/// Zeroes the superblocks and the log, after making sure that nothing there is wanted.
fn erase(disk: &Disk, end: u64, options: &Options) -> Result<()> {
    let old_bytes = disk.device.len_bytes()?;
    let sample_bytes = AREA_BYTES.min(old_bytes / SECTOR * SECTOR);
    // File systems, partition tables and volume managers sign the start of a device or its end.
    for offset in [0, old_bytes / SECTOR * SECTOR - sample_bytes].into_iter().filter(|_| !options.overwrite) {
        let sample = disk.read(&[Extent { offset, len: sample_bytes }], 0..sample_bytes as usize)?;
        if !old_bytes.is_multiple_of(SECTOR) && old_bytes < AREA_BYTES
            || sample.chunks(SECTOR_BYTES).any(|sector| sector != [0; SECTOR_BYTES])
        {
            return Err(Error::NotEmpty);
        }
    }
    if old_bytes > 0 && (options.discard || disk.device.host_free_bytes().is_some()) {
        // This only returns space, so a device that cannot do it is as good.
        let _ = disk.device.discard(0, old_bytes / SECTOR * SECTOR);
    }
    disk.device.reserve(0, end)?;
    disk.write(&[Extent { offset: 0, len: end }], 0, &Buffer::zeroed(end as usize))?;
    Ok(disk.flush()?)
}
