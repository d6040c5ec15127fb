//! Finding nodes, and letting them go.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pandofs_store::View;
use parking_lot::MutexGuard;

use super::{Home, NodeTable, Slot};
use crate::schema::{Number, Place, Record, Resolved};
use crate::{Attributes, Error, NodeId, Result, Stale, Volume};

/// One use of a node, given back on drop. It must not be dropped under a lock.
pub(crate) struct Held<'a> {
    volume: &'a Volume,
    pub(crate) id: NodeId,
}

impl<'a> Held<'a> {
    /// Takes over a use that has been counted already.
    pub(crate) fn adopt(volume: &'a Volume, id: NodeId) -> Held<'a> {
        Held { volume, id }
    }

    /// Leaves the use to the caller.
    pub(crate) fn keep(self) -> NodeId {
        std::mem::ManuallyDrop::new(self).id
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.volume.forget(self.id, 1);
    }
}

pub(super) fn fetch(view: &View, place: &Place, base: Number) -> Result<Option<Resolved>> {
    Record::load(view, place, base)?.map(|record| record.resolve(view)).transpose()
}

impl Volume {
    /// Finds a name in a directory, and counts one use of its node.
    pub fn lookup(&self, parent: NodeId, name: impl AsRef<OsStr>) -> Result<Attributes> {
        let name = Place::given_name(name.as_ref())?;
        let mut table = self.shared.table.lock();
        let id = self.find(&mut table, parent, name)?.ok_or(Error::NotFound)?;
        table.acquire(id)?;
        table.attributes(id)
    }

    /// Gives back uses of a node. A removed file or tree is erased when its last use ends.
    pub fn forget(&self, node: NodeId, uses: u64) {
        let mut table = self.shared.table.lock();
        table.release(node, uses);
        if !table.abandoned.is_empty() {
            drop(table);
            self.erase_abandoned();
        }
    }

    /// The attributes of a node.
    pub fn attributes(&self, node: NodeId) -> Result<Attributes> {
        self.shared.table.lock().attributes(node)
    }

    /// The directory that holds a directory. The root, and a removed directory, are their own.
    #[doc(hidden)]
    pub fn parent(&self, node: NodeId) -> Result<NodeId> {
        match &self.shared.table.lock().node(node)?.home {
            Home::Named(slot) => Ok(slot.parent),
            _ => Ok(node),
        }
    }

    /// A path from the volume's root to a node; [`Error::NotFound`] if it has been removed.
    pub fn path_of(&self, node: NodeId) -> Result<PathBuf> {
        let table = self.shared.table.lock();
        table.node(node)?;
        table.visible_place(node).and_then(|place| place.visible_path()).ok_or(Error::NotFound)
    }

    /// How many nodes are in memory. Each takes about 300 bytes.
    #[doc(hidden)]
    pub fn live_nodes(&self) -> usize {
        self.shared.table.lock().len()
    }

    /// Picks up to `count` nodes, directory by directory, that a cache above the volume could drop to save memory.
    ///
    /// Files come as entries. Directories come as nodes, and only when they have no nodes in them: dropping one by name
    /// would hide it from a process that is working in it.
    #[doc(hidden)]
    pub fn surplus_nodes(&self, count: usize) -> Stale {
        let mut table = self.shared.table.lock();
        // Those offered before may be in use, and must not keep the rest from their turn.
        let passed_over = std::mem::take(&mut table.surplus_offered);
        let children = table.directories().flat_map(|(parent, directory)| {
            directory.children().iter().map(move |(name, child)| (parent, name, *child))
        });
        // Skipping comes before any look at the nodes, since the table is locked all the while.
        let offered: Vec<_> = children.skip(passed_over).take(count).collect();
        let next = if offered.len() == count { passed_over + count } else { 0 };
        let mut surplus = Stale::default();
        for (parent, name, child) in offered {
            match table.directory(child) {
                Ok(directory) => surplus.nodes.extend(directory.children().is_empty().then_some(child)),
                Err(_) => surplus.entries.push((parent, OsStr::from_bytes(name).to_owned())),
            }
        }
        table.surplus_offered = next;
        surplus
    }

    pub(crate) fn hold(&self, parent: NodeId, name: &[u8]) -> Result<Option<Held<'_>>> {
        let mut table = self.shared.table.lock();
        let Some(id) = self.find(&mut table, parent, name)? else { return Ok(None) };
        table.acquire(id)?;
        Ok(Some(Held::adopt(self, id)))
    }

    /// Follows names down from `start`.
    pub(crate) fn hold_names(&self, start: NodeId, names: &[&[u8]]) -> Result<Held<'_>> {
        let mut table = self.shared.table.lock();
        // Only a step that needs the store unlocks the table, and so needs a use of its directory.
        let (mut id, mut names) = (start, names);
        while let [name, rest @ ..] = names
            && let Some(Some(child)) = table.directory(id)?.known(name)
        {
            (id, names) = (child, rest);
        }
        table.acquire(id)?;
        let followed = names.iter().try_for_each(|name| {
            let child = self.find(&mut table, id, name)?.ok_or(Error::NotFound)?;
            table.acquire(child)?;
            table.release(std::mem::replace(&mut id, child), 1);
            Ok(())
        });
        drop(table);
        let held = Held::adopt(self, id);
        followed.map(|()| held)
    }

    /// Finds a name's node, of which the caller must count a use before it unlocks the table.
    fn find(&self, table: &mut MutexGuard<NodeTable>, parent: NodeId, name: &[u8]) -> Result<Option<NodeId>> {
        if let Some(child) = table.directory(parent)?.known(name) {
            return Ok(child);
        }
        let found = self.read_below(table, parent, |view, place, base| fetch(view, &place.child(name), base))?;
        if let Some(found) = found {
            return table.admit(Slot::new(parent, name), found).map(Some);
        }
        table.directory_mut(parent)?.missing = Some(name.into());
        Ok(None)
    }

    /// Reads records below a directory, and returns them as they are when the table is locked again.
    ///
    /// The first try runs unlocked, because it may wait for the device. If anything changed meanwhile, the second
    /// keeps the lock, and finds in the cache what the first one read.
    pub(super) fn read_below<T>(
        &self,
        table: &mut MutexGuard<NodeTable>,
        directory: NodeId,
        read: impl Fn(&View, &Place, Number) -> Result<T>,
    ) -> Result<T> {
        let prepare = |table: &NodeTable| -> Result<_> {
            Ok((self.shared.store.view(), table.locate(directory)?.place, table.node(directory)?.inode.number))
        };
        let (version, (view, place, base)) = (table.version, prepare(table)?);
        let result = MutexGuard::unlocked(table, || read(&view, &place, base));
        if table.version == version {
            return result;
        }
        let (view, place, base) = prepare(table)?;
        read(&view, &place, base)
    }
}
