//! Ranges of keys that stay ranges when their prefix is replaced.

use std::cmp::Ordering;
use std::ops::{Bound, RangeBounds};

use crate::codec::{Decoder, Encode, common_prefix_len};
use crate::error::{Result, ensure};

/// A place between keys: just before `key`, or just after every key that starts with it.
///
/// The second form lets the end of a prefix be named with that prefix. An ordinary exclusive bound would have to
/// change the prefix's last byte, and then it could not be lifted or translated with the keys that it bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cut<K = Vec<u8>> {
    pub key: K,
    pub after: bool,
}

pub(crate) type CutRef<'a> = Cut<&'a [u8]>;

impl<K: AsRef<[u8]> + Eq> Ord for Cut<K> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (self.key.as_ref(), other.key.as_ref());
        let common = a.len().min(b.len());
        // After its key a cut has one more symbol, which is below or above every byte.
        let next = |key: &[u8], after: bool| if key.len() > common { 1 } else { 2 * u8::from(after) };
        a[..common].cmp(&b[..common]).then_with(|| next(a, self.after).cmp(&next(b, other.after)))
    }
}

impl<K: AsRef<[u8]> + Eq> PartialOrd for Cut<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> Cut<K> {
    pub(crate) const fn before(key: K) -> Self {
        Self { key, after: false }
    }
}

impl Cut {
    /// The place between `key` and the next key that could exist.
    pub(crate) fn past(key: &[u8]) -> Self {
        Self::before([key, &[0]].concat())
    }

    pub(crate) fn as_ref(&self) -> CutRef<'_> {
        Cut { key: &self.key, after: self.after }
    }

    fn encode(&self, previous: &[u8], out: &mut Vec<u8>) {
        out.key_after(previous, &self.key);
        out.push(self.after.into());
    }

    fn decode(previous: &[u8], input: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self { key: input.key_after(previous)?, after: input.at_most(1)? == 1 })
    }
}

impl CutRef<'_> {
    pub(crate) fn to_owned(self) -> Cut {
        self.rebased(0, &[])
    }

    /// The same place with its first `strip` bytes replaced by `prefix`.
    pub(crate) fn rebased(self, strip: usize, prefix: &[u8]) -> Cut {
        Cut { key: [prefix, &self.key[strip..]].concat(), after: self.after }
    }
}

/// The keys from `start` up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range<K = Vec<u8>> {
    pub start: Cut<K>,
    pub end: Cut<K>,
}

pub(crate) type RangeRef<'a> = Range<&'a [u8]>;

impl Range {
    pub(crate) fn prefix(prefix: &[u8]) -> Self {
        RangeRef::ALL.rebased(0, prefix)
    }

    pub(crate) fn inclusive(first: &[u8], last: &[u8]) -> Self {
        Self { start: Cut::before(first.to_vec()), end: Cut::past(last) }
    }

    pub(crate) fn from_bounds<K: AsRef<[u8]>>(bounds: &impl RangeBounds<K>) -> Self {
        let start = match bounds.start_bound() {
            Bound::Included(key) => Cut::before(key.as_ref().to_vec()),
            Bound::Excluded(key) => Cut::past(key.as_ref()),
            Bound::Unbounded => RangeRef::ALL.start.to_owned(),
        };
        let end = match bounds.end_bound() {
            Bound::Included(key) => Cut::past(key.as_ref()),
            Bound::Excluded(key) => Cut::before(key.as_ref().to_vec()),
            Bound::Unbounded => RangeRef::ALL.end.to_owned(),
        };
        Self { start, end }
    }

    pub(crate) fn as_ref(&self) -> RangeRef<'_> {
        Range { start: self.start.as_ref(), end: self.end.as_ref() }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.start.encode(&[], out);
        self.end.encode(&self.start.key, out);
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let start = Cut::decode(&[], input)?;
        let end = Cut::decode(&start.key, input)?;
        ensure(start < end, "a range is empty")?;
        Ok(Self { start, end })
    }
}

