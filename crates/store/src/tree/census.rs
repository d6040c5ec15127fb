//! Which parts of which runs the skeleton refers to. This stands in for reference counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Edge, Knowledge, Node, Slice, unique_nodes};
use crate::range::{Range, union};
use crate::run::{Reader, Run};

/// The slices of one run.
pub(crate) struct Usage<'a> {
    pub run: &'a Arc<Run>,
    /// Each with its range in the run.
    slices: Vec<(Range, &'a Slice)>,
    /// The ranges that more than one slice refers to.
    shared: Vec<Range>,
}

pub(crate) struct Census<'a> {
    pub nodes: Vec<&'a Node>,
    /// By the run's id.
    pub runs: BTreeMap<u64, Usage<'a>>,
}

impl<'a> Census<'a> {
    pub(crate) fn of(tops: impl IntoIterator<Item = &'a Edge>) -> Self {
        let nodes = unique_nodes(tops, |_| true);
        let mut runs = BTreeMap::new();
        for slice in nodes.iter().flat_map(|node| node.slices()) {
            let unused = || Usage { run: &slice.run, slices: Vec::new(), shared: Vec::new() };
            runs.entry(slice.run.id).or_insert_with(unused).slices.push((slice.range_in_run(), slice));
        }
        runs.values_mut().for_each(Usage::find_shared);
        Self { nodes, runs }
    }

    /// Whether a copy of `slice` would leave the original in use. Clones that share the whole node do not count,
    /// since a change to the node serves them all.
    pub(crate) fn is_shared(&self, slice: &Slice) -> bool {
        let shared = &self.runs[&slice.run.id].shared;
        !shared.is_empty() && !crate::range::overlapping(shared, slice.range_in_run().as_ref()).is_empty()
    }

    /// The device bytes that would be left if every run were compacted.
    pub(crate) fn visible_device_bytes(&self, reader: &Reader) -> u64 {
        self.runs.values().map(|usage| usage.visible_share(reader, usage.run.device_bytes())).sum()
    }
}

impl Usage<'_> {
    fn find_shared(&mut self) {
        self.slices.sort_by(|(a, _), (b, _)| a.start.cmp(&b.start));
        let mut shared = Vec::new();
        let mut farthest = self.slices[0].0.as_ref();
        for (range, _) in &self.slices[1..] {
            shared.extend(farthest.intersect(range.as_ref()).map(|both| both.to_owned()));
            if range.end.as_ref() > farthest.end {
                farthest = range.as_ref();
            }
        }
        self.shared = union(shared);
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.slices.iter().any(|(_, slice)| slice.knowledge == Knowledge::Damaged)
    }

    /// In the run's own keys.
    pub(crate) fn visible_ranges(&self) -> Vec<Range> {
        union(self.slices.iter().map(|(range, _)| range.clone()).collect())
    }

    /// The part of `bytes` that stands for what is visible of the run.
    pub(crate) fn visible_share(&self, reader: &Reader, bytes: u64) -> u64 {
        let mut visible = 0u64;
        for range in self.visible_ranges() {
            let from = self.slices.partition_point(|(other, _)| other.start < range.start);
            let mut alike = self.slices[from..].iter().take_while(|(other, _)| other.start == range.start);
            visible += match alike.find(|(other, slice)| *other == range && slice.knowledge != Knowledge::Unmeasured) {
                Some((_, slice)) => slice.size.bytes,
                None => {
                    let all = Slice { knowledge: Knowledge::Unmeasured, ..Slice::whole(self.run.clone(), range) };
                    all.measured(reader).iter().map(|piece| piece.size.bytes).sum()
                }
            };
        }
        let whole = self.run.size.bytes;
        (u128::from(bytes) * u128::from(visible.min(whole)) / u128::from(whole)) as u64
    }
}
