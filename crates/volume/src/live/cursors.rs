//! Offsets in directories.
//!
//! A listing runs in name order and resumes after a name, so changes to the directory cannot make it skip or repeat
//! an entry. But the kernel keeps only 63 bits, so an offset is a hash of the name, and this maps it back.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::id_hasher::IdHasher;
use super::node::Name;

/// How many names are sure to be remembered; up to twice as many are.
const GENERATION_NAMES: usize = 1 << 16;

/// Smaller offsets mean the start of a directory, which leaves the caller room for `.` and `..`.
pub(super) const FIRST_OFFSET: u64 = 3;

#[derive(Default)]
pub(super) struct Cursors {
    hasher: RandomState,
    /// Saves searching the directory for the name with an offset's hash.
    listed: Recent,
    /// Names that such a search would no longer find.
    removed: Recent,
}

impl Cursors {
    /// A function from names to offsets that needs no lock.
    pub(super) fn offsets(&self) -> impl Fn(&[u8]) -> u64 + use<> {
        let hasher = self.hasher.clone();
        move |name| (hasher.hash_one(name) >> 2) + FIRST_OFFSET
    }

    pub(super) fn note_listed(&mut self, offset: u64, name: Name) {
        self.listed.insert(offset, name);
    }

    pub(super) fn note_removed(&mut self, name: Name) {
        self.removed.insert(self.offsets()(&name), name);
    }

    pub(super) fn name_at(&self, offset: u64) -> Option<Name> {
        self.listed.get(offset).or_else(|| self.removed.get(offset))
    }
}

#[derive(Default)]
struct Recent {
    young: HashMap<u64, Name, IdHasher>,
    old: HashMap<u64, Name, IdHasher>,
}

impl Recent {
    fn insert(&mut self, offset: u64, name: Name) {
        if self.young.len() == GENERATION_NAMES {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(offset, name);
    }

    fn get(&self, offset: u64) -> Option<Name> {
        self.young.get(&offset).or_else(|| self.old.get(&offset)).cloned()
    }
}
