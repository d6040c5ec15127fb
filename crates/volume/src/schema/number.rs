//! Inode numbers, and the scopes that they lie in.
//!
//! A record holds its number as the difference from its directory's, so a new scope at the root of a clone renumbers
//! everything below. The lower half is added apart from the scope and so never changes: git compares only that, and
//! re-reads nothing in a fresh clone.

/// What tells the copies of a file in different clones apart, or the difference between two such values.
///
/// An inode number shows only its lower 32 bits. Keys use all 64, so that no two clones ever meet in one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Scope(pub(crate) u64);

impl Scope {
    pub(crate) fn plus(self, other: Scope) -> Scope {
        Scope(self.0.wrapping_add(other.0))
    }

    pub(crate) fn minus(self, other: Scope) -> Scope {
        Scope(self.0.wrapping_sub(other.0))
    }
}

/// What identifies a file, or the difference between two such values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Number {
    pub(crate) scope: Scope,
    pub(crate) lower: u32,
}

/// Where the inode and the data of a hard-linked file are. A clone keeps the id and changes the scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Body {
    pub(crate) scope: Scope,
    pub(crate) id: u64,
}

impl Body {
    /// One number for it, which no other body is likely to have.
    pub(crate) fn tag(self) -> u64 {
        self.scope.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(self.id)
    }

    /// The number that its record is relative to.
    pub(crate) fn base(self) -> Number {
        Number { scope: self.scope, lower: 0 }
    }
}

impl Number {
    /// The base of records that have no directory.
    pub(crate) const ZERO: Number = Number { scope: Scope(0), lower: 0 };
    pub(crate) const ROOT: Number = Number { scope: Scope(0), lower: 1 };

    /// The number of a new file in the directory that has this one.
    pub(crate) fn for_child(self, serial: u64) -> Number {
        Number { scope: self.scope.plus(Scope(scramble((serial >> 32) as u32).into())), lower: serial as u32 }
    }

    /// The number of a clone of the file that has this one.
    pub(crate) fn for_clone(self, serial: u64) -> Number {
        let shown = scramble(serial as u32 ^ scramble((serial >> 32) as u32));
        Number { scope: Scope(unshown(serial) | u64::from(shown)), lower: self.lower }
    }

    /// The number of a new stage's root. A scope of its own keeps its hard links apart from all others.
    pub(crate) fn for_stage(serial: u64) -> Number {
        Number { scope: Scope(unshown(serial)), lower: 0 }.for_child(serial)
    }

    /// The number that `stat` shows.
    pub(crate) fn inode(self) -> u64 {
        self.scope.0 << 32 | u64::from(self.lower)
    }

    pub(crate) fn plus(self, other: Number) -> Number {
        Number { scope: self.scope.plus(other.scope), lower: self.lower.wrapping_add(other.lower) }
    }

    pub(crate) fn minus(self, other: Number) -> Number {
        Number { scope: self.scope.minus(other.scope), lower: self.lower.wrapping_sub(other.lower) }
    }
}

/// The upper half of a new scope.
fn unshown(serial: u64) -> u64 {
    u64::from(scramble(scramble(!serial as u32) ^ (serial >> 32) as u32)) << 32
}

/// A permutation that fixes zero. Nested clones add their scopes, and sums of plain serials would often be equal.
fn scramble(mut value: u32) -> u32 {
    for odd in [0x9e37_79b1, 0x85eb_ca77] {
        value = (value ^ value >> 15).wrapping_mul(odd);
    }
    value ^ value >> 16
}
