//! Editing a file's extents: those that are allocated, and those that have space reserved.

use std::ops::Range;

use pandofs_store::{Batch, View};

use crate::Result;
use crate::blocks::{Extents, join_touching, overlap};
use crate::schema::{DataKey, Family, Inode, Place, encode_extent};

/// The extents in and around the blocks that one change is about.
#[derive(Default)]
pub(super) struct Window {
    stored: Vec<Range<u64>>,
    extents: Vec<Range<u64>>,
}

impl Window {
    fn of(extents: Extents, end: u64) -> Result<Window> {
        let stored = extents.up_to(end)?;
        Ok(Window { extents: stored.clone(), stored })
    }

    pub(super) fn allocated(
        view: impl FnOnce() -> View,
        place: &Place,
        inode: &Inode,
        blocks: &Range<u64>,
    ) -> Result<Window> {
        // A dense file's one extent needs a key as soon as there is another, however far away.
        Window::of(Extents::allocated(view, place, inode, if inode.mapped { blocks.start } else { 0 }), blocks.end)
    }

    pub(super) fn reserved(view: &View, place: &Place, blocks: &Range<u64>) -> Result<Window> {
        Window::of(Extents::keyed(view, place, Family::Reservations, blocks.start), blocks.end)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.extents.is_empty()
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

    /// Writes the changes to the allocation to the batch and to the inode.
    pub(super) fn save_allocated(self, batch: &mut Batch, place: &Place, inode: &mut Inode) {
        if self.extents == self.stored {
            return;
        }
        inode.blocks = inode.blocks.saturating_sub(count(&self.stored)) + count(&self.extents);
        let is_dense = inode.blocks == 0 || self.extents.first() == Some(&(0..inode.blocks));
        let before = if inode.mapped { &self.stored[..] } else { &[] };
        inode.mapped = !is_dense;
        rekey(batch, place, Family::Data, before, if is_dense { &[] } else { &self.extents });
    }

    /// Writes the changes to the reservations, and returns by how many blocks those have grown or shrunk.
    pub(super) fn save_reserved(self, batch: &mut Batch, place: &Place) -> u64 {
        rekey(batch, place, Family::Reservations, &self.stored, &self.extents);
        count(&self.stored).abs_diff(count(&self.extents))
    }
}

fn rekey(batch: &mut Batch, place: &Place, family: Family, before: &[Range<u64>], after: &[Range<u64>]) {
    let ending_at = |extents: &[Range<u64>], end| {
        extents.binary_search_by_key(&end, |extent| extent.end).ok().map(|at| extents[at].clone())
    };
    for extent in before.iter().filter(|extent| ending_at(after, extent.end).is_none()) {
        batch.delete(place.key_in(family, DataKey::Extent(extent.end)));
    }
    for extent in after.iter().filter(|extent| ending_at(before, extent.end).as_ref() != Some(extent)) {
        batch.put(place.key_in(family, DataKey::Extent(extent.end)), encode_extent(extent));
    }
}

pub(super) fn count(extents: &[Range<u64>]) -> u64 {
    extents.iter().fold(0, |sum, extent| sum.saturating_add(extent.end - extent.start))
}
