//! A tree that is built out of sight, with exact attributes, and then published whole.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::clone::Nested;
use super::publish::Displace;
use super::{Publish, Stale};
use crate::live::{Held, Home, Slot};
use crate::paths::names_in;
use crate::schema::{Inode, Number, Resolved};
use crate::{
    Attributes, Caller, Entry, Error, FILE_BYTES_MAX, Kind, New, NodeId, Privileges, Result, Timestamp, Tree, Volume,
};

/// While all of a new directory's entries are in use, adding another needs no lookup in the store.
const RECENT_NODES: usize = 16 << 10;
const PIECE_BYTES: usize = 4 << 20;

/// The attributes of an entry in a [`Stage`], which are stored exactly as given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The permission, setuid, setgid and sticky bits.
    pub mode: u16,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The access time.
    pub accessed: Timestamp,
    /// The modification time.
    pub modified: Timestamp,
    /// The change time; `None` for the present.
    pub changed: Option<Timestamp>,
    /// The birth time; `None` for the present, or to leave that of an existing entry.
    pub created: Option<Timestamp>,
    /// All extended attributes, ACLs included.
    pub xattrs: Vec<(OsString, Vec<u8>)>,
}

impl From<&Entry> for Metadata {
    fn from(entry: &Entry) -> Metadata {
        let Attributes { mode, uid, gid, accessed, modified, changed, created, .. } = entry.attributes;
        let (changed, created, xattrs) = (Some(changed), Some(created), entry.xattrs.clone());
        Metadata { mode, uid, gid, accessed, modified, changed, created, xattrs }
    }
}

impl Metadata {
    fn apply(&self, inode: &mut Inode, now: Timestamp) -> Result<()> {
        if inode.kind != Kind::Symlink {
            inode.mode = self.mode & 0o7777;
        }
        (inode.uid, inode.gid) = (self.uid, self.gid);
        (inode.accessed, inode.modified) = (self.accessed.checked()?, self.modified.checked()?);
        inode.changed = self.changed.unwrap_or(now).checked()?;
        inode.created = self.created.unwrap_or(inode.created).checked()?;
        inode.set_xattrs(self.xattrs.iter().map(|(name, value)| (name.as_bytes().to_vec(), value.clone())).collect());
        inode.check_xattrs()
    }
}

/// A hidden tree that [`publish`](Stage::publish) makes visible all at once.
///
/// If it is dropped instead, or the process dies, it is discarded and its space returns. Paths are relative to its
/// root. No call changes a time, inherits anything or revokes a privilege of its own accord.
#[derive(Debug)]
pub struct Stage {
    volume: Volume,
    root: NodeId,
    recent: VecDeque<NodeId>,
}

impl Volume {
    /// Starts a stage with an empty directory that belongs to the current user.
    pub fn stage(&self) -> Result<Stage> {
        let (mut root, owner) = (Inode::blank(Kind::Directory, 0o755, self.shared.clock.now()), Caller::current());
        (root.uid, root.gid) = (owner.uid, owner.gid);
        Ok(Stage::new(self, self.make_hidden(root)?))
    }

    /// Starts a stage with a clone of a file or directory. Snapshots inside it become writable.
    pub fn stage_from(&self, source: impl AsRef<Path>) -> Result<Stage> {
        let source = self.hold_path(NodeId::ROOT, source.as_ref())?;
        Ok(Stage::new(self, self.clone_hidden(source.id, Nested::Flatten)?))
    }

    fn make_hidden(&self, mut inode: Inode) -> Result<Held<'_>> {
        let made = self.transact_for_node(None, |transaction| {
            inode.number = Number::ZERO.for_child(transaction.serials.take());
            transaction.create_hidden(inode)
        })?;
        Ok(Held::adopt(self, made.node()))
    }
}

impl Stage {
    fn new(volume: &Volume, root: Held) -> Stage {
        Stage { volume: volume.clone(), root: root.keep(), recent: VecDeque::new() }
    }

