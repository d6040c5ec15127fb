//! Stacks: what lies over a stretch of keys, from the newest memtable to the leaf.
//!
//! Scans, diffs and read-ahead all go through the keys one stack at a time, so only this file follows edges, GOTOs
//! and range deletes for them.

use std::sync::Arc;

use super::{Source, Version};
use crate::error::Error;
use crate::memtable::{Memtable, Points};
use crate::range::{Cut, CutRef, Direction, Range, RangeRef, Translation};
use crate::run::{CHUNK_BYTES, Fault, ReadHint, Run, RunCursor, Window};
use crate::tree::{Edge, Layer, Tree};

/// The most stacks that one request to read ahead looks at.
const MAX_STACKS_AHEAD: usize = 256;

pub(super) enum Input<'a> {
    Points(&'a Points),
    /// The translation is from full keys.
    Run(&'a Arc<Run>, Translation),
}

impl Input<'_> {
    pub(super) fn open(
        &self,
        version: &Version,
        range: RangeRef<'_>,
        direction: Direction,
        hint: ReadHint,
    ) -> Result<Option<Source>, Box<Fault>> {
        Ok(match self {
            Self::Points(points) => points.cursor(range, direction).map(Source::Points),
            Self::Run(run, translation) => {
                match RunCursor::open(&version.context.reader, run, translation, range, direction, hint) {
                    Err(fault) if version.skips_damage && matches!(fault.error, Error::Damaged(_)) => None,
                    cursor => cursor?.map(|cursor| Source::Run(cursor.skipping_damage(version.skips_damage))),
                }
            }
        })
    }
}

pub(super) struct Stack<'a> {
    /// The keys that all have these inputs over them.
    pub range: Range,
    /// Newest first.
    pub inputs: Vec<Input<'a>>,
    direction: Direction,
    /// How many bytes of the range's keys the edges so far have lifted.
    depth: usize,
}

impl<'a> Stack<'a> {
    /// The first stack of `range` in `direction`.
    pub(super) fn first(
        memtables: impl Iterator<Item = &'a Memtable>,
        tree: &'a Tree,
        range: Range,
        direction: Direction,
    ) -> Self {
        let mut stack = Self { range, inputs: Vec::with_capacity(16), direction, depth: 0 };
        for memtable in memtables {
            stack.inputs.push(Input::Points(&memtable.points));
            let near = if direction == Direction::Forward { &stack.range.start } else { &stack.range.end };
            if let Some(message) = memtable.nearest_range(near, direction)
                && stack.meets(message.range.as_ref())
            {
                stack.descend(&[], message.target.as_slice());
                return stack;
            }
        }
        stack.descend(&tree.inbox, tree.root.as_slice());
        stack
    }

    fn descend(&mut self, mut layers: &'a [Layer], mut edges: &'a [Edge]) {
        loop {
            let mut next = None;
            for layer in layers {
                match layer {
                    Layer::Slice(slice) if self.meets(slice.range.as_ref()) => {
                        self.inputs.push(Input::Run(&slice.run, slice.translation.deeper(self.depth)));
                    }
                    Layer::Erase(ranges) if self.holder(ranges, |range| range).is_some() => return,
                    Layer::Goto(target) if self.meets(target.range.as_ref()) => {
                        next = Some(target);
                        break;
                    }
                    _ => {}
                }
            }
            let Some(edge) = next.or_else(|| self.holder(edges, |edge| &edge.range)) else { return };
            self.depth += edge.prefix().len();
            (layers, edges) = (&edge.node.layers, &edge.node.edges);
        }
    }

    fn lifted(&self) -> RangeRef<'_> {
        let lift = |cut| {
            let Cut { key, after } = Cut::as_ref(cut);
            Cut { key: &key[self.depth..], after }
        };
        Range { start: lift(&self.range.start), end: lift(&self.range.end) }
    }

    /// Shortens the stack's range until it lies either inside `other` or outside it, and tells which.
    fn meets(&mut self, other: RangeRef<'_>) -> bool {
        let range = self.lifted();
        if !range.overlaps(other) {
            return false;
        }
        let (inside, limit): (bool, CutRef<'_>) = match self.direction {
            Direction::Forward if other.start <= range.start => (true, other.end),
            Direction::Forward => (false, other.start),
            Direction::Backward if other.end >= range.end => (true, other.start),
            Direction::Backward => (false, other.end),
        };
        if range.start < limit && limit < range.end {
            let far = if self.direction == Direction::Forward { &mut self.range.end } else { &mut self.range.start };
            far.key.truncate(self.depth);
            far.key.extend_from_slice(limit.key);
            far.after = limit.after;
        }
        inside
    }

    /// [`meets`](Self::meets) for the nearest of some sorted, disjoint things.
    fn holder<T>(&mut self, items: &'a [T], range_of: impl Fn(&T) -> &Range) -> Option<&'a T> {
        let range = self.lifted();
        let nearest = match self.direction {
            Direction::Forward => items.partition_point(|item| range_of(item).end.as_ref() <= range.start),
            Direction::Backward => {
                items.partition_point(|item| range_of(item).start.as_ref() < range.end).checked_sub(1)?
            }
        };
        items.get(nearest).filter(|item| self.meets(range_of(item).as_ref()))
    }
}

/// Starts reading the runs that hold the keys from `key` on.
pub(super) fn read_ahead(version: &Arc<Version>, key: &[u8], wanted_chunks: usize) {
    let ahead = &version.context.reader.ahead;
    if let Some(window) = ahead.window(wanted_chunks) {
        let (version, start) = (version.clone(), Cut::before(key.to_vec()));
        ahead.pool.run(move || request_chunks(&version, start, window));
    }
}

fn request_chunks(version: &Version, start: Cut, window: Window) {
    let reader = &version.context.reader;
    let mut rest = Range { start, end: RangeRef::ALL.end.to_owned() };
    let mut budget_bytes = window.chunks * CHUNK_BYTES;
    for _ in 0..MAX_STACKS_AHEAD {
        if budget_bytes == 0 || rest.as_ref().is_empty() {
            return;
        }
        let stack = Stack::first(std::iter::empty(), &version.tree, rest.clone(), Direction::Forward);
        let mut requested_bytes = 0;
        for (at, input) in stack.inputs.iter().enumerate() {
            let Input::Run(run, translation) = input else { continue };
            // A scan soon uses up a chunk of the base, but needs one of each thin layer for long.
            let is_base = at + 1 == stack.inputs.len();
            let chunk_bytes = if is_base { CHUNK_BYTES } else { reader.ahead.chunk_bytes(stack.inputs.len()) };
            let Ok(index) = reader.index_ahead(run, chunk_bytes, window.chunks) else { continue };
            let blocks = index.overlapping(translation.to_run(stack.range.as_ref()).as_ref());
            let count =
                blocks.clone().take_while(|&last| index.place(blocks.start..last + 1).len() <= budget_bytes).count();
            if count > 0 {
                reader.ahead.request(
                    &reader.disk,
                    run,
                    &index,
                    blocks.start..blocks.start + count,
                    chunk_bytes,
                    window,
                );
            }
            requested_bytes += if blocks.is_empty() { 0 } else { index.place(blocks).len() };
        }
        budget_bytes = budget_bytes.saturating_sub(requested_bytes);
        rest.start = stack.range.end;
    }
}
