//! Calls that take paths, built from those that take nodes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::held::Held;
use crate::files::{self, Start};
use crate::schema::names_in;
use crate::{
    Attributes, Caller, Error, New, NodeId, NodePath, Privileges, Rename, Result, SetAttributes, Take, Volume,
};

const PIECE_BYTES: usize = 1 << 20;

impl Volume {
    /// Looks up a path and counts one use of its node, which [`forget`](Volume::forget) gives back.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<Attributes> {
        self.resolve_at(&NodePath::from_root(path))
    }

    /// [`resolve`](Volume::resolve) for a path that starts at a node.
    #[doc(hidden)]
    pub fn resolve_at(&self, path: &NodePath) -> Result<Attributes> {
        self.hand_out(Held::path(self, path.node, &path.below)?)
    }

    /// [`metadata`](Volume::metadata) for a path that starts at a node.
    #[doc(hidden)]
    pub fn metadata_at(&self, path: &NodePath) -> Result<Attributes> {
        self.attributes(Held::path(self, path.node, &path.below)?.id)
    }

    /// The attributes of a path.
    pub fn metadata(&self, path: impl AsRef<Path>) -> Result<Attributes> {
        self.attributes(Held::path(self, NodeId::ROOT, path.as_ref())?.id)
    }

    /// All the bytes of a regular file.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`] if there is no memory for them.
    pub fn read_file(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let file = Held::path(self, NodeId::ROOT, path.as_ref())?;
        let size_bytes = usize::try_from(self.attributes(file.id)?.size_bytes).map_err(|_| Error::FileTooLarge)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size_bytes).map_err(|_| Error::FileTooLarge)?;
        bytes.resize(size_bytes, 0);
        let read_bytes = self.read(file.id, 0, &mut bytes)?;
        bytes.truncate(read_bytes);
        Ok(bytes)
    }

    /// Makes or empties a regular file, and writes `bytes` to it. Like [`std::fs::write`], this is several changes.
    pub fn write_file(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        let (_parent, slot) = Held::parent(self, NodeId::ROOT, path.as_ref())?.ok_or(Error::IsDirectory)?;
        let (file, made) = self.hold_or_make(slot.parent, &slot.name, New::File, 0o666)?;
        if !made {
            self.set_attributes(file.id, &SetAttributes { size_bytes: Some(0), ..SetAttributes::default() })?;
        }
        let mut pieces = (0..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES));
        pieces.try_for_each(|(offset, piece)| self.write(file.id, offset, piece, Privileges::Keep))
    }

    /// Makes a directory and any of its parents that are missing, each as a change of its own.
    pub fn create_directories(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut directory = Held::names(self, NodeId::ROOT, &[])?;
        for name in names_in(path.as_ref())? {
            directory = self.hold_or_make(directory.id, name, New::Directory, 0o777)?.0;
        }
        self.files().nodes.lock().file(directory.id)?.inode.require_directory()
    }

    /// Holds an entry, and says whether it had to be made first.
    fn hold_or_make(&self, parent: NodeId, name: &[u8], new: New, mode: u16) -> Result<(Held<'_>, bool)> {
        loop {
            if let Some(found) = Held::child(self, parent, name)? {
                return Ok((found, false));
            }
            match self.make(parent, OsStr::from_bytes(name), new, mode, Caller::current()) {
                Err(Error::Exists) => continue,
                made => return Ok((Held::adopt(self, made?.node()), true)),
            }
        }
    }

    /// The entries of a directory, in the order of their names.
    pub fn read_directory(&self, path: impl AsRef<Path>) -> Result<Vec<(OsString, Attributes)>> {
        self.entries(Held::path(self, NodeId::ROOT, path.as_ref())?.id)
    }

    pub(crate) fn entries(&self, directory: NodeId) -> Result<Vec<(OsString, Attributes)>> {
        let mut entries = Vec::new();
        files::list(self.files(), directory, Start::Once, &mut |entry| {
            entries.push((entry.name.to_owned(), entry.attributes));
            Take::Name
        })?;
        Ok(entries)
    }

    /// Renames as `rename(2)` does.
    ///
    /// # Errors
    /// Those of [`rename`](Volume::rename), and [`Error::Invalid`] for the root.
    pub fn rename_path(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        let split = |path| Held::parent(self, NodeId::ROOT, path)?.ok_or(Error::Invalid("the root cannot be renamed"));
        let ((_parent, from), (_new_parent, to)) = (split(from.as_ref())?, split(to.as_ref())?);
        self.rename(from.parent, OsStr::from_bytes(&from.name), to.parent, OsStr::from_bytes(&to.name), Rename::Replace)
    }
}
