//! Making, writing, moving and removing the entries of a stage.

use std::ops::Range;
use std::path::Path;

use super::{Metadata, Stage, make_root};
use crate::api::held::Held;
use crate::change::Plan;
use crate::nodes::Slot;
use crate::schema::Inode;
use crate::steps::attributes::edit_inode;
use crate::steps::data::{FileEdit, edit_file};
use crate::steps::removal::remove_entry;
use crate::steps::{create, links, rename};
use crate::{Error, FILE_BYTES_MAX, Flags, Kind, New, Privileges, Rename, Result};

const PIECE_BYTES: usize = 4 << 20;

impl Stage {
    /// Makes an entry in place of whatever is there. A directory over a directory only sets the metadata.
    ///
    /// # Errors
    /// [`Error::XattrTooLarge`], [`Error::NameTooLong`] or [`Error::Invalid`] for metadata or a target that cannot be
    /// stored.
    pub fn put(&mut self, path: impl AsRef<Path>, new: New, metadata: &Metadata) -> Result<()> {
        let (volume, path) = (self.volume.clone(), path.as_ref());
        let now = volume.clock().now();
        let mut inode = Inode::new(new, metadata.mode, now)?;
        metadata.apply(&mut inode, now)?;
        if inode.is_directory() && self.kind(path)? == Some(Kind::Directory) {
            return self.set_metadata(path, metadata);
        }
        let Some((_parent, slot)) = Held::parent(&volume, self.root, path)? else {
            self.set_root(volume.change_for_node(None, |plan| make_root(plan, inode.clone()))?);
            return Ok(());
        };
        self.clear(&slot)?;
        self.remember(volume.change_for_node(None, |plan| create::create(plan, &slot, inode.clone()))?);
        Ok(())
    }

    fn edit_file(&self, file: &Held, edit: impl Fn(&mut FileEdit) -> Result<()>) -> Result<()> {
        self.volume.change(None, |plan| edit_file(plan, file.id, Privileges::Keep, &edit))
    }

    fn edit_inode(&self, path: &Path, edit: impl Fn(&mut Inode) -> Result<()>) -> Result<()> {
        let file = self.hold(path)?;
        self.volume.change(None, |plan| edit_inode(plan, file.id, &edit))
    }

    /// Writes to a file, which grows if need be. Ranges that are never written are holes.
    pub fn write(&mut self, path: impl AsRef<Path>, mut offset: u64, data: &[u8]) -> Result<()> {
        let file = self.hold(path)?;
        for piece in data.chunks(PIECE_BYTES) {
            self.edit_file(&file, |file| file.write(offset, piece))?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    /// Cuts a file short, or adds a hole to its end.
    pub fn set_size(&mut self, path: impl AsRef<Path>, size_bytes: u64) -> Result<()> {
        self.edit_file(&self.hold(path)?, |file| file.set_size(size_bytes))
    }

    /// Zeroes bytes of a file, and turns the whole blocks among them into holes. The last block counts as whole.
    pub fn punch(&mut self, path: impl AsRef<Path>, bytes: Range<u64>) -> Result<()> {
        self.edit_file(&self.hold(path)?, |file| {
            let end = if bytes.end >= file.inode.size_bytes { FILE_BYTES_MAX + 1 } else { bytes.end };
            if bytes.is_empty() || bytes.start >= end { Ok(()) } else { file.punch(bytes.start..end) }
        })
    }

    /// Replaces all the metadata of an entry.
    pub fn set_metadata(&mut self, path: impl AsRef<Path>, metadata: &Metadata) -> Result<()> {
        let now = self.volume.clock().now();
        self.edit_inode(path.as_ref(), |inode| metadata.apply(inode, now))
    }

    /// Sets what `chattr` sets. It binds the entry only once it has been published.
    pub fn set_flags(&mut self, path: impl AsRef<Path>, flags: Flags) -> Result<()> {
        self.edit_inode(path.as_ref(), |inode| {
            inode.flags = flags;
            Ok(())
        })
    }

    /// Makes `path` another name of the file `existing`, in place of whatever is there.
    ///
    /// # Errors
    /// [`Error::LinkToDirectory`] or [`Error::TooManyLinks`].
    pub fn link(&mut self, existing: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        let (file, (slot, _parent)) = (self.hold(existing)?, self.slot(path)?);
        if self.volume.attributes(file.id)?.kind == Kind::Directory {
            return Err(Error::LinkToDirectory);
        }
        if Held::child(&self.volume, slot.parent, &slot.name)?.is_some_and(|there| there.id == file.id) {
            return Ok(());
        }
        self.clear(&slot)?;
        self.volume.change(None, |plan| links::link(plan, file.id, &slot))
    }

    /// Removes an entry and all that is below it.
    pub fn remove(&mut self, path: impl AsRef<Path>) -> Result<()> {
        // Nodes that are in use would keep the space of what is removed.
        self.forget_recent();
        let (slot, _parent) = self.slot(path)?;
        self.volume.change(None, |plan| remove_entry(plan, &slot))
    }

    /// Moves an entry, in place of whatever is there. Neither path may lie inside the other.
    pub fn rename(&mut self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        let (moved, (from, _from_parent), (to, _to_parent)) = (self.hold(&from)?, self.slot(&from)?, self.slot(to)?);
        if from == to {
            return Ok(());
        }
        let replaced = Held::child(&self.volume, to.parent, &to.name)?;
        let is_nested = |plan: &mut Plan| {
            let holds_source = replaced.as_ref().is_some_and(|replaced| plan.is_within(from.parent, replaced.id));
            Ok(holds_source || plan.is_within(to.parent, moved.id))
        };
        if self.volume.change(None, is_nested)? {
            return Err(Error::Invalid("one of the two paths lies inside the other"));
        }
        drop(replaced);
        self.clear(&to)?;
        self.volume.change(None, |plan| rename::rename(plan, &from, &to, Rename::NoReplace).map(drop))
    }

    /// The slot of a path other than the root, and a hold on its directory.
    fn slot(&self, path: impl AsRef<Path>) -> Result<(Slot, Held<'_>)> {
        let found = Held::parent(&self.volume, self.root, path.as_ref())?;
        let (parent, slot) = found.ok_or(Error::Invalid("the root of a stage cannot be moved, linked or removed"))?;
        Ok((slot, parent))
    }

    /// Removes an entry if it exists.
    fn clear(&self, slot: &Slot) -> Result<()> {
        match Held::child(&self.volume, slot.parent, &slot.name)? {
            Some(_) => self.volume.change(None, |plan| remove_entry(plan, slot)),
            None => Ok(()),
        }
    }
}
