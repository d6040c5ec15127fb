//! Which parts of one run are referred to.

use std::sync::Arc;

use super::{Slice, SliceState, bytes_in};
use crate::codec::common_prefix_len;
use crate::range::{Range, overlapping, union};
use crate::run::{Reader, Run};

/// The slices of one run.
pub(crate) struct Usage<'a> {
    pub run: &'a Arc<Run>,
    /// Each with its range in the run.
    slices: Vec<(Range, &'a Slice)>,
    /// The ranges that more than one slice refers to.
    shared: Vec<Range>,
}

impl<'a> Usage<'a> {
    /// There is at least one slice, and all are of the same run.
    pub(super) fn of(slices: impl Iterator<Item = &'a Slice>) -> Self {
        let mut slices: Vec<_> = slices.map(|slice| (slice.range_in_run(), slice)).collect();
        slices.sort_by(|(a, _), (b, _)| a.start.cmp(&b.start));
        let (mut shared, mut farthest) = (Vec::new(), slices[0].0.as_ref());
        for (range, _) in &slices[1..] {
            shared.extend(farthest.intersect(range.as_ref()).map(|both| both.to_owned()));
            if range.end.as_ref() > farthest.end {
                farthest = range.as_ref();
            }
        }
        Self { run: &slices[0].1.run, shared: union(shared), slices }
    }

    /// Whether a copy of `slice` would leave the original in use. Clones that share the whole node do not count,
    /// since a change to the node serves them all.
    pub(crate) fn is_shared(&self, slice: &Slice) -> bool {
        !self.shared.is_empty() && !overlapping(&self.shared, slice.range_in_run().as_ref()).is_empty()
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.slices.iter().any(|(_, slice)| slice.state == SliceState::Damaged)
    }

    /// In the run's own keys.
    pub(crate) fn visible_ranges(&self) -> Vec<Range> {
        union(self.slices.iter().map(|(range, _)| range.clone()).collect())
    }

    /// What the translations of all slices in one of the visible ranges start with.
    pub(crate) fn supplied_prefix(&self, visible: &Range) -> Vec<u8> {
        let from = self.slices.partition_point(|(range, _)| range.start < visible.start);
        let inside = self.slices[from..].iter().take_while(|(range, _)| range.start < visible.end);
        let prefixes = inside.map(|(_, slice)| &slice.translation.prefix[..]);
        prefixes.reduce(|common, next| &common[..common_prefix_len(common, next)]).unwrap_or_default().to_vec()
    }

    /// The part of `bytes` that stands for what is visible of the run.
    pub(crate) fn visible_share(&self, reader: &Reader, bytes: u64) -> u64 {
        let mut visible = 0u64;
        for range in self.visible_ranges() {
            let from = self.slices.partition_point(|(other, _)| other.start < range.start);
            let mut alike = self.slices[from..].iter().take_while(|(other, _)| other.start == range.start);
            visible += match alike.find(|(other, slice)| *other == range && slice.state != SliceState::Unmeasured) {
                Some((_, slice)) => slice.size.bytes,
                None => bytes_in(self.run, range, reader),
            };
        }
        self.run.share(bytes, visible)
    }
}
