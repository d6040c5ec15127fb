//! Finding nodes, and listing directories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::held::Held;
use crate::files::{self, Start};
use crate::nodes::Home;
use crate::schema::Place;
use crate::{Attributes, Error, Listed, NodeId, Result, Stale, Take, Tree, Volume};

impl Volume {
    /// Finds a name in a directory, and counts one use of its node.
    pub fn lookup(&self, parent: NodeId, name: impl AsRef<OsStr>) -> Result<Attributes> {
        self.hand_out(Held::child(self, parent, Place::given_name(name.as_ref())?)?.ok_or(Error::NotFound)?)
    }

    /// Leaves a use to the caller, unless the attributes cannot be had.
    pub(super) fn hand_out(&self, held: Held) -> Result<Attributes> {
        self.attributes(held.id).inspect(|_| _ = held.keep())
    }

    /// The attributes of a node.
    pub fn attributes(&self, node: NodeId) -> Result<Attributes> {
        files::attributes(self.files(), node)
    }

    /// Offers a directory's entries after `offset` to `receive`, in the order of their names, until it stops.
    ///
    /// Offsets below 3 mean the start, and there are no entries for `.` and `..`. An error may come after some
    /// entries were taken. `receive` runs under a lock, so it must be quick and must not call the volume.
    ///
    /// # Errors
    /// [`Error::Invalid`] for an offset that no listing of this node gave.
    pub fn list(&self, directory: NodeId, offset: u64, mut receive: impl FnMut(Listed) -> Take) -> Result<()> {
        files::list(self.files(), directory, Start::After(offset), &mut receive)
    }

    /// Says that no listing of a directory is under way, so the names that it has lost need not be remembered.
    pub fn end_listings(&self, directory: NodeId) -> Result<()> {
        self.files().nodes.lock().directory_mut(directory).map(|directory| directory.offsets.forget_if_changed())
    }

    /// The directory that holds a directory. The root, and a removed directory, are their own.
    #[doc(hidden)]
    pub fn parent(&self, node: NodeId) -> Result<NodeId> {
        match &self.files().nodes.lock().file(node)?.home {
            Home::Named(slot) => Ok(slot.parent),
            _ => Ok(node),
        }
    }

    /// A node, and each directory above it as far as [`parent`](Self::parent) leads.
    #[doc(hidden)]
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| self.parent(node).ok().filter(|parent| *parent != node))
    }

    /// A path from the volume's root to a node; [`Error::NotFound`] if it has been removed.
    pub fn path_of(&self, node: NodeId) -> Result<PathBuf> {
        let nodes = self.files().nodes.lock();
        nodes.file(node)?;
        nodes.visible_place(node).and_then(|place| place.visible_path()).ok_or(Error::NotFound)
    }

    /// What lies at some nodes now, in sight or not, in one view.
    #[doc(hidden)]
    pub fn trees_at<const N: usize>(&self, ids: [NodeId; N]) -> Result<[Tree; N]> {
        // This brings their link counts up to date.
        ids.iter().try_for_each(|id| self.attributes(*id).map(drop))?;
        let nodes = self.files().nodes.lock();
        let view = self.view();
        let tree = |id| {
            let (file, place) = (nodes.file(id)?, nodes.locate(id)?.place);
            Ok(Tree::new(view.clone(), place, file.inode.clone(), file.body()))
        };
        let trees = ids.into_iter().map(tree).collect::<Result<Vec<_>>>()?;
        Ok(trees.try_into().expect("there is a tree for each node"))
    }

    /// The directory above a node that lies in no other, and a path from there. That is the root, unless the node is
    /// out of sight.
    #[doc(hidden)]
    pub fn path_from_top(&self, node: NodeId) -> (NodeId, PathBuf) {
        let (top, names) = self.files().nodes.lock().names_up_to_top(node);
        (top, names.iter().rev().map(|name| Path::new(OsStr::from_bytes(name))).collect())
    }

    /// Whether a node is a directory in which some entry has a node.
    #[doc(hidden)]
    pub fn has_nodes_inside(&self, node: NodeId) -> bool {
        self.files().nodes.lock().directory(node).is_ok_and(|directory| !directory.children().is_empty())
    }

    /// How many nodes are in memory. Each takes about 300 bytes.
    #[doc(hidden)]
    pub fn live_nodes(&self) -> usize {
        self.files().nodes.lock().len()
    }

    /// Picks up to `count` nodes, directory by directory, that a cache above the volume could drop to save memory.
    /// Those offered before may be in use, so it passes over `*cursor` of them, and moves that on.
    ///
    /// Files come as entries. Directories come as nodes, and only when they have no nodes in them: dropping one by name
    /// would hide it from a process that is working in it.
    #[doc(hidden)]
    pub fn surplus_nodes(&self, cursor: &mut usize, count: usize) -> Stale {
        let nodes = self.files().nodes.lock();
        let children = nodes.directories().flat_map(|(parent, directory)| {
            directory.children().iter().map(move |(name, child)| (parent, name, *child))
        });
        // Skipping comes before any look at the nodes, since the table is locked all the while.
        let offered: Vec<_> = children.skip(*cursor).take(count).collect();
        *cursor = if offered.len() == count { *cursor + count } else { 0 };
        let mut surplus = Stale::default();
        for (parent, name, child) in offered {
            match nodes.directory(child) {
                Ok(directory) => surplus.nodes.extend(directory.children().is_empty().then_some(child)),
                Err(_) => surplus.entries.push((parent, OsStr::from_bytes(name).to_owned())),
            }
        }
        surplus
    }
}
