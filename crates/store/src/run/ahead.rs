//! Reading ahead: noticing sequential reads, and holding the chunks that were fetched for them.
//!
//! Which chunks come next is for the tree to say, since a scan follows keys from run to run.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;

use super::index::Index;
use super::{Run, partition_point};
use crate::device::Disk;
use crate::pool::Pool;

/// A chunk is the blocks of a run that start in an aligned span of this many bytes, or of fewer.
pub(crate) const CHUNK_BYTES: usize = 2 << 20;
const MIN_CHUNK_BYTES: usize = 64 << 10;
const MAX_WINDOW_CHUNKS: usize = 6;
/// How many chunks are kept after all their blocks have been taken. The last ones may be wanted again.
const SPENT_CHUNKS: usize = 3;
/// How many spent chunks are remembered after they have been dropped.
const PASSED_CHUNKS: usize = 64;
const MAX_CHUNKS: usize = 256;
const THREADS: usize = 4;

/// Reading looks sequential after this much in a row. Less proves little, since a small run is soon crossed by chance.
const CONVINCING_BYTES: usize = 96 << 10;

/// The requests in a row that have each begun about where the last one of this run ended.
#[derive(Default)]
pub(super) struct Streak {
    next_block: AtomicUsize,
    bytes: AtomicUsize,
}

impl Streak {
    /// Notes a request, and returns how many chunks to read ahead of it.
    pub(super) fn note(&self, blocks: Range<usize>, bytes: usize) -> usize {
        let expected = self.next_block.swap(blocks.end, Relaxed);
        // Several threads that serve one sequential reader do not arrive quite in order.
        if blocks.start.abs_diff(expected) > 2 * blocks.len() {
            self.bytes.store(0, Relaxed);
            return 0;
        }
        let earlier_bytes = self.bytes.fetch_add(bytes, Relaxed);
        if earlier_bytes >= CONVINCING_BYTES { 1 + 2 * bytes / CHUNK_BYTES } else { 0 }
    }
}

/// Whole blocks of a run.
#[derive(Clone)]
struct Piece {
    run_id: u64,
    place: Range<usize>,
}

impl Piece {
    fn holds(&self, run: &Run, offset: usize) -> bool {
        self.run_id == run.id && self.place.contains(&offset)
    }
}

struct Chunk {
    piece: Piece,
    /// Whoever wants the bytes first reads them, and the others wait. `None` is a failed read.
    bytes: OnceLock<Option<Bytes>>,
    /// Where the blocks start that have been taken. A block of small files is taken for each of them, and counts once.
    taken_blocks: Mutex<HashSet<usize>>,
    taken_bytes: AtomicUsize,
    /// The window of the request that brought this chunk.
    window_chunks: usize,
}

impl Chunk {
    fn new(piece: Piece, bytes: OnceLock<Option<Bytes>>, window_chunks: usize) -> Arc<Self> {
        Arc::new(Self { piece, bytes, taken_blocks: Mutex::default(), taken_bytes: 0.into(), window_chunks })
    }

    /// Notes that a block is taken, and returns the count of taken bytes from before to after.
    fn note_taken(&self, place: &Range<usize>) -> Range<usize> {
        let new_bytes = if self.taken_blocks.lock().insert(place.start) { place.len() } else { 0 };
        let earlier_bytes = self.taken_bytes.fetch_add(new_bytes, Relaxed);
        earlier_bytes..earlier_bytes + new_bytes
    }

    fn load(&self, disk: &Disk, run: &Run) -> Option<&Bytes> {
        self.bytes.get_or_init(|| disk.read(&run.extents, self.piece.place.clone()).ok()).as_ref()
    }
}

/// A call for reading ahead. On a slow device it waits its turn while the reader goes on.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub chunks: usize,
    asked_at: Instant,
}

pub(crate) struct ReadAhead {
    /// Most recently used first.
    chunks: Mutex<VecDeque<Arc<Chunk>>>,
    /// The chunks that readers have left behind, and when. Newest first.
    passed: Mutex<VecDeque<(Piece, Instant)>>,
    capacity_bytes: usize,
    pub pool: Pool,
}

impl ReadAhead {
    pub(super) fn new(budget_bytes: u64, background: bool) -> Self {
        let capacity_bytes = (budget_bytes as usize).min(MAX_CHUNKS * CHUNK_BYTES / 2);
        let pool = Pool::new("read-ahead", if background { THREADS } else { 0 });
        Self { chunks: Mutex::default(), passed: Mutex::default(), capacity_bytes, pool }
    }

    pub(super) fn held_bytes(&self) -> u64 {
        self.chunks.lock().iter().map(|chunk| chunk.piece.place.len() as u64).sum()
    }

    pub(super) fn forget(&self, is_chosen: impl Fn(u64) -> bool) {
        self.chunks.lock().retain(|chunk| !is_chosen(chunk.piece.run_id));
    }

    /// The window to use when `wanted_chunks` are asked for. It leaves room for several streams, or layers of one.
    pub(crate) fn window(&self, wanted_chunks: usize) -> Option<Window> {
        let chunks = wanted_chunks.min(MAX_WINDOW_CHUNKS).min(self.capacity_bytes / CHUNK_BYTES / 3);
        (chunks > 0).then(|| Window { chunks, asked_at: Instant::now() })
    }

