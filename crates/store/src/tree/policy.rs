//! When to flush, split, join and merge. Every decision here follows from one or two headers alone.

use std::cmp::Reverse;
use std::ops;

use super::{Draft, Layer, Node, Slice, SliceState};
use crate::options::Shape;
use crate::range::RangeRef;
use crate::run::Size;

/// The most layers of one node that a key may pass.
const MAX_DEPTH: usize = 6;
/// The most small slices that a node keeps side by side, and the most larger ones that a join brings together.
const MAX_SLICES: usize = 12;
/// A leaf in more pieces than this is rewritten.
const MAX_PIECES: usize = 64;
/// The most slices in one merge. Each is read through a buffer of its own.
const MAX_WINDOW: usize = 32;
/// How many small slices make a leaf.
const SMALL_PER_LEAF: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Chore {
    /// Find out what its newly cut slices hold.
    Measure,
    /// Hand its layers to its children.
    Flush,
    /// Divide a leaf.
    Split,
    /// Merge some of its slices, which hold `bytes`.
    Merge { urgency: usize, bytes: u64 },
}

impl Shape {
    /// Slices below this are cheaper to copy than to keep track of, even when they are shared.
    pub(crate) fn small_bytes(self) -> u64 {
        (self.leaf_bytes / SMALL_PER_LEAF).max(self.block_bytes as u64)
    }

    pub(crate) fn min_edges(self) -> usize {
        (self.fanout / 4).max(2)
    }
}

pub(super) fn chore(draft: &Draft, shape: Shape) -> Option<Chore> {
    // Range deletes and GOTOs never wait: they are tiny, and what they hide is not freed until they arrive.
    let Some(slices) = draft.layers.iter().map(Layer::slice).collect::<Option<Vec<_>>>() else {
        return Some(Chore::Flush);
    };
    if slices.iter().any(|slice| slice.state == SliceState::Unmeasured) {
        return Some(Chore::Measure);
    }
    if draft.height == 0 && is_oversized(&slices, shape) {
        return Some(Chore::Split);
    }
    let below = draft.edges.iter().map(|edge| edge.node.summary.size).sum();
    if draft.height > 0 && weight(total(&slices), below) >= shape.leaf_bytes {
        return Some(Chore::Flush);
    }
    let plan = plan_merge(slices, draft.height == 0, shape)?;
    Some(Chore::Merge { urgency: plan.urgency, bytes: total(plan.inputs()).bytes })
}

pub(crate) fn total(slices: &[&Slice]) -> Size {
    slices.iter().map(|slice| slice.size).sum()
}

/// How much some messages may change of what is `below` them. A delete weighs as much as a message there.
pub(crate) fn weight(messages: Size, below: Size) -> u64 {
    messages.bytes.saturating_add(messages.deletes.saturating_mul(below.bytes.div_ceil(below.messages.max(1))))
}

/// The most ranges that hold any one key.
pub(super) fn depth<'a>(ranges: impl Iterator<Item = RangeRef<'a>>) -> usize {
    let mut events: Vec<_> = ranges.flat_map(|range| [(range.start, 1), (range.end, -1)]).collect();
    events.sort_unstable();
    let depths = events.iter().scan(0isize, |depth, (_, step)| {
        *depth += step;
        Some(*depth as usize)
    });
    depths.max().unwrap_or(0)
}

/// Whether a leaf is too large, and has two keys to divide.
pub(super) fn is_oversized(slices: &[&Slice], shape: Shape) -> bool {
    let readable = || slices.iter().filter(|slice| slice.state == SliceState::Measured);
    let Some(first) = readable().next() else { return false };
    readable().map(|slice| slice.size).sum::<Size>().bytes > shape.leaf_bytes * 3 / 2
        && readable().any(|slice| slice.size.messages > 1 || slice.range.start != first.range.start)
}

pub(super) fn should_join(left: &Node, right: &Node, shape: Shape) -> bool {
    if left.height > 0 {
        return left.edges.len().min(right.edges.len()) < shape.min_edges();
    }
    let larger = left.slices().chain(right.slices()).filter(|slice| slice.size.bytes >= shape.small_bytes());
    (left.summary.size + right.summary.size).bytes <= shape.leaf_bytes / 2 && larger.count() <= MAX_SLICES
}

/// A leaf seen as its base, the largest slices that do not overlap, and the changes to that.
pub(crate) struct Churn {
    in_base: Vec<bool>,
    pub base: Size,
    pub changes_weight: u64,
}

impl Churn {
    pub(crate) fn of(slices: &[&Slice]) -> Self {
        let mut by_size: Vec<usize> = (0..slices.len()).collect();
        by_size.sort_by_key(|&at| Reverse(slices[at].size.bytes));
        let (mut in_base, mut base) = (vec![false; slices.len()], Vec::<&Slice>::new());
        for at in by_size {
            in_base[at] = !base.iter().any(|other| other.range.as_ref().overlaps(slices[at].range.as_ref()));
            base.extend(in_base[at].then_some(slices[at]));
        }
        let (all, base) = (total(slices), total(&base));
        Self { in_base, base, changes_weight: weight(Size { bytes: all.bytes - base.bytes, ..all }, base) }
    }

    /// Whether the changes pay for a copy of `bytes` that other clones share.
    pub(crate) fn pays_for(&self, bytes: u64) -> bool {
        self.changes_weight >= bytes / 2
    }
}

