//! Reading runs: the caches, and the checks between the device and them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use super::ahead::ReadAhead;
use super::block::Block;
use super::compress::expand;
use super::index::{Index, MAX_KEY_BYTES};
use super::parity::Suspect;
use super::{IndexPlace, Run};
use crate::codec::checksum;
use crate::device::Disk;
use crate::error::{Error, Result, ensure};
use crate::options::Compression;

pub(super) type Indexes = Cache<u64, Arc<Index>, ByMemory>;
type Blocks = Cache<(u64, usize), Arc<Block>, ByMemory>;

#[derive(Clone)]
pub(super) struct ByMemory;

impl Weighter<u64, Arc<Index>> for ByMemory {
    fn weight(&self, _: &u64, index: &Arc<Index>) -> u64 {
        index.memory_bytes() as u64
    }
}

impl Weighter<(u64, usize), Arc<Block>> for ByMemory {
    fn weight(&self, _: &(u64, usize), block: &Arc<Block>) -> u64 {
        block.memory_bytes as u64
    }
}

/// Caches hold what a run says, never what an ancestor's messages make of it, so one entry serves every clone.
pub(crate) struct Reader {
    pub disk: Arc<Disk>,
    pub ahead: ReadAhead,
    indexes: Arc<Indexes>,
    blocks: Blocks,
    /// The blocks that were read for [`Purpose::Measure`].
    seams: Blocks,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
    /// The reads that failed, or failed their checksum.
    pub faults: AtomicU64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Query,
    /// Work on headers, which looks at a block once for each slice that ends in it.
    Measure,
    /// The blocks will not be wanted again.
    Merge,
}

/// What one reader of one run carries from block to block.
#[derive(Default)]
pub(crate) struct Fetch {
    purpose: Purpose,
    /// The last request's bytes, and their place in the run.
    held: Option<(usize, Bytes)>,
    /// Set when reading looks sequential: how many chunks to read ahead of here.
    pub ahead_chunks: usize,
}

/// What does not fit in one shard is never cached, and an index of very long keys would be decoded for every query.
fn index_cache(entries: usize, bytes: u64) -> Indexes {
    let shards = 1 << (bytes / (MAX_KEY_BYTES as u64 * 5 / 4)).max(1).ilog2();
    let options = OptionsBuilder::new().shards(shards).estimated_items_capacity(entries).weight_capacity(bytes).build();
    Cache::with_options(options.expect("both capacities are given"), ByMemory, Default::default(), Default::default())
}

impl Reader {
    pub(crate) fn new(disk: Arc<Disk>, cache_bytes: u64, background: bool) -> Self {
        let ahead = ReadAhead::new(cache_bytes / 4, background);
        // The estimates of the number of entries decide the number of shards, and how many evicted keys are noted.
        let indexes = Arc::new(index_cache((cache_bytes >> 20) as usize + 16, cache_bytes / 32 * 12));
        let [blocks, seams] = [11, 1]
            .map(|parts| cache_bytes / 32 * parts)
            .map(|bytes| Cache::with_weighter((bytes >> 14) as usize + 16, bytes, ByMemory));
        let (hits, misses, faults) = Default::default();
        Self { disk, ahead, indexes, blocks, seams, hits, misses, faults }
    }

    pub(crate) fn cached_bytes(&self) -> u64 {
        self.indexes.weight() + self.blocks.weight() + self.seams.weight() + self.ahead.held_bytes()
    }

    pub(super) fn remember(&self, run: &Run, index: Index) {
        run.indexes.get_or_init(|| Arc::downgrade(&self.indexes));
        self.indexes.insert(run.id, Arc::new(index));
    }

    /// Drops what is cached of some runs, chosen by id, so that reads show what the device holds.
    pub(crate) fn forget(&self, is_chosen: impl Fn(u64) -> bool) {
        self.indexes.retain(|id, _| !is_chosen(*id));
        [&self.blocks, &self.seams].into_iter().for_each(|blocks| blocks.retain(|(id, _), _| !is_chosen(*id)));
        self.ahead.forget(is_chosen);
    }

    pub(crate) fn index(&self, run: &Run) -> Result<Arc<Index>> {
        self.index_from(run, |place| self.disk.read(&run.extents, place).ok())
    }

    /// The index of a run that is about to be read ahead. If that is about one chunk, one request brings both.
    pub(crate) fn index_ahead(&self, run: &Run, chunk_bytes: usize, window_chunks: usize) -> Result<Arc<Index>> {
        if run.layout.data_bytes > chunk_bytes * 3 / 2 {
            return self.index(run);
        }
        self.index_from(run, |place| Some(self.ahead.read_whole(&self.disk, run, window_chunks)?.slice(place)))
    }

    fn index_from(&self, run: &Run, read: impl FnOnce(Range<usize>) -> Option<Bytes>) -> Result<Arc<Index>> {
        match self.indexes.get(&run.id) {
            Some(index) => Ok(index),
            None => self.indexes.get_or_insert_with(&run.id, || self.load_index(run, read).map(Arc::new)),
        }
    }

