//! The memtable: the newest messages, before they are sealed into runs.

mod arena;
mod pages;
mod row;

use std::ops::Bound;

use bytes::{Bytes, BytesMut};
use imbl::OrdMap;

use crate::codec::head;
use crate::error::Result;
use crate::message::{Functions, Kind};
use crate::range::{Cut, Direction, Range, RangeRef, union};
use crate::tree::{Edge, Layer, Reshaper};
pub(crate) use arena::Arena;
pub(crate) use pages::{Entry, PointCursor, Points};

/// About what a message costs in memory beyond its key and payload.
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 80;

/// Hides what a range held. With a target it is a GOTO, and shows that instead.
#[derive(Clone)]
pub(crate) struct RangeMessage {
    pub range: Range,
    pub target: Option<Edge>,
}

/// A clone of a memtable is a snapshot, and costs two counts.
#[derive(Clone, Default)]
pub(crate) struct Memtable {
    /// All of these are newer than the range messages that cover them.
    pub points: Points,
    /// Disjoint, by where they start.
    ranges: OrdMap<Cut, RangeMessage>,
}

impl Memtable {
    /// A memtable of about `count` messages, given oldest first. Folding them must not make them grow.
    pub(crate) fn of(messages: impl Iterator<Item = Entry>, count: usize, functions: &Functions) -> Result<Self> {
        let mut entries = Vec::with_capacity(count);
        entries.extend(messages.map(|entry| (head(entry.key()), entry)));
        entries.sort_by(|(a_head, a), (b_head, b)| a_head.cmp(b_head).then_with(|| a.key().cmp(b.key())));
        let mut outcome = Ok(0);
        entries.dedup_by(|(new_head, new), (old_head, old)| {
            let is_same_key = new_head == old_head && new.key() == old.key();
            if is_same_key && outcome.is_ok() {
                outcome = fold(old, new.clone(), functions);
            }
            is_same_key
        });
        outcome.map(|_| Self { points: Points::of_sorted(entries), ranges: OrdMap::new() })
    }

    pub(crate) fn range_messages(&self) -> usize {
        self.ranges.len()
    }

    /// Whether its messages to single keys come to no more than this. It looks at no more than that either.
    pub(crate) fn holds_at_most(&self, mut bytes: usize) -> bool {
        let Some(mut cursor) = self.points.cursor(RangeRef::ALL, Direction::Forward) else { return true };
        while cursor.advance() {
            let Some(left) = bytes.checked_sub(cursor.entry().record.len()) else { return false };
            bytes = left;
        }
        true
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Edge> {
        self.ranges.values().filter_map(|message| message.target.as_ref())
    }

    /// Returns how many bytes the memtable grew by beyond the entry's own.
    pub(crate) fn insert(&mut self, entry: Entry, functions: &Functions) -> Result<usize> {
        let mut grown = Ok(0);
        self.points.insert(entry, |old, new| grown = fold(old, new, functions));
        grown
    }

    /// The range message that holds `at`, or else the next one in `direction`.
    pub(crate) fn nearest_range(&self, at: &Cut, direction: Direction) -> Option<&RangeMessage> {
        if self.ranges.is_empty() {
            return None;
        }
        let found = match direction {
            Direction::Forward => self
                .ranges
                .get_prev(at)
                .filter(|(_, message)| message.range.end > *at)
                .or_else(|| self.ranges.get_next(at)),
            Direction::Backward => self.ranges.range::<_, Cut>((Bound::Unbounded, Bound::Excluded(at))).next_back(),
        };
        found.map(|(_, message)| message)
    }

    pub(crate) fn ranges_in<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = &'a RangeMessage> {
        let next = |at: &Cut| self.nearest_range(at, Direction::Forward);
        std::iter::successors(next(&range.start), move |message| next(&message.range.end))
            .take_while(|message| message.range.start < range.end)
    }

    /// Makes `message` all that the memtable says about its range.
    pub(crate) fn replace_range(&mut self, message: RangeMessage, reshaper: Reshaper<'_>) {
        self.points.remove(message.range.as_ref());
        for old in self.ranges_in(&message.range).cloned().collect::<Vec<_>>() {
            self.ranges.remove(&old.range.start);
            for piece in old.range.as_ref().without(std::slice::from_ref(&message.range)) {
                let target = old.target.as_ref().and_then(|target| reshaper.cut(target, piece));
                self.ranges.insert(piece.start.to_owned(), RangeMessage { range: piece.to_owned(), target });
            }
        }
        self.ranges.insert(message.range.start.clone(), message);
    }

    /// The range messages that touch `range`, as layers.
    pub(crate) fn range_layers(&self, range: RangeRef<'_>) -> Vec<Layer> {
        let range = range.to_owned();
        let gotos = self.ranges_in(&range).filter_map(|message| message.target.clone()).map(Layer::Goto);
        let hidden = union(self.ranges_in(&range).map(|message| message.range.clone()).collect());
        gotos.chain((!hidden.is_empty()).then_some(Layer::Erase(hidden))).collect()
    }
}

/// Makes `old` say what it and then `new` say.
fn fold(old: &mut Entry, new: Entry, functions: &Functions) -> Result<usize> {
    if new.kind != Kind::Upsert {
        *old = new;
        return Ok(0);
    }
    let (key, accounted) = (new.key(), old.record.len() + new.record.len());
    let joined = |payload: &[u8]| Bytes::from([key, payload].concat());
    let (kind, record) = if old.kind == Kind::Upsert {
        match functions.combine(old.payload(), new.payload())? {
            Some(combined) => (Kind::Upsert, joined(&combined)),
            None => {
                // This extends the chain in place unless a view shares it, so a hot key does not take quadratic time.
                let mut chain = BytesMut::from(std::mem::take(&mut old.record));
                chain.extend_from_slice(new.payload());
                (Kind::Upsert, chain.freeze())
            }
        }
    } else {
        let base = (old.kind == Kind::Put).then(|| old.payload());
        match functions.resolve(base, std::iter::once(new.payload()))? {
            Some(value) => (Kind::Put, joined(&value)),
            None => (Kind::Delete, joined(&[])),
        }
    };
    *old = Entry::new(record, key.len(), kind);
    Ok(old.record.len().saturating_sub(accounted))
}
