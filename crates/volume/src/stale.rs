//! What a call on a whole tree has changed behind the back of a cache.

use std::ffi::OsString;

use crate::NodeId;
use crate::nodes::Slot;

/// What a cache above the volume, such as the kernel's, must drop after a call on a whole tree.
///
/// Only the mount needs it; other callers can ignore it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stale {
    /// Names, each with its directory, that now lead somewhere else, or nowhere, or somewhere for the first time.
    #[doc(hidden)]
    pub entries: Vec<(NodeId, OsString)>,
    /// Nodes whose attributes or listing changed.
    #[doc(hidden)]
    pub nodes: Vec<NodeId>,
    /// Nodes that have left a tree as it was replaced, each with the directory and name that it had there.
    #[doc(hidden)]
    pub rescued: Vec<(NodeId, (NodeId, OsString))>,
    /// Whether a directory has gone that had nodes in it. Dropping its name may take long.
    #[doc(hidden)]
    pub has_cached_tree: bool,
}

impl Stale {
    pub(crate) fn add_entry(&mut self, slot: &Slot) {
        self.entries.push(slot.to_entry());
        self.nodes.push(slot.parent);
    }

    pub(crate) fn add_rescued(&mut self, id: NodeId, from: &Slot) {
        self.rescued.push((id, from.to_entry()));
    }

    /// Adds what another call has outdated.
    #[doc(hidden)]
    pub fn add(&mut self, more: Stale) {
        self.entries.extend(more.entries);
        self.nodes.extend(more.nodes);
        self.rescued.extend(more.rescued);
        self.has_cached_tree |= more.has_cached_tree;
    }
}