    /// The size of chunk at which two of each of so many layers fit. Larger ones would push each other out unread.
    pub(crate) fn chunk_bytes(&self, layers: usize) -> usize {
        1 << (self.capacity_bytes / (2 * layers)).clamp(MIN_CHUNK_BYTES, CHUNK_BYTES).ilog2()
    }

    fn note_passed(&self, piece: &Piece) {
        let mut passed = self.passed.lock();
        passed.push_front((piece.clone(), Instant::now()));
        passed.truncate(PASSED_CHUNKS);
    }

    /// The chunk around `offset`, if a reader has left it behind since `window` was asked for.
    fn passed_since(&self, window: Window, run: &Run, offset: usize) -> Option<Piece> {
        let passed = self.passed.lock();
        let mut recent = passed.iter().take_while(|(_, time)| *time > window.asked_at);
        recent.find(|(piece, _)| piece.holds(run, offset)).map(|(piece, _)| piece.clone())
    }

    fn touch(chunks: &mut VecDeque<Arc<Chunk>>, run: &Run, offset: usize) -> Option<Arc<Chunk>> {
        let chunk = chunks.remove(chunks.iter().position(|chunk| chunk.piece.holds(run, offset))?)?;
        chunks.push_front(chunk.clone());
        Some(chunk)
    }

    /// The bytes of a block, if they were asked for ahead. Sets `ahead_chunks` when it is time to ask for more.
    pub(super) fn take(&self, disk: &Disk, run: &Run, place: &Range<usize>, ahead_chunks: &mut usize) -> Option<Bytes> {
        let chunk = Self::touch(&mut self.chunks.lock(), run, place.start)?;
        // A stray read that happens on a chunk must not call for more, so a good part of it has to be used first.
        let taken = chunk.note_taken(place);
        let enough = (chunk.piece.place.len() / 4).max(CONVINCING_BYTES);
        if taken.contains(&enough) {
            *ahead_chunks = 2 * chunk.window_chunks;
        }
        if taken.contains(&(chunk.piece.place.len() - 1)) {
            // Chunks of the layers above serve a scan for much longer, and must not give way to these.
            let mut spent = 0;
            self.chunks.lock().retain(|chunk| {
                let is_spent = chunk.taken_bytes.load(Relaxed) >= chunk.piece.place.len();
                spent += usize::from(is_spent);
                let stays = !is_spent || spent <= SPENT_CHUNKS;
                if !stays {
                    self.note_passed(&chunk.piece);
                }
                stays
            });
        }
        Some(chunk.load(disk, run)?.slice(place.start - chunk.piece.place.start..place.end - chunk.piece.place.start))
    }

    /// Reads all of a run as one chunk, index included, and keeps its blocks.
    pub(super) fn read_whole(&self, disk: &Disk, run: &Run, window_chunks: usize) -> Option<Bytes> {
        let bytes = disk.read(&run.extents, 0..run.layout.index_copies()[0].end).ok()?;
        let piece = Piece { run_id: run.id, place: 0..run.layout.data_bytes };
        self.keep(&mut self.chunks.lock(), Chunk::new(piece, Some(bytes.clone()).into(), window_chunks));
        Some(bytes)
    }

    fn keep(&self, chunks: &mut VecDeque<Arc<Chunk>>, chunk: Arc<Chunk>) {
        chunks.push_front(chunk);
        let mut held_bytes = 0;
        let fitting = chunks.iter().take(MAX_CHUNKS).take_while(|chunk| {
            held_bytes += chunk.piece.place.len();
            held_bytes <= self.capacity_bytes
        });
        let count = fitting.count();
        chunks.truncate(count);
    }

    /// Starts reading the chunks that hold `blocks`.
    pub(crate) fn request(
        &self,
        disk: &Arc<Disk>,
        run: &Arc<Run>,
        index: &Index,
        mut blocks: Range<usize>,
        chunk_bytes: usize,
        window: Window,
    ) {
        let start_of = |block: usize| index.blocks[block].place().start;
        let first_from = |offset: usize| partition_point(0..index.blocks.len(), |block| start_of(block) < offset);
        while !blocks.is_empty() {
            let (offset, mut chunks) = (start_of(blocks.start), self.chunks.lock());
            let held = Self::touch(&mut chunks, run, offset).map(|chunk| chunk.piece.clone());
            if let Some(piece) = held.or_else(|| self.passed_since(window, run, offset)) {
                blocks.start = first_from(piece.place.end);
                continue;
            }
            let span_start = offset - offset % chunk_bytes;
            blocks.start = first_from(span_start + chunk_bytes);
            let piece = Piece { run_id: run.id, place: index.place(first_from(span_start)..blocks.start) };
            if piece.place.len() > 2 * CHUNK_BYTES {
                continue;
            }
            let chunk = Chunk::new(piece, OnceLock::new(), window.chunks);
            self.keep(&mut chunks, chunk.clone());
            drop(chunks);
            let (disk, run) = (disk.clone(), run.clone());
            self.pool.run(move || _ = chunk.load(&disk, &run));
        }
    }
}