impl<'a> RangeRef<'a> {
    pub(crate) const ALL: Self = Range { start: Cut::before(&[]), end: Cut { key: &[], after: true } };

    pub(crate) fn to_owned(self) -> Range {
        self.rebased(0, &[])
    }

    /// The same range with the first `strip` bytes, which all its keys share, replaced by `prefix`.
    pub(crate) fn rebased(self, strip: usize, prefix: &[u8]) -> Range {
        Range { start: self.start.rebased(strip, prefix), end: self.end.rebased(strip, prefix) }
    }

    /// What every key in the range starts with.
    pub(crate) fn shared_prefix(self) -> &'a [u8] {
        &self.start.key[..common_prefix_len(self.start.key, self.end.key)]
    }

    pub(crate) fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub(crate) fn contains(self, key: &[u8]) -> bool {
        self.start <= Cut::before(key) && Cut::before(key) < self.end
    }

    pub(crate) fn covers(self, other: RangeRef<'_>) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub(crate) fn overlaps(self, other: RangeRef<'_>) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub(crate) fn intersect(self, other: Self) -> Option<Self> {
        Some(Range { start: self.start.max(other.start), end: self.end.min(other.end) }).filter(|both| !both.is_empty())
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Range { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// What is left of this range around `holes`, which are sorted and disjoint.
    pub(crate) fn without(self, holes: &'a [Range]) -> Vec<Self> {
        let mut rest = self;
        let mut pieces = Vec::new();
        for hole in overlapping(holes, self) {
            pieces.push(Range { start: rest.start, end: hole.start.as_ref() });
            rest.start = hole.end.as_ref();
        }
        pieces.push(rest);
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

/// Those of the sorted, disjoint `ranges` that overlap `within`.
pub(crate) fn overlapping<'a>(ranges: &'a [Range], within: RangeRef<'_>) -> &'a [Range] {
    let ranges = &ranges[ranges.partition_point(|range| range.end.as_ref() <= within.start)..];
    &ranges[..ranges.partition_point(|range| range.start.as_ref() < within.end)]
}

/// The same keys as sorted, disjoint ranges.
pub(crate) fn union(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.sort_by(|a, b| a.start.cmp(&b.start));
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches && next.end > kept.end {
            kept.end = next.end.clone();
        }
        touches
    });
    ranges
}

/// How a key where a slice lies becomes a key of its run: `strip` bytes go from its front, and `prefix` comes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Translation {
    pub strip: usize,
    pub prefix: Vec<u8>,
}

impl Translation {
    pub(crate) fn to_run(&self, range: RangeRef<'_>) -> Range {
        range.rebased(self.strip, &self.prefix)
    }

    /// The translation for keys that have `depth` more bytes in front.
    pub(crate) fn deeper(&self, depth: usize) -> Self {
        Self { strip: self.strip + depth, prefix: self.prefix.clone() }
    }
}

/// The way that a scan runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// Takes the next of `numbers`.
    #[inline]
    pub(crate) fn step(self, numbers: &mut std::ops::Range<usize>) -> Option<usize> {
        match self {
            Self::Forward => numbers.next(),
            Self::Backward => numbers.next_back(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_holds_its_extensions_and_nothing_else() {
        let range = Range::prefix(b"a\xff");
        for key in [&b"a\xff"[..], b"a\xff\0", b"a\xff\xff\xff"] {
            assert!(range.as_ref().contains(key));
        }
        for key in [&b""[..], b"a", b"a\xfe\xff", b"b"] {
            assert!(!range.as_ref().contains(key));
        }
        assert_eq!(range.as_ref().shared_prefix(), b"a\xff");
    }

    #[test]
    fn holes_leave_the_rest() {
        let whole = Range::from_bounds(&("b".."y"));
        let holes = [Range::from_bounds(&("a".."c")), Range::from_bounds(&("m".."n"))];
        let rest: Vec<_> = whole.as_ref().without(&holes).into_iter().map(RangeRef::to_owned).collect();
        assert_eq!(rest, [Range::from_bounds(&("c".."m")), Range::from_bounds(&("n".."y"))]);
    }
}
