//! Runs: immutable sorted sequences of messages, which hold all the data of a store.
//!
//! On the device a run is its blocks, its filter, its index, the index again from the next sector, and parity. A
//! small run has no filter, and its index is part of the skeleton.

mod ahead;
mod audit;
mod block;
mod builder;
mod compress;
mod cursor;
mod filter;
mod index;
mod parity;
mod reader;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, Weak};

use crate::codec::{Decoder, Encode};
use crate::device::{Extent, SECTOR_BYTES};
use crate::error::{Result, ensure};
use crate::space::Lease;
pub(crate) use ahead::{CHUNK_BYTES, Window};
pub(crate) use audit::audit;
pub(crate) use builder::{Builder, Built};
pub(crate) use cursor::{Fault, ReadHint, RunCursor};
pub(crate) use reader::{Fetch, Purpose, Reader};

/// No run is longer, so no reader allocates more on a record's word.
const MAX_RUN_BYTES: usize = 1 << 30;

/// How much a run, or a part of one, holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    pub bytes: u64,
    pub messages: u64,
    pub deletes: u64,
}

impl std::ops::Add for Size {
    type Output = Self;

    /// Saturates, because clones of clones can make more visible than any number counts.
    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            messages: self.messages.saturating_add(other.messages),
            deletes: self.deletes.saturating_add(other.deletes),
        }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |total, size| total + size)
    }
}

impl Size {
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        [self.bytes, self.messages, self.deletes].into_iter().for_each(|number| out.varint(number));
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let mut number = || input.at_most(1 << 40).map(|number| number as u64);
        Ok(Self { bytes: number()?, messages: number()?, deletes: number()? })
    }
}

/// Where a run's index is.
enum IndexPlace {
    Inline(Vec<u8>),
    Stored { filter_bytes: usize, index_bytes: usize, checksum: u64 },
}

struct Layout {
    data_bytes: usize,
    index: IndexPlace,
}

impl Layout {
    fn filter(&self) -> Range<usize> {
        match self.index {
            IndexPlace::Inline(_) => self.data_bytes..self.data_bytes,
            IndexPlace::Stored { filter_bytes, .. } => self.data_bytes..self.data_bytes + filter_bytes,
        }
    }

    /// Both copies of the index. They are empty if the index is inline.
    fn index_copies(&self) -> [Range<usize>; 2] {
        let len = match self.index {
            IndexPlace::Inline(_) => 0,
            IndexPlace::Stored { index_bytes, .. } => index_bytes,
        };
        let first = self.filter().end;
        let second = (first + len).next_multiple_of(SECTOR_BYTES);
        [first..first + len, second..second + len]
    }

    /// All but the parity.
    fn body_bytes(&self) -> usize {
        self.index_copies()[1].end.next_multiple_of(SECTOR_BYTES)
    }

    fn total_bytes(&self) -> usize {
        self.body_bytes() + parity::stripes(self.body_bytes()) * SECTOR_BYTES
    }
}

pub(crate) struct Run {
    /// Names the run in caches. It is never stored, and never used twice in a process.
    pub id: u64,
    /// Names the run's contents. It outlasts a compaction, so that a diff still sees what is shared.
    pub origin: u64,
    pub size: Size,
    pub extents: Vec<Extent>,
    layout: Layout,
    /// Empty only for a run that the manifest mentions and the tree no longer does.
    pub lease: OnceLock<Lease>,
    /// Where the manifest has this run.
    pub saved_as: AtomicU64,
    streak: ahead::Streak,
    /// The cache that may have its index.
    indexes: OnceLock<Weak<reader::Indexes>>,
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(indexes) = self.indexes.get().and_then(Weak::upgrade) {
            indexes.remove(&self.id);
        }
    }
}

impl Run {
    fn new(origin: u64, size: Size, extents: Vec<Extent>, layout: Layout) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, streak) = (NEXT_ID.fetch_add(1, Relaxed), ahead::Streak::default());
        let (lease, indexes) = Default::default();
        Self { id, origin, size, extents, layout, lease, saved_as: AtomicU64::new(0), streak, indexes }
    }

    pub(crate) fn device_bytes(&self) -> u64 {
        self.layout.total_bytes() as u64
    }

    /// The bytes of its blocks on the device.
    pub(crate) fn data_bytes(&self) -> u64 {
        self.layout.data_bytes as u64
    }

    /// The share of `bytes` that falls to a part of the run with this size.
    pub(crate) fn share(&self, bytes: u64, part_bytes: u64) -> u64 {
        (u128::from(bytes) * u128::from(part_bytes.min(self.size.bytes)) / u128::from(self.size.bytes)) as u64
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.varint(self.origin);
        self.size.encode(out);
        Extent::encode_list(&self.extents, out);
        out.count(self.layout.data_bytes);
        match &self.layout.index {
            IndexPlace::Inline(index) => {
                out.push(0);
                out.string(index);
            }
            IndexPlace::Stored { filter_bytes, index_bytes, checksum } => {
                out.push(1);
                out.count(*filter_bytes);
                out.count(*index_bytes);
                out.fixed(*checksum);
            }
        }
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let (origin, size, extents) = (input.varint()?, Size::decode(input)?, Extent::decode_list(input)?);
        let data_bytes = input.at_most(MAX_RUN_BYTES)?;
        let index = match input.at_most(1)? {
            0 => IndexPlace::Inline(input.string()?.to_vec()),
            _ => IndexPlace::Stored {
                filter_bytes: input.at_most(MAX_RUN_BYTES)?,
                index_bytes: input.at_most(MAX_RUN_BYTES)?,
                checksum: input.fixed()?,
            },
        };
        let run = Self::new(origin, size, extents, Layout { data_bytes, index });
        let fits = data_bytes > 0 && size.bytes > 0 && run.device_bytes() == Extent::total(&run.extents);
        ensure(fits, "a run does not match its extents")?;
        Ok(run)
    }
}

/// The first number in `range` that is not `before` the one sought.
#[inline]
fn partition_point(mut range: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        if before(middle) { range.start = middle + 1 } else { range.end = middle }
    }
    range.start
}
