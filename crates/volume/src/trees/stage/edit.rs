//! Making, writing, moving and removing the entries of a stage.

use std::ops::Range;
use std::path::Path;

use super::{Metadata, Stage};
use crate::live::{Held, Slot};
use crate::schema::Inode;
use crate::{Error, FILE_BYTES_MAX, Kind, New, Privileges, Result};

const PIECE_BYTES: usize = 4 << 20;

impl Stage {
    /// Makes an entry in place of whatever is there. A directory over a directory only sets the metadata.
    ///
    /// # Errors
    /// [`Error::XattrTooLarge`], [`Error::NameTooLong`] or [`Error::Invalid`] for metadata or a target that cannot be
    /// stored.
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
    ///
    /// # Errors
    /// [`Error::LinkToDirectory`] or [`Error::TooManyLinks`].
    pub fn link(&mut self, existing: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        let (file, (slot, _parent)) = (self.hold(existing)?, self.slot(path)?);
        if self.volume.attributes(file.id)?.kind == Kind::Directory {
            return Err(Error::LinkToDirectory);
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
        self.volume.remove_entry(&slot, None).map(drop)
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

    /// The slot of a path other than the root, and a hold on its directory.
    fn slot(&self, path: impl AsRef<Path>) -> Result<(Slot, Held<'_>)> {
        let found = self.volume.hold_parent(self.root, path.as_ref())?;
        let (parent, name) = found.ok_or(Error::Invalid("the root of a stage cannot be moved, linked or removed"))?;
        Ok((Slot::new(parent.id, name), parent))
    }

    /// Removes an entry if it exists.
    fn clear(&self, slot: &Slot) -> Result<()> {
        match self.volume.hold(slot.parent, &slot.name)? {
            Some(_) => self.volume.remove_entry(slot, None).map(drop),
            None => Ok(()),
        }
    }
}