    fn load_index(&self, run: &Run, read: impl FnOnce(Range<usize>) -> Option<Bytes>) -> Result<Index> {
        run.indexes.get_or_init(|| Arc::downgrade(&self.indexes));
        let layout = &run.layout;
        let expected = match &layout.index {
            IndexPlace::Inline(bytes) => return Index::decode(bytes, layout.data_bytes),
            IndexPlace::Stored { checksum, .. } => *checksum,
        };
        let filter = layout.filter();
        if let Some(bytes) = read(filter.start..layout.index_copies()[0].end)
            && let (filter, encoded) = bytes.split_at(filter.len())
            && checksum(encoded) == expected
            && let mut index = Index::decode(encoded, layout.data_bytes)?
            && checksum(filter) == index.filter_checksum
        {
            index.filter = filter.to_vec();
            return Ok(index);
        }
        recover_index(run, &self.suspect(run))
    }

    fn suspect(&self, run: &Run) -> Suspect {
        self.faults.fetch_add(1, Relaxed);
        tracing::warn!("the run at byte {} is damaged; trying its parity", run.extents[0].offset);
        self.read_all(run).0
    }

    /// Reads all of a run, as far as it can be read. Also tells whether it all could.
    pub(super) fn read_all(&self, run: &Run) -> (Suspect, bool) {
        let (bytes, readable) = self.disk.read_around_faults(&run.extents, run.layout.total_bytes());
        (Suspect::new(bytes, run.layout.body_bytes()), readable)
    }

    /// Gives one block. If the device must be asked, it is asked for the blocks `along` too, which include it.
    pub(crate) fn block(
        &self,
        run: &Run,
        index: &Index,
        number: usize,
        along: impl FnOnce() -> Range<usize>,
        fetch: &mut Fetch,
    ) -> Result<Arc<Block>> {
        let cache = if fetch.purpose == Purpose::Measure { &self.seams } else { &self.blocks };
        let cached = cache.get(&(run.id, number));
        if fetch.purpose == Purpose::Query {
            if cached.is_some() { &self.hits } else { &self.misses }.fetch_add(1, Relaxed);
        }
        if let Some(block) = cached {
            return Ok(block);
        }
        let info = &index.blocks[number];
        let mut streaming = false;
        let stored = fetch.held(&info.place()).or_else(|| {
            let stored = self.ahead.take(&self.disk, run, &info.place(), &mut fetch.ahead_chunks);
            streaming = stored.is_some();
            stored.or_else(|| self.request(run, index, along(), fetch).and_then(|()| fetch.held(&info.place())))
        });
        let mut stored = match stored.filter(|stored| checksum(stored) == info.checksum) {
            Some(stored) => stored,
            None => recover_block(run, index, number, &self.suspect(run))?,
        };
        // A block that was read ahead and needs no decompression is as quick to take from its chunk again.
        let plain = info.compression == Compression::None;
        let keep = !(fetch.purpose == Purpose::Merge || streaming && plain);
        if keep && plain {
            stored = Bytes::copy_from_slice(&stored);
        }
        let block = Arc::new(decode_block(index, number, stored)?);
        if keep {
            cache.insert((run.id, number), block.clone());
        }
        Ok(block)
    }

    fn request(&self, run: &Run, index: &Index, blocks: Range<usize>, fetch: &mut Fetch) -> Option<()> {
        let place = index.place(blocks.clone());
        if fetch.purpose == Purpose::Query {
            fetch.ahead_chunks = run.streak.note(blocks, place.len());
        }
        fetch.held = Some((place.start, self.disk.read(&run.extents, place).ok()?));
        Some(())
    }
}

impl Fetch {
    pub(crate) fn new(purpose: Purpose) -> Self {
        Self { purpose, ..Self::default() }
    }

    fn held(&self, place: &Range<usize>) -> Option<Bytes> {
        let (start, bytes) = self.held.as_ref()?;
        (*start <= place.start && place.end <= start + bytes.len())
            .then(|| bytes.slice(place.start - start..place.end - start))
    }
}

pub(super) fn decode_block(index: &Index, number: usize, stored: Bytes) -> Result<Block> {
    let info = &index.blocks[number];
    let block = Block::decode(expand(info.compression, stored, info.raw_bytes as usize)?, info.messages as usize)?;
    let spans = block.key(0) == index.first_key(number) && block.key(block.len() - 1) == index.last_key(number);
    ensure(spans, "a block does not match its index")?;
    Ok(block)
}

pub(super) fn recover_block(run: &Run, index: &Index, number: usize, suspect: &Suspect) -> Result<Bytes> {
    let info = &index.blocks[number];
    let stored = suspect.recover(info.place(), |bytes| checksum(bytes) == info.checksum);
    stored.map(Bytes::from).ok_or_else(|| beyond_repair(run, &format!("block {number}")))
}

pub(super) fn recover_index(run: &Run, suspect: &Suspect) -> Result<Index> {
    let layout = &run.layout;
    let expected = match &layout.index {
        IndexPlace::Inline(bytes) => return Index::decode(bytes, layout.data_bytes),
        IndexPlace::Stored { checksum, .. } => *checksum,
    };
    let mut copies = layout.index_copies().into_iter();
    let encoded = copies.find_map(|copy| suspect.recover(copy, |bytes| checksum(bytes) == expected));
    let mut index = Index::decode(&encoded.ok_or_else(|| beyond_repair(run, "the index"))?, layout.data_bytes)?;
    // A lost filter costs only time.
    index.filter =
        suspect.recover(layout.filter(), |bytes| checksum(bytes) == index.filter_checksum).unwrap_or_default();
    Ok(index)
}

fn beyond_repair(run: &Run, part: &str) -> Error {
    Error::damaged(format!("{part} of the run at byte {} is unreadable or fails its checksum", run.extents[0].offset))
}
