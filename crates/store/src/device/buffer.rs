//! Memory that direct I/O accepts.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use memmap2::{Advice, MmapMut};
use parking_lot::Mutex;

use super::SECTOR_BYTES;

/// An allocator deals well with anything smaller.
const LARGE_BYTES: usize = 256 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const HUGE_BYTES_MIN: usize = HUGE_PAGE_BYTES / 2;
/// Enough for the buffers of a seal and a few merges. Little more than half of it is ever touched.
const SPARE_BYTES_MAX: usize = 40 << 20;

/// Growable bytes that start at a multiple of the sector size.
pub(crate) struct Buffer {
    memory: Memory,
    start: usize,
    end: usize,
}

enum Memory {
    /// It never grows, since it would lose its alignment.
    Heap(Vec<u8>),
    Mapped(MmapMut, Arc<Spares>),
}

/// The memory of large buffers, kept for the next ones. Fresh memory would have to be faulted in and zeroed, which
/// costs more than filling it. It is mapped, because allocators hoard what many threads have freed.
pub(crate) struct Spares {
    kept: Mutex<VecDeque<MmapMut>>,
    limit_bytes: usize,
}

impl Spares {
    pub(super) fn beside_cache(cache_bytes: u64) -> Self {
        Self { kept: Mutex::default(), limit_bytes: (cache_bytes / 6).min(SPARE_BYTES_MAX as u64) as usize }
    }

    /// A buffer of `len` bytes, which may hold anything.
    pub(crate) fn buffer(self: &Arc<Self>, len: usize) -> Buffer {
        match (len >= LARGE_BYTES).then(|| self.take(len)).flatten() {
            Some(memory) => Buffer { memory: Memory::Mapped(memory, self.clone()), start: 0, end: len },
            None => Buffer::zeroed(len),
        }
    }

    fn take(&self, len: usize) -> Option<MmapMut> {
        // The kernel aligns a mapping for huge pages only if it has a whole number of them.
        let mapped_bytes = match len {
            ..=HUGE_BYTES_MIN => len.next_power_of_two(),
            _ => (len + HUGE_PAGE_BYTES - HUGE_BYTES_MIN).next_multiple_of(HUGE_PAGE_BYTES).max(2 * HUGE_PAGE_BYTES),
        };
        let mut spares = self.kept.lock();
        let fitting = spares.iter().rposition(|memory| memory.len() == mapped_bytes);
        let spare = fitting.and_then(|at| spares.remove(at));
        drop(spares);
        spare.or_else(|| {
            let memory = MmapMut::map_anon(mapped_bytes).ok()?;
            // A device takes larger requests to memory that lies together. Without that it only takes more.
            let _ = memory.advise_range(Advice::HugePage, 0, mapped_bytes.saturating_sub(HUGE_PAGE_BYTES));
            Some(memory)
        })
    }

    fn keep(&self, memory: MmapMut) {
        let (mut spares, mut surplus) = (self.kept.lock(), Vec::new());
        spares.push_back(memory);
        while spares.iter().map(|memory| memory.len()).sum::<usize>() > self.limit_bytes {
            surplus.extend(spares.pop_front());
        }
        drop(spares);
    }
}

impl Memory {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes, _) => bytes,
        }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes, _) => bytes,
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self { memory: Memory::Heap(Vec::new()), start: 0, end: 0 }
    }
}

impl Buffer {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let mut buffer = Self::zeroed(capacity);
        buffer.truncate(0);
        buffer
    }

    pub(crate) fn zeroed(len: usize) -> Self {
        let memory = vec![0; len + SECTOR_BYTES];
        let start = memory.as_ptr().addr().wrapping_neg() % SECTOR_BYTES;
        Self { memory: Memory::Heap(memory), start, end: start + len }
    }

    /// `bytes`, and zeros up to a whole number of sectors.
    pub(crate) fn padded(bytes: &[u8]) -> Self {
        let mut buffer = Self::zeroed(bytes.len().next_multiple_of(SECTOR_BYTES));
        buffer[..bytes.len()].copy_from_slice(bytes);
        buffer
    }

    #[inline]
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        if self.memory.bytes().len() - self.end < bytes.len() {
            self.grow(2 * self.len() + bytes.len());
        }
        self.memory.bytes_mut()[self.end..][..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
    }

    #[cold]
    fn grow(&mut self, capacity: usize) {
        let mut larger = Self::with_capacity(capacity);
        larger.extend(self);
        *self = larger;
    }

    pub(crate) fn pad(&mut self) {
        self.extend(&[0; SECTOR_BYTES][..self.len().wrapping_neg() % SECTOR_BYTES]);
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.end = self.end.min(self.start + len);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Memory::Mapped(memory, home) = std::mem::replace(&mut self.memory, Memory::Heap(Vec::new())) {
            home.keep(memory);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory.bytes()[self.start..self.end]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory.bytes_mut()[self.start..self.end]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
