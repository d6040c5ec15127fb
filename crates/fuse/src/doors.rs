//! Names for trees that have none in the volume, so that they can be mounted. No listing shows them.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use pandofs_volume::NodeId;
use parking_lot::RwLock;
use rustix::rand::GetRandomFlags;

pub(crate) const DOOR_PREFIX: &str = ".pandofs-job-";

#[derive(Clone)]
pub(crate) struct Door {
    pub(crate) directory: NodeId,
    pub(crate) name: String,
    /// The root of the tree behind it.
    pub(crate) tree: NodeId,
    /// Set once the kernel may have pages of that tree which the volume has refused.
    pub(crate) is_spoilt: Arc<AtomicBool>,
}

#[derive(Default)]
pub(crate) struct Doors(RwLock<Vec<Door>>);

impl Doors {
    /// Gives a tree a name that nobody can guess.
    pub(crate) fn open(&self, directory: NodeId, tree: NodeId) -> io::Result<Door> {
        let mut secret = [0; 16];
        rustix::rand::getrandom(&mut secret, GetRandomFlags::empty())?;
        Ok(self.reopen(directory, format!("{DOOR_PREFIX}{:032x}", u128::from_le_bytes(secret)), tree))
    }

    pub(crate) fn reopen(&self, directory: NodeId, name: String, tree: NodeId) -> Door {
        let door = Door { directory, name, tree, is_spoilt: Arc::default() };
        self.0.write().push(door.clone());
        door
    }

    pub(crate) fn close(&self, tree: NodeId) {
        self.0.write().retain(|door| door.tree != tree);
    }

    pub(crate) fn behind(&self, directory: NodeId, name: &OsStr) -> Option<NodeId> {
        self.0
            .read()
            .iter()
            .find(|door| door.directory == directory && name == door.name.as_str())
            .map(|door| door.tree)
    }

    /// Spoils the door to a tree, or with `None` every one.
    pub(crate) fn spoil(&self, tree: Option<NodeId>) {
        for door in self.0.read().iter().filter(|door| tree.is_none_or(|tree| tree == door.tree)) {
            door.is_spoilt.store(true, SeqCst);
        }
    }

    pub(crate) fn of(&self, tree: NodeId) -> Option<Door> {
        self.0.read().iter().find(|door| door.tree == tree).cloned()
    }
}