    fn hold(&self, path: impl AsRef<Path>) -> Result<Held<'_>> {
        self.volume.hold_path(self.root, path.as_ref())
    }

    /// The slot of a path other than the root, and a hold on its directory.
    fn slot(&self, path: impl AsRef<Path>) -> Result<(Slot, Held<'_>)> {
        let found = self.volume.hold_parent(self.root, path.as_ref())?;
        let (parent, name) = found.ok_or(Error::Invalid("the root of a stage cannot be moved, linked or removed"))?;
        Ok((Slot::new(parent.id, name), parent))
    }

    /// Takes over one use of a node, and gives it back once many others have come after it.
    fn remember(&mut self, id: NodeId) {
        self.recent.push_back(id);
        if self.recent.len() > RECENT_NODES {
            self.recent.pop_front().inspect(|oldest| self.volume.forget(*oldest, 1));
        }
    }

    fn forget_recent(&mut self) {
        self.recent.drain(..).for_each(|id| self.volume.forget(id, 1));
    }

    /// Takes over one use of a hidden node, as the new root.
    fn set_root(&mut self, root: NodeId) {
        self.forget_recent();
        self.volume.forget(std::mem::replace(&mut self.root, root), 1);
    }

    /// Makes an entry in place of whatever is there. A directory over a directory only sets the metadata.
    pub fn put(&mut self, path: impl AsRef<Path>, new: New, metadata: &Metadata) -> Result<()> {
        let (volume, path) = (self.volume.clone(), path.as_ref());
        let now = volume.shared.clock.now();
        let mut inode = Inode::new(new, metadata.mode, now)?;
        metadata.apply(&mut inode, now)?;
        if inode.is_directory() && self.kind(path)? == Some(Kind::Directory) {
            return self.set_metadata(path, metadata);
        }
        let Some((parent, name)) = volume.hold_parent(self.root, path)? else {
            self.set_root(volume.make_hidden(inode)?.keep());
            return Ok(());
        };
        let slot = Slot::new(parent.id, name);
        self.clear(&slot)?;
        self.remember(volume.transact_for_node(None, |transaction| transaction.create(slot, inode))?.node());
        Ok(())
    }

    /// Removes an entry if it exists.
    fn clear(&self, slot: &Slot) -> Result<()> {
        match self.volume.hold(slot.parent, &slot.name)? {
            Some(_) => self.volume.remove_below(slot.clone(), None).map(drop),
            None => Ok(()),
        }
    }

    /// Writes to a file, which grows if need be. Ranges that are never written are holes.
    pub fn write(&mut self, path: impl AsRef<Path>, mut offset: u64, data: &[u8]) -> Result<()> {
        let file = self.hold(path)?;
        for piece in data.chunks(PIECE_BYTES) {
            self.volume.edit_file(file.id, None, Privileges::Keep, Some(offset), |file| file.write(offset, piece))?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    /// Cuts a file short, or adds a hole to its end.
    pub fn set_size(&mut self, path: impl AsRef<Path>, size_bytes: u64) -> Result<()> {
        self.volume.edit_file(self.hold(path)?.id, None, Privileges::Keep, None, |file| file.set_size(size_bytes))
    }

    /// Zeroes bytes of a file, and turns the whole blocks among them into holes. The last block counts as whole.
    pub fn punch(&mut self, path: impl AsRef<Path>, bytes: Range<u64>) -> Result<()> {
        self.volume.edit_file(self.hold(path)?.id, None, Privileges::Keep, None, |file| {
            let end = if bytes.end >= file.inode.size_bytes { FILE_BYTES_MAX + 1 } else { bytes.end };
            if bytes.is_empty() || bytes.start >= end { Ok(()) } else { file.punch(bytes.start..end) }
        })
    }

    /// Replaces all the metadata of an entry.
    pub fn set_metadata(&mut self, path: impl AsRef<Path>, metadata: &Metadata) -> Result<()> {
        let now = self.volume.shared.clock.now();
        self.volume.edit_inode(self.hold(path)?.id, None, |inode| metadata.apply(inode, now)).map(drop)
    }

    /// Makes `path` another name of the file `existing`, in place of whatever is there.
    pub fn link(&mut self, existing: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        let (file, (slot, _parent)) = (self.hold(existing)?, self.slot(path)?);
        if self.volume.attributes(file.id)?.kind == Kind::Directory {
            return Err(Error::NotPermitted);
        }
        if self.volume.hold(slot.parent, &slot.name)?.is_some_and(|there| there.id == file.id) {
            return Ok(());
        }
        self.clear(&slot)?;
        self.volume.transact(None, |transaction| transaction.link(file.id, slot))
    }

    /// Removes an entry and all that is below it.
    pub fn remove(&mut self, path: impl AsRef<Path>) -> Result<()> {
        // Nodes that are in use would keep the space of what is removed.
        self.forget_recent();
        let (slot, _parent) = self.slot(path)?;
        self.volume.remove_below(slot, None).map(drop)
    }

    /// Moves an entry, in place of whatever is there. Neither path may lie inside the other.
    pub fn rename(&mut self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        let (moved, (from, _from_parent), (to, _to_parent)) = (self.hold(&from)?, self.slot(&from)?, self.slot(to)?);
        if from == to {
            return Ok(());
        }
        let replaced = self.volume.hold(to.parent, &to.name)?;
        let is_within = |inner, outer| self.volume.shared.table.lock().is_within(inner, outer);
        if is_within(to.parent, moved.id) || replaced.is_some_and(|replaced| is_within(from.parent, replaced.id)) {
            return Err(Error::Invalid("one of the two paths lies inside the other"));
        }
        self.clear(&to)?;
        self.volume.transact(None, |transaction| transaction.move_name(&from, moved.id, to))
    }

    /// Clones a path of the volume to `path`, in place of whatever is there.
    pub fn clone_from(&mut self, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        self.graft(NodeId::ROOT, source.as_ref(), path.as_ref())
    }

    /// Clones a path of another stage of the same volume to `path`, in place of whatever is there.
    pub fn clone_from_stage(&mut self, other: &Stage, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        if !Arc::ptr_eq(&self.volume.shared, &other.volume.shared) {
            return Err(Error::Invalid("the two stages belong to different volumes"));
        }
        self.graft(other.root, source.as_ref(), path.as_ref())
    }

    /// Clones a path of this stage to `path`, in place of whatever is there.
    pub fn clone_within(&mut self, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        self.graft(self.root, source.as_ref(), path.as_ref())
    }

    fn graft(&mut self, source_root: NodeId, source: &Path, path: &Path) -> Result<()> {
        let volume = self.volume.clone();
        let source = volume.hold_path(source_root, source)?;
        let Some((parent, name)) = volume.hold_parent(self.root, path)? else {
            self.set_root(volume.clone_hidden(source.id, Nested::Flatten)?.keep());
            return Ok(());
        };
        let slot = Slot::new(parent.id, name);
        if volume.hold(parent.id, name)?.is_none() && volume.clones_in_one_batch(source.id)? {
            let home = Home::Named(slot);
            return volume
                .transact(None, |transaction| transaction.clone_node(source.id, home, Nested::Flatten).map(drop));
        }
        let clone = volume.clone_hidden(source.id, Nested::Flatten)?;
        volume.transact(None, |transaction| transaction.put_in_place(clone.id, &slot, Displace::Anything).map(drop))
    }

    fn find(&self, path: &Path) -> Result<Option<Held<'_>>> {
        match self.hold(path) {
            Err(Error::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The entry at a path; `None` if it or one of its parents is missing.
    pub fn entry(&mut self, path: impl AsRef<Path>) -> Result<Option<Entry>> {
        let Some(found) = self.find(path.as_ref())? else { return Ok(None) };
        let mut entry = self.tree_at(found.id)?.root();
        entry.path = names_in(path.as_ref())?.into_iter().map(OsStr::from_bytes).collect();
        Ok(Some(entry))
    }

    /// The kind of the entry at a path; `None` if it or one of its parents is missing.
    pub fn kind(&mut self, path: impl AsRef<Path>) -> Result<Option<Kind>> {
        self.find(path.as_ref())?.map(|found| Ok(self.volume.attributes(found.id)?.kind)).transpose()
    }

    /// The names in a directory, sorted.
    pub fn names(&mut self, directory: impl AsRef<Path>) -> Result<Vec<OsString>> {
        Ok(self.volume.entries(self.hold(directory)?.id)?.into_iter().map(|(name, _)| name).collect())
    }

    /// What has been staged so far.
    pub fn tree(&self) -> Result<Tree> {
        self.tree_at(self.root)
    }

    fn tree_at(&self, id: NodeId) -> Result<Tree> {
        let table = self.volume.shared.table.lock();
        let node = table.node(id)?;
        let link = if let Home::Linked(link) = node.home { Some(link) } else { None };
        Ok(Tree::new(self.volume.view(), table.locate(id)?.place, Resolved { inode: node.inode.clone(), link }, false))
    }

    /// Starts another stage with a clone of this one.
    pub fn fork(&self) -> Result<Stage> {
        Ok(Stage::new(&self.volume, self.volume.clone_hidden(self.root, Nested::Flatten)?))
    }

    /// Makes the tree visible at a path of the volume, atomically.
    pub fn publish(self, destination: impl AsRef<Path>, publish: Publish) -> Result<Stale> {
        self.publish_over(destination.as_ref(), Displace::anything_if(publish.replace), publish)
    }

    /// Like [`publish`](Stage::publish), but takes the place of an empty, writable directory even without `replace`.
    pub fn publish_if_vacant(self, destination: impl AsRef<Path>, publish: Publish) -> Result<Stale> {
        let displace = if publish.replace { Displace::Anything } else { Displace::EmptyDirectory };
        self.publish_over(destination.as_ref(), displace, publish)
    }

    fn publish_over(mut self, destination: &Path, displace: Displace, publish: Publish) -> Result<Stale> {
        self.forget_recent();
        let parent = self.volume.hold_parent(NodeId::ROOT, destination)?;
        let slot = parent.as_ref().map(|(parent, name)| Slot::new(parent.id, name));
        let _one_at_a_time = self.volume.shared.publishing.lock();
        self.volume.publish(self.root, slot, displace, publish, None)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.forget_recent();
        self.volume.forget(self.root, 1);
    }
}
