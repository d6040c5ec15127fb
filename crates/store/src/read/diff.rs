//! Comparing the keys under two prefixes.
//!
//! A key can differ only if it is in an input that one side has and the other lacks. Only those inputs are read.

use bytes::Bytes;

use super::stack::{Input, Stack};
use super::{Merger, View};
use crate::error::Result;
use crate::message::Kind;
use crate::range::{Cut, CutRef, Direction, Range, RangeRef};
use crate::run::{Fault, ReadHint};

/// A key whose value is not the same under two prefixes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The key without either prefix.
    pub suffix: Vec<u8>,
    /// The value under the first prefix.
    pub a: Option<Bytes>,
    /// The value under the second.
    pub b: Option<Bytes>,
}

/// The differences between two prefixes, in key order. It ends at the first error.
#[must_use]
pub struct Diff {
    view: View,
    prefixes: [Vec<u8>; 2],
    /// The suffixes beyond the current stacks.
    rest: Range,
    /// For each side, a merger at the next key of its own inputs.
    candidates: [Option<Merger>; 2],
    /// For each source of those mergers, how many common inputs lie over it.
    depths: [Vec<usize>; 2],
}

impl Diff {
    pub(super) fn new(view: View, a: &[u8], b: &[u8]) -> Self {
        let (prefixes, rest) = ([a.to_vec(), b.to_vec()], RangeRef::ALL.to_owned());
        Self { view, prefixes, rest, candidates: [None, None], depths: Default::default() }
    }

    /// Passes over the suffixes before `suffix` without reading them. It never goes back.
    pub fn seek(&mut self, suffix: impl AsRef<[u8]>) {
        let start = Cut::before(suffix.as_ref().to_vec());
        if self.next_candidate().map_or(self.rest.start < start, |next| *next < *start.key) {
            (self.rest.start, self.candidates) = (start, [None, None]);
        }
    }

    fn candidate(&self, side: usize) -> Option<&[u8]> {
        self.candidates[side].as_ref().map(|merger| &merger.key()[self.prefixes[side].len()..])
    }

    fn next_candidate(&self) -> Option<&[u8]> {
        self.candidate(0).into_iter().chain(self.candidate(1)).min()
    }

    /// Whether both sides are at one suffix, with the same put or delete under the same common inputs. Then the values
    /// are equal whatever those inputs hold. It is so for most keys once a merge has rewritten one side.
    fn candidates_agree(&self) -> bool {
        let [Some(a), Some(b)] = &self.candidates else { return false };
        self.candidate(0) == self.candidate(1)
            && a.message().0 != Kind::Upsert
            && a.message() == b.message()
            && self.depths[0][a.newest_place()] == self.depths[1][b.newest_place()]
    }

    fn advance(&mut self, side: usize) -> Result<()> {
        if let Some(mut merger) = self.candidates[side].take()
            && merger.advance_key(&self.view.version.context.reader).map_err(|(_, fault)| fault.into_error())?
        {
            self.candidates[side] = Some(merger);
        }
        Ok(())
    }

    fn enter_next_stacks(&mut self) -> std::result::Result<(), Box<Fault>> {
        let version = &self.view.version;
        let mut suffixes = self.rest.clone();
        let stacks = self.prefixes.each_ref().map(|prefix| {
            let range = suffixes.as_ref().rebased(0, prefix);
            let stack = Stack::first(self.view.memtables(), &version.tree, range, Direction::Forward);
            suffixes.end = stack.range.end.as_ref().rebased(prefix.len(), &[]);
            stack
        });
        let common = common_inputs(&stacks);
        for (side, stack) in stacks.iter().enumerate() {
            let (range, mut sources) = (suffixes.as_ref().rebased(0, &self.prefixes[side]), Vec::new());
            let (depths, mut depth) = (&mut self.depths[side], 0);
            depths.clear();
            for (at, input) in stack.inputs.iter().enumerate() {
                if common.get(depth).is_some_and(|pair| pair[side] == at) {
                    depth += 1;
                    continue;
                }
                sources.extend(input.open(version, range.as_ref(), Direction::Forward, ReadHint::Unknown)?);
                depths.resize(sources.len(), depth);
            }
            self.candidates[side] = Some(Merger::new(sources, range.as_ref(), Direction::Forward, true));
        }
        self.rest.start = suffixes.end;
        Ok(())
    }

    fn find_next(&mut self) -> Result<Option<Difference>> {
        loop {
            while self.candidates_agree() {
                (0..2).try_for_each(|side| self.advance(side))?;
            }
            let Some(suffix) = self.next_candidate().map(<[u8]>::to_vec) else {
                if self.rest.as_ref().is_empty() {
                    return Ok(None);
                }
                self.enter_next_stacks().map_err(|fault| fault.into_error())?;
                (0..2).try_for_each(|side| self.advance(side))?;
                continue;
            };
            for side in 0..2 {
                if self.candidate(side) == Some(&suffix) {
                    self.advance(side)?;
                }
            }
            let value = |side: usize| self.view.get([&self.prefixes[side], &suffix[..]].concat());
            let (a, b) = (value(0)?, value(1)?);
            if a != b {
                return Ok(Some(Difference { suffix, a, b }));
            }
        }
    }
}

/// The places on each side of inputs that both have, in the same order.
fn common_inputs([a, b]: &[Stack<'_>; 2]) -> Vec<[usize; 2]> {
    // Two inputs are the same if they take the same suffix to the same key of the same run.
    let identity = |input: &Input<'_>, start: CutRef<'_>| match input {
        Input::Run(run, translation) => Some((run.origin, start.rebased(translation.strip, &translation.prefix))),
        Input::Points(_) => None,
    };
    let others: Vec<_> = b.inputs.iter().map(|input| identity(input, b.range.start.as_ref())).collect();
    let mut common: Vec<[usize; 2]> = Vec::new();
    for (at, input) in a.inputs.iter().enumerate() {
        let (from, wanted) = (common.last().map_or(0, |pair| pair[1] + 1), identity(input, a.range.start.as_ref()));
        common.extend(
            (from..others.len()).find(|&other| wanted.is_some() && others[other] == wanted).map(|other| [at, other]),
        );
    }
    common
}

impl Iterator for Diff {
    type Item = Result<Difference>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.find_next();
        if next.is_err() {
            (self.rest.start, self.candidates) = (self.rest.end.clone(), [None, None]);
        }
        next.transpose()
    }
}
