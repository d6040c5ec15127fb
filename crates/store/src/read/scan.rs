//! Range queries.

use bytes::Bytes;

use super::stack::{self, Stack};
use super::{Merger, View};
use crate::error::Result;
use crate::message::Kind;
use crate::range::{Direction, Range};
use crate::run::{Fault, ReadHint};

/// The keys of a range and their values, in order, as a [`View`] sees them.
///
/// An [`Error::Damaged`](crate::Error::Damaged) comes in the place of the keys that it names. The scan can then go
/// on with those beyond.
#[must_use]
pub struct Scan {
    view: View,
    /// What lies beyond the current stack.
    rest: Range,
    direction: Direction,
    hint: ReadHint,
    merger: Option<Merger>,
}

impl Scan {
    pub(crate) fn new(view: View, range: Range) -> Self {
        Self { view, rest: range, direction: Direction::Forward, hint: ReadHint::Unknown, merger: None }
    }

    /// Goes from the last key to the first. Call it before taking anything.
    pub fn reversed(self) -> Self {
        Self { direction: Direction::Backward, ..self }
    }

    /// Says that all of the range will be read, so that it is fetched in large requests from the start.
    pub fn whole(self) -> Self {
        Self { hint: ReadHint::Whole, ..self }
    }

    /// The next key and value. Unlike [`Iterator::next`], this copies neither.
    pub fn next_entry(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        match self.advance() {
            Ok(()) => Ok(self.merger.as_ref().map(|merger| (merger.key(), merger.message().1))),
            Err(fault) => {
                self.merger = None;
                match self.direction {
                    Direction::Forward => self.rest.start = fault.range.end.clone(),
                    Direction::Backward => self.rest.end = fault.range.start.clone(),
                }
                Err(fault.into_error())
            }
        }
    }

    /// Leaves a merger at the next value, or none at the end.
    #[inline]
    fn advance(&mut self) -> std::result::Result<(), Box<Fault>> {
        loop {
            if let Some(merger) = &mut self.merger {
                while merger.advance(&self.view.version.context).map_err(|(_, fault)| fault)? {
                    if merger.ahead_chunks > 0 && self.direction == Direction::Forward {
                        let wanted_chunks = std::mem::take(&mut merger.ahead_chunks);
                        stack::read_ahead(&self.view.version, merger.key(), wanted_chunks);
                    }
                    if merger.message().0 == Kind::Put {
                        return Ok(());
                    }
                }
                self.merger = None;
            }
            if self.rest.as_ref().is_empty() {
                return Ok(());
            }
            self.enter_next_stack()?;
        }
    }

    fn enter_next_stack(&mut self) -> std::result::Result<(), Box<Fault>> {
        let version = &self.view.version;
        let stack = Stack::first(self.view.memtables(), &version.tree, self.rest.clone(), self.direction);
        let mut sources = Vec::new();
        for input in &stack.inputs {
            sources.extend(input.open(version, stack.range.as_ref(), self.direction, self.hint)?);
        }
        self.merger = Some(Merger::new(sources, stack.range.as_ref(), self.direction, true));
        match self.direction {
            Direction::Forward => self.rest.start = stack.range.end,
            Direction::Backward => self.rest.end = stack.range.start,
        }
        Ok(())
    }
}

impl Iterator for Scan {
    type Item = Result<(Vec<u8>, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.next_entry().transpose()?;
        Some(entry.map(|(key, value)| (key.to_vec(), Bytes::copy_from_slice(value))))
    }
}
