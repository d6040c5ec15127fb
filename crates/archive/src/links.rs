//! Finds the earlier name of a hard-linked file during a walk.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::Hash;
use std::path::{Path, PathBuf};

/// The first name of each file that has names still to come. A file is forgotten at its last name.
pub(crate) struct Links<Identity>(HashMap<Identity, (PathBuf, u64)>);

impl<Identity: Eq + Hash> Links<Identity> {
    pub(crate) fn new() -> Self {
        Links(HashMap::new())
    }

    /// Meets `path` as one of the `names` of a file, and returns the first name unless this is it.
    pub(crate) fn earlier_name(&mut self, file: Identity, names: u64, path: &Path) -> Option<PathBuf> {
        match self.0.entry(file) {
            Entry::Vacant(_) if names < 2 => None,
            Entry::Vacant(slot) => {
                slot.insert((path.into(), names - 1));
                None
            }
            Entry::Occupied(slot) if slot.get().1 == 1 => Some(slot.remove().0),
            Entry::Occupied(mut slot) => {
                slot.get_mut().1 -= 1;
                Some(slot.get().0.clone())
            }
        }
    }
}
