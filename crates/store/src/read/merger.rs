//! Merging sorted sources into one message for each key. Scans and background merges both use this.

use std::cmp::Ordering;

use super::Context;
use crate::error::Error;
use crate::message::Kind;
use crate::range::{Direction, Range};
use crate::run::{Fault, Reader, RunCursor};
use crate::table::PointCursor;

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

pub(crate) struct Merger {
    /// Newest first.
    sources: Vec<Source>,
    /// The sources that have more, by their key and then their age. The next to be taken is last.
    order: Vec<usize>,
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
    pub(crate) fn new(sources: Vec<Source>, direction: Direction, is_bottom: bool) -> Self {
        Self { sources, order: Vec::new(), taken: 0, is_new: true, direction, is_bottom, folded: None, ahead_chunks: 0 }
    }

    #[inline]
    fn newest(&self) -> &Source {
        &self.sources[self.order[self.order.len() - 1]]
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
            self.start(reader)?;
        }
        let mut place = self.order.len() - std::mem::take(&mut self.taken);
        while place < self.order.len() {
            if self.advance_source(self.order[place], reader)? {
                self.settle(place);
                place += 1;
            } else {
                self.order.remove(place);
            }
        }
        for &number in self.order.iter().rev() {
            let source = &self.sources[number];
            if self.taken > 0 && source.key() != self.key() {
                break;
            }
            if let Source::Run(RunCursor { fault: Some(fault), .. }) = source {
                return Err((Some(number), fault.clone()));
            }
            self.taken += 1;
        }
        Ok(self.taken > 0)
    }

    #[inline]
    fn advance_source(&mut self, number: usize, reader: &Reader) -> Result<bool, SourceFault> {
        match &mut self.sources[number] {
            Source::Points(cursor) => Ok(cursor.advance()),
            Source::Run(cursor) => {
                let more = cursor.advance(reader).map_err(|fault| (Some(number), fault))?;
                self.ahead_chunks = self.ahead_chunks.max(std::mem::take(&mut cursor.fetch.ahead_chunks));
                Ok(more)
            }
        }
    }

    fn start(&mut self, reader: &Reader) -> Result<(), SourceFault> {
        let mut order = Vec::with_capacity(self.sources.len());
        for number in 0..self.sources.len() {
            order.extend(self.advance_source(number, reader)?.then_some(number));
        }
        order.sort_by(|&a, &b| self.compare(b, a));
        self.order = order;
        Ok(())
    }

    /// The lesser of two sources is taken first.
    #[inline]
    fn compare(&self, a: usize, b: usize) -> Ordering {
        let by_key = self.sources[a].key().cmp(self.sources[b].key());
        if self.direction == Direction::Forward { by_key } else { by_key.reverse() }.then(a.cmp(&b))
    }

    /// Moves the source at `place` down among those before it. Most often one source has many keys in a row.
    #[inline]
    fn settle(&mut self, mut place: usize) {
        while place > 0 && self.compare(self.order[place], self.order[place - 1]).is_gt() {
            self.order.swap(place, place - 1);
            place -= 1;
        }
    }

    fn fold(&self, context: &Context) -> Result<(Kind, Vec<u8>), Error> {
        // Oldest first.
        let current = &self.order[self.order.len() - self.taken..];
        let message = |number: &usize| self.sources[*number].message();
        let base = current.iter().rposition(|number| message(number).0 != Kind::Upsert);
        let upserts = current[base.map_or(0, |base| base + 1)..].iter().map(|number| message(number).1);
        if base.is_none() && !self.is_bottom {
            return Ok((Kind::Upsert, context.functions.chain(upserts)?));
        }
        let base = base.map(|base| message(&current[base])).filter(|(kind, _)| *kind == Kind::Put);
        let value = context.functions.resolve(base.map(|(_, value)| value), upserts)?;
        Ok(value.map_or((Kind::Delete, Vec::new()), |value| (Kind::Put, value)))
    }
}
