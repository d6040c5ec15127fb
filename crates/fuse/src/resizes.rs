//! Files whose length a command has changed while they were open.
//!
//! The kernel places an append at the length that it has cached, and does not ask again when that is invalidated. So
//! until it has been made to ask, the server places such a write itself.

use std::collections::HashSet;

use pandofs_volume::NodeId;
use parking_lot::Mutex;

use crate::traffic::{Counted, Counter};

#[derive(Default)]
pub(crate) struct Resizes {
    /// Changes that may have been made and not yet noted.
    under_way: Counter,
    outdated: Mutex<HashSet<NodeId>>,
}

impl Resizes {
    pub(crate) fn begin(&self) -> Counted<'_> {
        self.under_way.enter()
    }

    /// Notes that the kernel may have a file's length wrong.
    pub(crate) fn note(&self, file: NodeId) {
        self.outdated.lock().insert(file);
    }

    /// Call it when the kernel has asked for the length again.
    pub(crate) fn settle(&self, file: NodeId) {
        self.outdated.lock().remove(&file);
    }

    pub(crate) fn save(&self) -> Vec<u64> {
        self.outdated.lock().iter().map(|file| file.0).collect()
    }

    pub(crate) fn may_be_outdated(&self, file: NodeId) -> bool {
        self.under_way.count() > 0 || self.outdated.lock().contains(&file)
    }
}
