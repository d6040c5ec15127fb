//! The data of regular files: blocks of 4 KiB, and the extents that tell them from holes.
//!
//! A blind write cannot tell whether its block existed, so that is recorded apart from the data. Most files have no
//! holes, and for them the count in the inode says it all. The others have one key for each extent. A block inside an
//! extent may have no key and then reads as zeros; no block outside one has a key.

use std::ops::Range;

use pandofs_store::{Scan, View};

use crate::error::unless_damaged;
use crate::schema::{DataKey, Family, Inode, Place, decode_extent};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, Result};

/// The blocks that hold any of these bytes.
pub(crate) fn blocks_touching(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES)
}

/// The blocks that hold no bytes but these.
pub(crate) fn blocks_inside(bytes: &Range<u64>) -> Range<u64> {
    bytes.start.div_ceil(BLOCK_BYTES)..bytes.end / BLOCK_BYTES
}

pub(crate) fn bytes_of(blocks: &Range<u64>) -> Range<u64> {
    blocks.start * BLOCK_BYTES..blocks.end * BLOCK_BYTES
}

/// The bytes from `offset` on, if a file can have them.
pub(crate) fn span(offset: u64, length_bytes: u64) -> Result<Range<u64>> {
    let end = offset.checked_add(length_bytes).filter(|end| *end <= FILE_BYTES_MAX);
    Ok(offset..end.ok_or(Error::FileTooLarge)?)
}

/// What two ranges have in common, which may be empty.
pub(crate) fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Sorts ranges and joins those that overlap or touch.
pub(crate) fn join_touching(ranges: &mut Vec<Range<u64>>) {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// Extents of a file, in blocks and in order.
pub(crate) enum Extents {
    Dense(Option<Range<u64>>),
    Keyed { scan: Box<Scan>, prefix_bytes: usize },
}

impl Extents {
    /// Those that are not holes, from the first that reaches or touches the block `from`. The view is needed only if
    /// there are holes.
    pub(crate) fn allocated(view: impl FnOnce() -> View, place: &Place, inode: &Inode, from: u64) -> Extents {
        if inode.mapped {
            return Extents::keyed(&view(), place, Family::Data, from);
        }
        Extents::Dense(Some(0..inode.blocks).filter(|all| !all.is_empty() && all.end >= from))
    }

    /// The same for those that have keys in a family.
    pub(crate) fn keyed(view: &View, place: &Place, family: Family, from: u64) -> Extents {
        let scan = view.range(place.key_in(family, DataKey::Extent(from))..place.key_in(family, DataKey::Block(0)));
        Extents::Keyed { scan: Box::new(scan), prefix_bytes: place.prefix_bytes() }
    }

    /// Those that overlap or touch a window, whole.
    pub(crate) fn up_to(self, end: u64) -> Result<Vec<Range<u64>>> {
        self.take_while(|extent| !extent.as_ref().is_ok_and(|extent| extent.start > end)).collect()
    }
}

impl Iterator for Extents {
    type Item = Result<Range<u64>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Extents::Dense(all) => all.take().map(Ok),
            Extents::Keyed { scan, prefix_bytes } => match scan.next_entry() {
                Ok(entry) => entry.map(|(key, value)| decode_extent(&key[*prefix_bytes..], value)),
                Err(error) => Some(Err(error.into())),
            },
        }
    }
}

/// How many blocks these reservation keys stand for, as far as they can be read.
pub(crate) fn reserved_blocks(keys: Scan) -> Result<u64> {
    let blocks = |pair: pandofs_store::Result<(Vec<u8>, pandofs_store::Bytes)>| {
        let (key, value) = pair?;
        let extent = decode_extent(&key[DataKey::owner(&key[1..])?.prefix_bytes()..], &value)?;
        Ok::<u64, Error>(extent.end - extent.start)
    };
    keys.into_iter().try_fold(0u64, |sum, pair| Ok(sum.saturating_add(unless_damaged(blocks(pair))?.unwrap_or(0))))
}
