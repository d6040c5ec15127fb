//! A file that is in use. A node knows its directory and its name, so renaming a tree changes one node.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::Arc;

use pandofs_store::View;

use crate::schema::{Inode, Place};
use crate::{NodeId, Result, Timestamp};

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
    pub(super) fn given(parent: NodeId, name: impl AsRef<OsStr>) -> Result<Slot> {
        Ok(Slot::new(parent, Place::given_name(name.as_ref())?))
    }
}

/// What decides a node's place.
#[derive(Clone)]
pub(crate) enum Home {
    Root,
    /// The node's only name.
    Named(Slot),
    /// The id that the records of its names hold.
    Linked(u64),
    /// Removed or staged, under this id. It is erased when the node goes.
    Hidden(u64),
    /// Removed, with no keys left in the store. Its data, if it has any, is still visible in a pin.
    Gone(Option<Arc<Pin>>),
}

/// Keeps the data of a removed file readable.
pub(crate) struct Pin {
    pub(crate) view: View,
    pub(crate) place: Place,
    pub(crate) since: Timestamp,
}

pub(crate) struct Node {
    pub(crate) inode: Inode,
    pub(crate) home: Home,
    /// Whether the node is in a snapshot. Nothing moves in or out of one, so this never changes.
    pub(crate) read_only: bool,
    /// Whether its data was written through this node, and so is likely to be in memory.
    pub(crate) written: bool,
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
    pub(super) missing: Option<Name>,
    /// An offset that no entry comes after.
    pub(super) end: Option<u64>,
    /// Whether someone may be holding an offset.
    pub(super) listed: bool,
}

impl Directory {
    pub(crate) fn children(&self) -> &HashMap<Name, NodeId> {
        &self.children
    }

    /// `Some` if memory alone can tell what the name leads to.
    pub(super) fn known(&self, name: &[u8]) -> Option<Option<NodeId>> {
        let child = self.children.get(name).copied();
        (child.is_some() || self.unseen == Some(0) || self.missing.as_deref() == Some(name)).then_some(child)
    }
}
