//! What resetting and merging share.

use std::path::Path;

use crate::change::Plan;
use crate::{Error, NodeId, Result, Tree, View};

/// What a change in place must ask of those who use the tree. Neither function may call the volume.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Occupants<'a> {
    /// Asked about each path that is to be removed or replaced. It may refuse the whole change.
    pub may_displace: &'a dyn Fn(&Path) -> Result<()>,
    /// Whether a file is open, and only for reading. Such a file is replaced and not rewritten, since it may be a
    /// running program.
    pub is_only_read: &'a dyn Fn(NodeId) -> bool,
}

impl Occupants<'static> {
    /// For a tree that nobody is using.
    pub const NONE: Self = Occupants { may_displace: &|_| Ok(()), is_only_read: &|_| false };
}

/// A directory as a tree in which only nested snapshots count as read-only.
pub(super) fn tree_of(plan: &mut Plan, view: &View, directory: NodeId) -> Result<Tree> {
    let (location, mut inode) = (plan.locate(directory)?, plan.file(directory)?.inode.clone());
    inode.require_directory()?;
    inode.snapshot_root = false;
    if location.removed { Err(Error::NotFound) } else { Ok(Tree::new(view.clone(), location.place, inode, None)) }
}

pub(super) fn writable_tree(plan: &mut Plan, view: &View, directory: NodeId) -> Result<Tree> {
    if plan.file(directory)?.read_only { Err(Error::Snapshot) } else { tree_of(plan, view, directory) }
}
