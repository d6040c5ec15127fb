//! Which directories are open, and which of the kernel's cached listings are still good.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use pandofs_volume::{Attributes, NodeId};
use parking_lot::Mutex;

/// Remembers the state in which directories were last opened, as hashes in a table of fixed size.
///
/// The kernel caches listings, but misses two changes: a new `..`, and a change made while the cache is half filled.
/// So a cached listing is kept only if the directory is known to be as it was.
pub(crate) struct Listings {
    hasher: RandomState,
    states: Box<[AtomicU64]>,
    handles: Mutex<HashMap<NodeId, u64>>,
}

impl Default for Listings {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            states: (0..1 << 15).map(|_| AtomicU64::new(0)).collect(),
            handles: Mutex::default(),
        }
    }
}

impl Listings {
    pub(crate) fn open(&self, directory: NodeId) {
        *self.handles.lock().entry(directory).or_default() += 1;
    }

    /// Whether a directory is unchanged since this was last asked.
    pub(crate) fn is_as_before(&self, directory: &Attributes, parent: NodeId) -> bool {
        let changed = directory.changed;
        let state = self.hasher.hash_one((directory.inode, parent, changed.seconds, changed.nanoseconds));
        self.slot(directory.node()).swap(state, Ordering::Relaxed) == state
    }

    pub(crate) fn release(&self, directory: NodeId) {
        if let Entry::Occupied(handles) = self.handles.lock().entry(directory).and_modify(|count| *count -= 1)
            && *handles.get() == 0
        {
            handles.remove();
        }
    }

    pub(crate) fn open_directories(&self) -> Vec<NodeId> {
        self.handles.lock().keys().copied().collect()
    }

    /// Whether the caller's handle is the directory's only one.
    pub(crate) fn is_open_once(&self, directory: NodeId) -> bool {
        self.handles.lock().get(&directory) == Some(&1)
    }

    /// Makes the kernel ask for a directory's entries again when it is next opened.
    pub(crate) fn forget(&self, directory: NodeId) {
        self.slot(directory).store(0, Ordering::Relaxed);
    }

    /// Only the handles are kept, so the kernel will ask for each cached listing once more.
    pub(crate) fn save(&self) -> Vec<(u64, u64)> {
        self.handles.lock().iter().map(|(directory, handles)| (directory.0, *handles)).collect()
    }

    pub(crate) fn restore(&self, saved: &[(u64, u64)]) {
        self.handles.lock().extend(saved.iter().map(|&(directory, handles)| (NodeId(directory), handles)));
    }

    fn slot(&self, directory: NodeId) -> &AtomicU64 {
        &self.states[self.hasher.hash_one(directory) as usize % self.states.len()]
    }
}
