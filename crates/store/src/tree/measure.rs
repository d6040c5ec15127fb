//! The header work that needs a look at runs: measuring slices and choosing where to divide a leaf.

use std::sync::Arc;

use super::{Slice, SliceState, policy};
use crate::message::Kind;
use crate::options::Shape;
use crate::range::{Cut, CutRef, Range, RangeRef};
use crate::run::{Fetch, Purpose, Reader, Run, Size};

impl Slice {
    /// The slice with its true size and the tightest range: nothing if it is empty, and more than one if its ends
    /// are damaged. Reads at most the two blocks at its ends.
    pub(crate) fn measured(self, reader: &Reader) -> Vec<Self> {
        if self.state != SliceState::Unmeasured {
            return vec![self];
        }
        match self.measure(reader) {
            Ok(slice) => slice.into_iter().collect(),
            Err(damaged) => self.isolate(&damaged).into_iter().flat_map(|piece| piece.measured(reader)).collect(),
        }
    }

    /// Forgets a measured size. Division that trusted a wrong one would never end.
    fn doubted(self) -> Self {
        if self.state == SliceState::Measured { Self { state: SliceState::Unmeasured, ..self } } else { self }
    }

    fn measure(&self, reader: &Reader) -> Result<Option<Self>, Range> {
        let index = reader.index(&self.run).map_err(|_| self.range.clone())?;
        let range = self.range_in_run();
        let range = range.as_ref();
        let (mut size, mut first, mut last) = (Size::default(), None, Vec::new());
        for number in index.overlapping(range) {
            let whole = index.blocks[number].size();
            let mut take = |part: Size, from: &[u8], to: &[u8]| {
                size = size + part;
                first.get_or_insert_with(|| from.to_vec());
                to.clone_into(&mut last);
            };
            let (from, to) = (index.first_key(number), index.last_key(number));
            if range.contains(from) && range.contains(to) {
                take(whole, from, to);
                continue;
            }
            let Ok(block) =
                reader.block(&self.run, &index, number, || number..number + 1, &mut Fetch::new(Purpose::Measure))
            else {
                let spanned = Range::inclusive(from, to);
                return Err(self.range_here(spanned.as_ref().intersect(range).unwrap_or(range)));
            };
            let inside = block.rank(range.start)..block.rank(range.end);
            if !inside.is_empty() {
                let share = whole.bytes * block.content_bytes(inside.clone());
                let part = Size {
                    bytes: share.div_ceil(block.content_bytes(0..block.len())),
                    messages: inside.len() as u64,
                    deletes: inside.clone().filter(|&at| block.kind(at) == Kind::Delete).count() as u64,
                };
                take(part, block.key(inside.start), block.key(inside.end - 1));
            }
        }
        Ok(first.map(|first| {
            let range = self.range_here(Range::inclusive(&first, &last).as_ref());
            Self { range, size, state: SliceState::Measured, ..self.clone() }
        }))
    }
}

/// How much of a run's size lies in a range of its own keys. Reads at most the two blocks at its ends.
pub(crate) fn bytes_in(run: &Arc<Run>, range: Range, reader: &Reader) -> u64 {
    let slice = Slice { state: SliceState::Unmeasured, ..Slice::whole(run.clone(), range) };
    slice.measured(reader).iter().map(|piece| piece.size.bytes).sum()
}

/// The slices of a leaf, divided into leaves that are not oversized.
pub(super) fn divide(slices: Vec<Slice>, reader: &Reader, shape: Shape) -> Vec<Vec<Slice>> {
    if !policy::is_oversized(&slices.iter().collect::<Vec<_>>(), shape) {
        return vec![slices];
    }
    let middle = middle(&slices, reader);
    let halves =
        [RangeRef { end: middle.as_ref(), ..RangeRef::ALL }, RangeRef { start: middle.as_ref(), ..RangeRef::ALL }];
    let within = |half: RangeRef<'_>| {
        let pieces = slices.iter().filter_map(|slice| Some(slice.narrowed(slice.range.as_ref().intersect(half)?)));
        pieces.flat_map(|piece| piece.doubted().measured(reader)).collect()
    };
    halves.into_iter().flat_map(|half| divide(within(half), reader, shape)).collect()
}

/// A place with keys on both sides, and about as many bytes.
fn middle(slices: &[Slice], reader: &Reader) -> Cut {
    // Where each block starts, its bytes, and whether it is the first of its slice.
    let mut blocks: Vec<(Vec<u8>, u64, bool)> = Vec::new();
    for slice in slices.iter().filter(|slice| slice.state == SliceState::Measured) {
        let mut first_bytes = slice.size.bytes;
        if let Ok(index) = reader.index(&slice.run) {
            let (start, translation) = (&slice.range.start.key, &slice.translation);
            for number in index.overlapping(slice.range_in_run().as_ref()).skip(1) {
                let key = CutRef::before(index.first_key(number))
                    .rebased(translation.prefix.len(), &start[..translation.strip]);
                let bytes = index.blocks[number].size().bytes;
                first_bytes = first_bytes.saturating_sub(bytes);
                blocks.push((key.key, bytes, false));
            }
        }
        blocks.push((slice.range.start.key.clone(), first_bytes, true));
    }
    blocks.sort();
    let total: u64 = blocks.iter().map(|(_, bytes, _)| bytes).sum();
    let candidates = blocks.iter().scan(0, |before, (key, bytes, starts_slice)| {
        let imbalance = total.abs_diff(2 * std::mem::replace(before, *before + bytes));
        // Dividing between slices keeps a run that was written in order in one piece.
        Some(((!(*starts_slice && imbalance <= total / 2), imbalance), key))
    });
    let lowest = &blocks[0].0;
    candidates
        .filter(|(_, key)| *key > lowest)
        .min()
        .map_or_else(|| Cut::past(lowest), |(_, key)| Cut::before(key.clone()))
}
