//! What a call on a whole tree has changed behind the back of a cache.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::NodeId;
use crate::live::Slot;

/// What a cache above the volume, such as the kernel's, must drop after a call on a whole tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stale {
    /// Names, each with its directory, that now lead somewhere else, or nowhere, or somewhere for the first time.
    pub entries: Vec<(NodeId, OsString)>,
    /// Nodes whose attributes or listing changed.
    pub nodes: Vec<NodeId>,
}

impl Stale {
    pub(super) fn of(slot: &Slot, mut nodes: Vec<NodeId>) -> Stale {
        nodes.push(slot.parent);
        Stale { entries: vec![(slot.parent, OsStr::from_bytes(&slot.name).to_owned())], nodes }
    }

    /// Adds what another call has outdated.
    pub fn add(&mut self, more: Stale) {
        self.entries.extend(more.entries);
        self.nodes.extend(more.nodes);
    }
}
