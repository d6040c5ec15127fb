//! Making the kernel forget removed trees that were in use when they went.
//!
//! Dropping a tree's name drops only those names below it that are not in use. The others stay cached when their use
//! ends, and so do all that are looked up later, present or absent. Each of them keeps the whole tree.
//! So they are dropped one by one. A name that is dropped while in use goes when that use ends.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};

use pandofs_volume::{NodeId, Volume};
use parking_lot::Mutex;

use crate::server::Server;

type Entry = (NodeId, OsString);

/// The names that a connection may have cached in removed trees, although they have no node there.
pub(crate) struct Remains {
    volume: Volume,
    /// Those noted since the last sweep, and before it. A sweep may come before the kernel has cached its answer.
    absent: Mutex<[HashSet<Entry>; 2]>,
}

impl Remains {
    pub(crate) fn new(volume: Volume) -> Self {
        Self { volume, absent: Mutex::default() }
    }

    /// Call it when a lookup has failed.
    pub(crate) fn note_absent(&self, directory: NodeId, name: &OsStr) {
        if self.volume.is_in_removed_tree(directory) {
            self.absent.lock()[0].insert((directory, name.to_owned()));
        }
    }

    fn take_absent(&self) -> Vec<Entry> {
        let [newer, older] = &mut *self.absent.lock();
        let mut names = Vec::from_iter(std::mem::replace(older, std::mem::take(newer)));
        names.extend(older.iter().cloned());
        // The id of a directory that has gone may stand for another by now.
        names.retain(|(directory, _)| self.volume.is_in_removed_tree(*directory));
        names
    }
}

/// Sets the kernel to work on what it caches of removed trees. It waits for nothing, so a serving thread may call it.
pub(crate) fn sweep(server: &Server) {
    server.volume().erase_trees_kept_by_links();
    let present = server.volume().names_in_removed_trees();
    for connection in server.connections() {
        let mut names = connection.cache.remains.take_absent();
        names.extend(present.iter().filter(|(directory, _)| connection.may_show(*directory)).cloned());
        if let Err(error) = connection.cache.begin_dropping_each(names) {
            tracing::warn!("a removed tree stays in the kernel's cache: {error}");
        }
    }
}