/// Which of a node's slices to merge.
pub(crate) struct Plan<'a> {
    /// All the slices, in an order that means the same as the node's.
    pub slices: Vec<&'a Slice>,
    pub window: ops::Range<usize>,
    is_leaf: bool,
    urgency: usize,
}

impl<'a> Plan<'a> {
    pub(crate) fn for_node(node: &'a Node, shape: Shape) -> Option<Self> {
        plan_merge(node.slices().collect(), node.height == 0, shape)
    }

    /// Some of a node's small slices, if it has too many, whatever else is due.
    pub(crate) fn for_small_slices(node: &'a Node, shape: Shape) -> Option<Self> {
        let is_small = |slice: &Slice| slice.size.bytes < shape.small_bytes() && slice.state != SliceState::Damaged;
        let mut slices = Vec::from_iter(node.slices());
        if slices.iter().filter(|slice| is_small(slice)).count() <= MAX_SLICES {
            return None;
        }
        sink(&mut slices, is_small);
        let window = best_window(&slices, |at| !is_small(slices[at]), shape)?;
        Some(Self { slices, window, is_leaf: node.height == 0, urgency: 1 })
    }

    pub(crate) fn whole_leaf(slices: Vec<&'a Slice>) -> Self {
        Self { window: 0..slices.len(), slices, is_leaf: true, urgency: 1 }
    }

    pub(crate) fn inputs(&self) -> &[&'a Slice] {
        &self.slices[self.window.clone()]
    }

    /// Whether nothing lies below the inputs, so that deletes can be dropped and upserts applied.
    pub(crate) fn is_bottom(&self) -> bool {
        let overlaps =
            |older: &&Slice| self.inputs().iter().any(|input| input.range.as_ref().overlaps(older.range.as_ref()));
        self.is_leaf && !self.slices[self.window.end..].iter().any(overlaps)
    }
}

fn plan_merge(mut slices: Vec<&Slice>, is_leaf: bool, shape: Shape) -> Option<Plan<'_>> {
    let is_small = |slice: &Slice| slice.size.bytes < shape.small_bytes();
    let is_damaged = |slice: &Slice| slice.state == SliceState::Damaged;
    let too_deep = depth(slices.iter().map(|slice| slice.range.as_ref())).saturating_sub(MAX_DEPTH);
    let too_many = slices.iter().filter(|slice| is_small(slice)).count().saturating_sub(MAX_SLICES);
    let urgency = 1 + too_deep.max(too_many.div_ceil(MAX_SLICES));
    let can_rewrite = is_leaf && !slices.iter().any(|slice| is_damaged(slice));

    // Copy on abundant write: a base, which may be shared, is rewritten only for changes of half its size.
    let is_abundant = |churn: Churn| churn.changes_weight >= shape.small_bytes() && churn.pays_for(churn.base.bytes);
    if can_rewrite && (slices.len() > MAX_PIECES || is_abundant(Churn::of(&slices))) {
        return Some(Plan { urgency, ..Plan::whole_leaf(slices) });
    }
    if urgency == 1 {
        return None;
    }

    sink(&mut slices, is_small);
    let in_base = if can_rewrite { Churn::of(&slices).in_base } else { vec![false; slices.len()] };
    // Merging large slices would not make the small ones fewer.
    let stays = |at: usize| is_damaged(slices[at]) || (!is_small(slices[at]) && (in_base[at] || too_deep == 0));
    match best_window(&slices, stays, shape) {
        Some(window) => Some(Plan { slices, window, is_leaf, urgency }),
        None => (can_rewrite && too_deep > 0).then(|| Plan { urgency, ..Plan::whole_leaf(slices) }),
    }
}

/// Brings small slices together. Slices that do not overlap can change places.
fn sink(slices: &mut [&Slice], is_small: impl Fn(&Slice) -> bool) {
    for mut at in 1..slices.len() {
        while at > 0
            && is_small(slices[at])
            && !is_small(slices[at - 1])
            && !slices[at].range.as_ref().overlaps(slices[at - 1].range.as_ref())
        {
            slices.swap(at, at - 1);
            at -= 1;
        }
    }
}

/// The adjacent slices whose merge does most for each byte that it writes, which favours many of a similar size.
fn best_window(slices: &[&Slice], stays: impl Fn(usize) -> bool, shape: Shape) -> Option<ops::Range<usize>> {
    // A cheap merge removes a layer as well as a dear one does. So size counts against a window, by so much that
    // one of a whole leaf must gain twice what one of a small slice does.
    let size_exponent = 1.0 / f64::from(SMALL_PER_LEAF.ilog2());
    let mut best: Option<(f64, ops::Range<usize>)> = None;
    for start in 0..slices.len() {
        let (mut bytes, mut weighted_logs) = (0.0, 0.0);
        for end in (start..slices.len().min(start + MAX_WINDOW)).take_while(|&at| !stays(at)) {
            // Any run takes some space and a request, however little it holds.
            let size = (slices[end].size.bytes + shape.small_bytes() / 4) as f64;
            bytes += size;
            weighted_logs += size * size.log2();
            // The entropy of the sizes is how many doublings the average byte gains.
            let score = (bytes.log2() - weighted_logs / bytes) / bytes.powf(size_exponent);
            if end > start && best.as_ref().is_none_or(|(best, _)| score > *best) {
                best = Some((score, start..end + 1));
            }
        }
    }
    best.map(|(_, window)| window)
}
