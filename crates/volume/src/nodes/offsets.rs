//! Offsets in a directory.
//!
//! A listing runs in name order and resumes after a name, so changes to the directory cannot make it skip or repeat
//! an entry. But old programs keep only 31 bits of an offset, which is too few for a hash of the name. So the names
//! that have been listed are numbered, at the cost of their bytes and eight more each.

use std::collections::HashMap;

use crate::Result;
use crate::schema::{Decoder, Encode};

/// Smaller offsets mean the start of a directory, which leaves the caller room for `.` and `..`.
pub(crate) const FIRST_OFFSET: u64 = 3;
/// Numbering that starts again beyond this starts at the beginning, so that the rest of 31 bits is there for it.
const RESTART_OFFSET: u64 = 1 << 30;

#[derive(Default)]
pub(crate) struct Offsets {
    /// How many offsets stood for names that are forgotten. A cache may still have those, so they are not used again.
    retired: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The names from the first one that came out of order. Those before it are found by bisection.
    late: HashMap<Box<[u8]>, usize>,
    /// An offset that no entry comes after.
    pub(crate) last: Option<u64>,
    has_changed: bool,
}

impl Offsets {
    fn name(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    /// The offset that the next new name will get.
    pub(crate) fn next(&self) -> u64 {
        FIRST_OFFSET + self.retired + self.ends.len() as u64
    }

    /// Whether no name has ever had an offset.
    pub(crate) fn is_new(&self) -> bool {
        self.next() == FIRST_OFFSET
    }

    pub(crate) fn name_at(&self, offset: u64) -> Option<&[u8]> {
        let index = offset.checked_sub(FIRST_OFFSET + self.retired).filter(|_| offset < self.next())?;
        Some(self.name(index as usize))
    }

    pub(crate) fn offset_of(&mut self, name: &[u8]) -> u64 {
        let (count, sorted) = (self.ends.len(), self.ends.len() - self.late.len());
        let is_in_order = sorted == count && (count == 0 || self.name(count - 1) < name);
        let known = if is_in_order { None } else { self.bisect(name, sorted).or_else(|| self.late.get(name).copied()) };
        let index = known.unwrap_or_else(|| {
            self.late.extend((!is_in_order).then(|| (name.into(), count)));
            self.bytes.extend_from_slice(name);
            self.ends.push(self.bytes.len());
            count
        });
        FIRST_OFFSET + self.retired + index as u64
    }

    fn bisect(&self, name: &[u8], mut end: usize) -> Option<usize> {
        let mut start = 0;
        while start < end {
            let middle = start.midpoint(end);
            match self.name(middle).cmp(name) {
                std::cmp::Ordering::Less => start = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Greater => end = middle,
            }
        }
        None
    }

    pub(super) fn save(&self, out: &mut Vec<u8>) {
        out.varint(self.retired);
        out.push(self.has_changed.into());
        out.varint(self.ends.len() as u64);
        (0..self.ends.len()).for_each(|index| out.counted(self.name(index)));
    }

    pub(super) fn restore(input: &mut Decoder) -> Result<Offsets> {
        let mut offsets = Offsets { retired: input.varint()?, has_changed: input.byte()? != 0, ..Offsets::default() };
        for _ in 0..input.varint::<u64>()? {
            offsets.offset_of(input.counted()?);
        }
        Ok(offsets)
    }

    pub(super) fn note_change(&mut self) {
        (self.last, self.has_changed) = (None, !self.ends.is_empty());
    }

    /// Lets go of the names, if some may no longer be entries.
    pub(crate) fn forget_if_changed(&mut self) {
        if self.has_changed {
            let retired = if self.next() < RESTART_OFFSET { self.next() - FIRST_OFFSET } else { 1 };
            *self = Offsets { retired, ..Offsets::default() };
        }
    }
}
