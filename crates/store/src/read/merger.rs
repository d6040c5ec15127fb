//! Merging sorted sources into one message for each key. Scans and background merges both use this.

use std::cmp::Ordering;

use super::Context;
use crate::codec::head;
use crate::error::Error;
use crate::memtable::PointCursor;
use crate::message::Kind;
use crate::range::{Direction, Range, RangeRef};
use crate::run::{Fault, Reader, RunCursor};

pub(crate) enum Source {
    Points(PointCursor),
    Run(RunCursor),
}

impl Source {
    #[inline]
    fn key(&self) -> &[u8] {
        match self {
            Self::Points(cursor) => cursor.entry().key(),
            Self::Run(cursor) => cursor.key(),
        }
    }

    #[inline]
    fn message(&self) -> (Kind, &[u8]) {
        match self {
            Self::Points(cursor) => (cursor.entry().kind, cursor.entry().payload()),
            Self::Run(cursor) => cursor.message(),
        }
    }
}

/// A fault, and the place among the sources of the one that has it, if that is known.
pub(crate) type SourceFault = (Option<usize>, Box<Fault>);

/// A source's place in the order.
#[derive(Clone, Copy)]
struct Turn {
    /// That of its key after the shared bytes, and inverted when going backward. Most often it alone decides.
    head: u64,
    source: usize,
}

pub(crate) struct Merger {
    /// Newest first.
    sources: Vec<Source>,
    /// The sources that have more, by their key and then their age. The next to be taken is last.
    order: Vec<Turn>,
    /// How many bytes all keys share.
    shared_bytes: usize,
    /// How many at the end of `order` are at the current key.
    taken: usize,
    is_new: bool,
    direction: Direction,
    /// Whether nothing lies beneath the sources, so that upserts with no base apply to an absent key.
    is_bottom: bool,
    /// The current message, if it took more than one source.
    folded: Option<(Kind, Vec<u8>)>,
    /// Set when a source finds its reads sequential.
    pub(super) ahead_chunks: usize,
}

impl Merger {
    /// All keys of the sources lie in `range`.
    pub(crate) fn new(sources: Vec<Source>, range: RangeRef<'_>, direction: Direction, is_bottom: bool) -> Self {
        Self {
            order: Vec::with_capacity(sources.len()),
            sources,
            shared_bytes: range.shared_prefix().len(),
            taken: 0,
            is_new: true,
            direction,
            is_bottom,
            folded: None,
            ahead_chunks: 0,
        }
    }

    /// The place among the sources of the newest that has the current key.
    #[inline]
    pub(super) fn newest_place(&self) -> usize {
        self.order[self.order.len() - 1].source
    }

    #[inline]
    fn newest(&self) -> &Source {
        &self.sources[self.newest_place()]
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        self.newest().key()
    }

    #[inline]
    pub(crate) fn message(&self) -> (Kind, &[u8]) {
        self.folded.as_ref().map_or_else(|| self.newest().message(), |(kind, payload)| (*kind, payload))
    }

    /// Moves to the next key, or returns false. After an error the merger is of no more use.
    #[inline]
    pub(crate) fn advance(&mut self, context: &Context) -> Result<bool, SourceFault> {
        if !self.advance_key(&context.reader)? {
            return Ok(false);
        }
        self.folded = None;
        if self.newest().message().0 == Kind::Upsert {
            let failed = |error| (None, Box::new(Fault { range: Range::inclusive(self.key(), self.key()), error }));
            self.folded = Some(self.fold(context).map_err(failed)?);
        }
        Ok(true)
    }

    /// Like [`advance`](Self::advance), for those who want only the key.
    #[inline]
    pub(super) fn advance_key(&mut self, reader: &Reader) -> Result<bool, SourceFault> {
        if std::mem::take(&mut self.is_new) {
            self.order.extend((0..self.sources.len()).map(|source| Turn { head: 0, source }));
            self.taken = self.sources.len();
        }
        let mut place = self.order.len() - std::mem::take(&mut self.taken);
        while place < self.order.len() {
            if let Some(turn) = self.advance_source(self.order[place].source, reader)? {
                self.settle(turn, place);
                place += 1;
            } else {
                self.order.remove(place);
            }
        }
        let Some(first) = self.order.last() else { return Ok(false) };
        for turn in self.order.iter().rev().take_while(|turn| turn.head == first.head) {
            let source = &self.sources[turn.source];
            if self.taken > 0 && source.key() != self.key() {
                break;
            }
            if let Source::Run(RunCursor { fault: Some(fault), .. }) = source {
                return Err((Some(turn.source), fault.clone()));
            }
            self.taken += 1;
        }
        Ok(true)
    }

    #[inline]
    fn advance_source(&mut self, source: usize, reader: &Reader) -> Result<Option<Turn>, SourceFault> {
        let has_more = match &mut self.sources[source] {
            Source::Points(cursor) => cursor.advance(),
            Source::Run(cursor) => {
                let has_more = cursor.advance(reader).map_err(|fault| (Some(source), fault))?;
                self.ahead_chunks = self.ahead_chunks.max(std::mem::take(&mut cursor.fetch.ahead_chunks));
                has_more
            }
        };
        Ok(has_more.then(|| {
            let head = head(&self.sources[source].key()[self.shared_bytes..]);
            Turn { head: if self.direction == Direction::Forward { head } else { !head }, source }
        }))
    }

    /// The lesser of two is taken first.
    #[inline]
    fn compare(&self, a: Turn, b: Turn) -> Ordering {
        a.head.cmp(&b.head).then_with(|| {
            let by_key = self.sources[a.source].key().cmp(self.sources[b.source].key());
            if self.direction == Direction::Forward { by_key } else { by_key.reverse() }.then(a.source.cmp(&b.source))
        })
    }

    /// Puts `turn` among those before `place`. Most often one source has many keys in a row.
    #[inline]
    fn settle(&mut self, turn: Turn, mut place: usize) {
        while place > 0 && self.compare(turn, self.order[place - 1]).is_gt() {
            self.order[place] = self.order[place - 1];
            place -= 1;
        }
        self.order[place] = turn;
    }

    fn fold(&self, context: &Context) -> Result<(Kind, Vec<u8>), Error> {
        // Oldest first.
        let current = &self.order[self.order.len() - self.taken..];
        let message = |turn: &Turn| self.sources[turn.source].message();
        let base = current.iter().rposition(|turn| message(turn).0 != Kind::Upsert);
        let upserts = current[base.map_or(0, |base| base + 1)..].iter().map(|turn| message(turn).1);
        if base.is_none() && !self.is_bottom {
            return Ok((Kind::Upsert, context.functions.chain(upserts)?));
        }
        let base = base.map(|base| message(&current[base])).filter(|(kind, _)| *kind == Kind::Put);
        let value = context.functions.resolve(base.map(|(_, value)| value), upserts)?;
        Ok(value.map_or((Kind::Delete, Vec::new()), |value| (Kind::Put, value)))
    }
}
