//! Which blocks of a file are not holes.
//!
//! A blind write cannot tell whether its block existed, so this is recorded apart from the data. Most files have no
//! holes, and for them the count in the inode says it all. The others have one key for each extent. A block inside an
//! extent may have no key and then reads as zeros; no block outside one has a key.

use std::ops::Range;

use pandofs_store::{Batch, Scan, View};

use super::overlap;
use crate::Result;
use crate::schema::{DataKey, Inode, Place, decode_extent, encode_extent};

/// The extents of a file, in blocks and in order.
pub(crate) enum Extents {
    Dense(Option<Range<u64>>),
    Mapped { scan: Box<Scan>, prefix_bytes: usize },
}

impl Extents {
    /// Starts at the first extent that reaches or touches the block `from`. The view is needed only if there are holes.
    pub(crate) fn new(view: impl FnOnce() -> View, place: &Place, inode: &Inode, from: u64) -> Extents {
        if !inode.mapped {
            return Extents::Dense(Some(0..inode.blocks).filter(|all| !all.is_empty() && all.end >= from));
        }
        let scan = view().range(place.data_key(DataKey::Extent(from))..place.data_key(DataKey::Block(0)));
        Extents::Mapped { scan: Box::new(scan), prefix_bytes: place.prefix_bytes() }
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
            Extents::Mapped { scan, prefix_bytes } => match scan.next_entry() {
                Ok(entry) => entry.map(|(key, value)| decode_extent(&key[*prefix_bytes..], value)),
                Err(error) => Some(Err(error.into())),
            },
        }
    }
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

/// The extents in and around the blocks that one change is about.
pub(super) struct Allocation {
    stored: Vec<Range<u64>>,
    extents: Vec<Range<u64>>,
}

impl Allocation {
    pub(super) fn load(
        view: impl FnOnce() -> View,
        place: &Place,
        inode: &Inode,
        window: &Range<u64>,
    ) -> Result<Allocation> {
        // A dense file's one extent needs a key as soon as there is another, however far away.
        let from = if inode.mapped { window.start } else { 0 };
        let stored = Extents::new(view, place, inode, from).up_to(window.end)?;
        Ok(Allocation { extents: stored.clone(), stored })
    }

    pub(super) fn contains(&self, block: u64) -> bool {
        self.extents.iter().any(|extent| extent.contains(&block))
    }

    pub(super) fn within(&self, blocks: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.extents.iter().map(|extent| overlap(extent, blocks)).filter(|part| !part.is_empty())
    }

    pub(super) fn add(&mut self, extents: impl IntoIterator<Item = Range<u64>>) {
        self.extents.extend(extents);
        join_touching(&mut self.extents);
    }

    pub(super) fn remove(&mut self, blocks: &Range<u64>) {
        if !blocks.is_empty() {
            self.extents = self.within(&(0..blocks.start)).chain(self.within(&(blocks.end..u64::MAX))).collect();
        }
    }

    /// Writes the changes to the batch and to the inode.
    pub(super) fn save(self, batch: &mut Batch, place: &Place, inode: &mut Inode) {
        if self.extents == self.stored {
            return;
        }
        inode.blocks = inode.blocks.saturating_sub(count(&self.stored)) + count(&self.extents);
        let is_dense = inode.blocks == 0 || self.extents.first() == Some(&(0..inode.blocks));
        let before = if inode.mapped { &self.stored[..] } else { &[] };
        let after = if is_dense { &[] } else { &self.extents[..] };
        inode.mapped = !is_dense;

        let ending_at = |extents: &[Range<u64>], end| {
            extents.binary_search_by_key(&end, |extent| extent.end).ok().map(|at| extents[at].clone())
        };
        for extent in before.iter().filter(|extent| ending_at(after, extent.end).is_none()) {
            batch.delete(place.data_key(DataKey::Extent(extent.end)));
        }
        for extent in after.iter().filter(|extent| ending_at(before, extent.end).as_ref() != Some(extent)) {
            batch.put(place.data_key(DataKey::Extent(extent.end)), encode_extent(extent));
        }
    }
}

pub(super) fn count(extents: &[Range<u64>]) -> u64 {
    extents.iter().fold(0, |sum, extent| sum.saturating_add(extent.end - extent.start))
}
