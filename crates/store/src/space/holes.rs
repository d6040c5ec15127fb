//! A set of free extents.

use std::collections::{BTreeMap, BTreeSet};

use crate::device::Extent;

/// Free extents, each as long as it can be, to be found by place or by size.
#[derive(Default)]
pub(super) struct Holes {
    len_by_offset: BTreeMap<u64, u64>,
    by_len: BTreeSet<(u64, u64)>,
    bytes: u64,
}

impl Holes {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Extent> {
        self.len_by_offset.iter().map(|(&offset, &len)| Extent { offset, len })
    }

    /// The smallest hole that is long enough. Small runs fill small holes, which keeps the large ones whole.
    pub(super) fn best_fit(&self, len: u64) -> Option<Extent> {
        self.by_len.range((len, 0)..).next().map(|&(_, offset)| Extent { offset, len })
    }

    pub(super) fn largest(&self) -> Option<Extent> {
        self.by_len.last().map(|&(len, offset)| Extent { offset, len })
    }

    pub(super) fn add(&mut self, mut extent: Extent) {
        if let Some(after) = self.len_by_offset.get(&extent.end()).map(|&len| Extent { offset: extent.end(), len }) {
            self.unlink(after);
            extent.len += after.len;
        }
        if let Some(before) = self.last_before(extent.end()) {
            assert!(before.end() <= extent.offset, "an extent is freed twice");
            if before.end() == extent.offset {
                self.unlink(before);
                extent = Extent { offset: before.offset, len: before.len + extent.len };
            }
        }
        self.link(extent);
    }

    /// Takes `extent` out, or returns false if any of it is not free.
    #[must_use]
    pub(super) fn remove(&mut self, extent: Extent) -> bool {
        let Some(hole) = self.last_before(extent.offset + 1).filter(|hole| extent.end() <= hole.end()) else {
            return false;
        };
        self.unlink(hole);
        self.link(Extent { offset: hole.offset, len: extent.offset - hole.offset });
        self.link(Extent { offset: extent.end(), len: hole.end() - extent.end() });
        true
    }

    /// Takes out an extent that this set gave.
    pub(super) fn take(&mut self, extent: Extent) -> Extent {
        assert!(self.remove(extent), "an extent is allocated twice");
        extent
    }

    fn last_before(&self, offset: u64) -> Option<Extent> {
        self.len_by_offset.range(..offset).next_back().map(|(&offset, &len)| Extent { offset, len })
    }

    fn link(&mut self, extent: Extent) {
        if extent.len > 0 {
            self.len_by_offset.insert(extent.offset, extent.len);
            self.by_len.insert((extent.len, extent.offset));
            self.bytes += extent.len;
        }
    }

    fn unlink(&mut self, extent: Extent) {
        self.len_by_offset.remove(&extent.offset);
        self.by_len.remove(&(extent.len, extent.offset));
        self.bytes -= extent.len;
    }
}
