//! Inode numbers.
//!
//! A record holds its number as the difference from its directory's, so a new number at the root of a clone
//! renumbers everything below. The two halves are added separately, so that this never changes a lower half: git
//! compares only that, and so re-reads nothing in a fresh clone.

/// An inode number, or the difference between two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Number {
    pub(crate) upper: u32,
    pub(crate) lower: u32,
}

impl Number {
    /// The base of records that have no directory.
    pub(crate) const ZERO: Number = Number { upper: 0, lower: 0 };
    pub(crate) const ROOT: Number = Number { upper: 0, lower: 1 };

    /// The number of a new file in the directory that has this one.
    pub(crate) fn for_child(self, serial: u64) -> Number {
        Number { upper: self.upper.wrapping_add(scramble((serial >> 32) as u32)), lower: serial as u32 }
    }

    /// The number of a clone of the file that has this one.
    pub(crate) fn for_clone(self, serial: u64) -> Number {
        Number { upper: scramble(serial as u32 ^ scramble((serial >> 32) as u32)), lower: self.lower }
    }

    pub(crate) fn plus(self, other: Number) -> Number {
        Number { upper: self.upper.wrapping_add(other.upper), lower: self.lower.wrapping_add(other.lower) }
    }

    pub(crate) fn minus(self, other: Number) -> Number {
        Number { upper: self.upper.wrapping_sub(other.upper), lower: self.lower.wrapping_sub(other.lower) }
    }
}

impl From<Number> for u64 {
    fn from(number: Number) -> u64 {
        u64::from(number.upper) << 32 | u64::from(number.lower)
    }
}

/// A permutation that fixes zero. Nested clones add upper halves, and sums of plain serials would often be equal.
fn scramble(mut value: u32) -> u32 {
    for odd in [0x9e37_79b1, 0x85eb_ca77] {
        value = (value ^ value >> 15).wrapping_mul(odd);
    }
    value ^ value >> 16
}
