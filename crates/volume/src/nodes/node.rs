//! A file that is in use. A node knows its directory and its name, so renaming a tree changes one node.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use pandofs_store::View;

use super::offsets::Offsets;
use crate::links::Count;
use crate::schema::{Body, Inode, Place};
use crate::{NodeId, Result};

pub(crate) type Name = Arc<[u8]>;

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub(crate) parent: NodeId,
    pub(crate) name: Name,
}

impl Slot {
    pub(crate) fn new(parent: NodeId, name: &[u8]) -> Slot {
        Slot { parent, name: name.into() }
    }

    /// Checks a name that a caller gave.
    pub(crate) fn given(parent: NodeId, name: impl AsRef<OsStr>) -> Result<Slot> {
        Ok(Slot::new(parent, Place::given_name(name.as_ref())?))
    }

    /// The form in which a cache above the volume is told of it.
    pub(crate) fn to_entry(&self) -> (NodeId, OsString) {
        (self.parent, OsStr::from_bytes(&self.name).to_owned())
    }
}

/// What decides a node's place.
#[derive(Clone)]
pub(crate) enum Home {
    Root,
    /// The node's only name.
    Named(Slot),
    /// With the name that it had alone, if it gained its second while it was in use.
    Linked(Body, Option<Arc<Slot>>),
    /// Removed or staged, under this id. It is erased when the node goes.
    Hidden(u64),
    /// Removed, with no keys left in the store. Its data, if it has any, is still visible in a pin.
    Gone(Option<Arc<Pin>>),
}

/// Keeps the data of a removed file readable.
pub(crate) struct Pin {
    pub(crate) view: View,
    pub(crate) place: Place,
    /// Space stays set aside for these.
    pub(crate) reserved_blocks: u64,
}

/// Which names the link count of a hard-linked file stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counted {
    Live,
    /// It has names only in removed trees.
    Removed,
    /// A tree that may have held some has been removed, so they must be counted again.
    Outdated,
}

/// The part of a node that changes are about.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) inode: Inode,
    pub(crate) home: Home,
    /// Whether it is in a snapshot. Nothing moves in or out of one.
    pub(crate) read_only: bool,
    pub(crate) counted: Counted,
}

impl File {
    pub(crate) fn new(inode: Inode, home: Home, in_snapshot: bool) -> File {
        File { read_only: in_snapshot || inode.snapshot_root, inode, home, counted: Counted::Live }
    }

    pub(crate) fn body(&self) -> Option<Body> {
        if let Home::Linked(body, _) = self.home { Some(body) } else { None }
    }

    pub(super) fn is_removed_tree(&self) -> bool {
        matches!(self.home, Home::Hidden(_)) && self.inode.links == 0 && self.inode.is_directory()
    }

    pub(crate) fn set_count(&mut self, count: Count) {
        self.inode.links = count.shown();
        self.counted = if count.live > 0 { Counted::Live } else { Counted::Removed };
    }
}

pub(super) struct Node {
    pub(super) file: File,
    pub(super) uses: u64,
    pub(super) directory: Option<Box<Directory>>,
}

/// What is known of a directory's entries.
#[derive(Default)]
pub(crate) struct Directory {
    pub(super) children: HashMap<Name, NodeId>,
    /// How many entries have no node, if that is known. At zero, failed lookups need no store.
    pub(crate) unseen: Option<u64>,
    /// The name that a lookup last failed to find, which a create is likely to ask about next.
    pub(crate) missing: Option<Name>,
    pub(crate) offsets: Offsets,
}

impl Directory {
    pub(crate) fn children(&self) -> &HashMap<Name, NodeId> {
        &self.children
    }

    /// `Some` if memory alone can tell what the name leads to.
    pub(crate) fn known(&self, name: &[u8]) -> Option<Option<NodeId>> {
        let child = self.children.get(name).copied();
        (child.is_some() || self.unseen == Some(0) || self.missing.as_deref() == Some(name)).then_some(child)
    }

    /// `Some` if memory alone can tell.
    pub(crate) fn is_empty(&self) -> Option<bool> {
        if self.children.is_empty() { self.unseen.map(|unseen| unseen == 0) } else { Some(false) }
    }
}
