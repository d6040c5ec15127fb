//! Walking the messages of a slice, under the names that they have there.

use std::ops;
use std::sync::Arc;

use super::block::Block;
use super::index::Index;
use super::{CHUNK_BYTES, Fetch, Purpose, Reader, Run};
use crate::error::{Damage, Error};
use crate::message::Kind;
use crate::range::{Cut, Direction, Range, RangeRef, Translation};

/// A request takes in blocks until it has this much. Less would hardly be quicker.
const FIRST_REQUEST_BYTES: usize = 10 << 10;

/// How much of its range a cursor expects to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadHint {
    /// Maybe little. Requests start small and double.
    Unknown,
    /// All of it.
    Whole,
    /// All of it, and nobody will want it again.
    Once,
}

/// Keys that cannot be read, and why.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub range: Range,
    pub error: Error,
}

impl Fault {
    pub(crate) fn into_error(self) -> Error {
        let Error::Damaged(Damage { what, .. }) = self.error else { return self.error };
        let Cut { key: mut last, after } = self.range.end;
        if after {
            last.extend([0xff; 8]);
        } else {
            last.pop_if(|byte| *byte == 0);
        }
        Error::Damaged(Damage { what, keys: Some((self.range.start.key, last)) })
    }
}

pub(crate) struct RunCursor {
    run: Arc<Run>,
    index: Arc<Index>,
    /// In the run's own keys.
    range: Range,
    direction: Direction,
    /// Blocks and messages that are still to come.
    blocks: ops::Range<usize>,
    messages: ops::Range<usize>,
    block: Option<Arc<Block>>,
    current: usize,
    /// The key starts with `prefix_len` bytes that stand in for the first `strip` bytes of the run's key.
    key: Vec<u8>,
    prefix_len: usize,
    strip: usize,
    request_bytes: usize,
    pub fetch: Fetch,
    /// A damaged block takes its turn like a message, so that all the keys before it are still given.
    pub fault: Option<Box<Fault>>,
    skips_damage: bool,
}

impl RunCursor {
    /// A cursor before the first message of `range`, or `None` if the index shows that there is none.
    pub(crate) fn open(
        reader: &Reader,
        run: &Arc<Run>,
        translation: &Translation,
        range: RangeRef<'_>,
        direction: Direction,
        hint: ReadHint,
    ) -> Result<Option<Self>, Box<Fault>> {
        let index = reader.index(run).map_err(|error| Fault { range: range.to_owned(), error })?;
        let own_range = translation.to_run(range);
        let blocks = index.overlapping(own_range.as_ref());
        if blocks.is_empty() {
            return Ok(None);
        }
        let fetch = Fetch::new(if hint == ReadHint::Once { Purpose::Merge } else { Purpose::Query });
        Ok(Some(Self {
            run: run.clone(),
            index,
            range: own_range,
            direction,
            blocks,
            messages: 0..0,
            block: None,
            current: 0,
            key: range.start.key[..translation.strip].to_vec(),
            prefix_len: translation.strip,
            strip: translation.prefix.len(),
            request_bytes: match hint {
                ReadHint::Unknown => FIRST_REQUEST_BYTES,
                ReadHint::Whole => CHUNK_BYTES,
                ReadHint::Once => 2 * CHUNK_BYTES,
            },
            fetch,
            fault: None,
            skips_damage: false,
        }))
    }

    /// Sets whether it takes a damaged block for an empty one.
    pub(crate) fn skipping_damage(mut self, skips_damage: bool) -> Self {
        self.skips_damage = skips_damage;
        self
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub(crate) fn message(&self) -> (Kind, &[u8]) {
        let block = self.block.as_ref().expect("a cursor is read before it has moved");
        (block.kind(self.current), block.payload(self.current))
    }

    /// Moves to the next message, or returns false.
    #[inline]
    pub(crate) fn advance(&mut self, reader: &Reader) -> Result<bool, Box<Fault>> {
        loop {
            if let Some(block) = &self.block
                && let Some(number) = self.direction.step(&mut self.messages)
            {
                self.current = number;
                self.key.truncate(self.prefix_len);
                self.key.extend_from_slice(&block.key(number)[self.strip..]);
                return Ok(true);
            }
            let Some(number) = self.direction.step(&mut self.blocks) else { return Ok(false) };
            match self.enter(reader, number) {
                Ok(()) => {}
                Err(Error::Damaged(_)) if self.skips_damage => {}
                Err(error) => return self.stop_at_damage(number, error),
            }
        }
    }

    fn enter(&mut self, reader: &Reader, number: usize) -> Result<(), Error> {
        let (index, range) = (&self.index, self.range.as_ref());
        let along = || {
            let mut along = number..number + 1;
            let mut rest = self.blocks.clone();
            while index.place(along.clone()).len() < self.request_bytes
                && let Some(next) = self.direction.step(&mut rest)
            {
                along = along.start.min(next)..along.end.max(next + 1);
            }
            self.request_bytes = self.request_bytes.max((2 * index.place(along.clone()).len()).min(CHUNK_BYTES / 2));
            along
        };
        let block = reader.block(&self.run, index, number, along, &mut self.fetch)?;
        let start = if range.contains(block.key(0)) { 0 } else { block.rank(range.start) };
        let end = if range.contains(block.key(block.len() - 1)) { block.len() } else { block.rank(range.end) };
        (self.messages, self.block) = (start..end, Some(block));
        Ok(())
    }

    #[cold]
    fn stop_at_damage(&mut self, number: usize, error: Error) -> Result<bool, Box<Fault>> {
        let (first, last) = (self.index.first_key(number), self.index.last_key(number));
        let spanned = Range::inclusive(first, last);
        let lost = spanned.as_ref().intersect(self.range.as_ref()).expect("the block was chosen for overlapping");
        self.key.truncate(self.prefix_len);
        let fault = Box::new(Fault { range: lost.rebased(self.strip, &self.key), error });
        let nearest = if self.direction == Direction::Forward { first } else { last };
        if !self.range.as_ref().contains(nearest) {
            return Err(fault);
        }
        self.key.extend_from_slice(&nearest[self.strip..]);
        self.fault = Some(fault);
        Ok(true)
    }
}
