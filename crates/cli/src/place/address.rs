//! Paths as operations see them.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::PathBuf;

use pandofs_volume::{NodeId, NodePath};
use serde::{Deserialize, Serialize};

/// A path as an operation receives it. It displays as the user typed it.
///
/// It starts from a node, not from the mount point, so that it means the same through bind mounts, in a chroot, and
/// whatever is renamed above it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(super) directory: u64,
    /// Empty for the directory itself.
    pub(super) below: OsString,
    pub(super) typed: String,
}

impl Address {
    pub(crate) fn path(&self) -> NodePath {
        NodePath::new(NodeId(self.directory), &self.below)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.directory == NodeId::ROOT.0 && self.below.is_empty()
    }
}

impl Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.typed)
    }
}

/// Leaves out each tree that lies in another, or repeats one.
pub(crate) fn outermost<T>(mut trees: Vec<(PathBuf, T)>) -> Vec<(PathBuf, T)> {
    // Paths sort with everything below a directory just after it.
    trees.sort_by(|(one, _), (other, _)| one.cmp(other));
    trees.dedup_by(|(inner, _), (outer, _)| inner.starts_with(outer));
    trees
}
