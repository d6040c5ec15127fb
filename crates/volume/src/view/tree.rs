//! One tree of a view, and the entries in it.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{CloneInfo, Contents, Diff, View, Walk};
use crate::file::{Extents, blocks_touching, bytes_of, overlap};
use crate::paths::names_in;
use crate::schema::{Inode, Mark, Place, Record, Resolved, links_below};
use crate::{Attributes, Error, Kind, Result};

/// A file of any kind, under one of its names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The path from the root of the tree; empty for the root.
    pub path: PathBuf,
    /// Its attributes.
    pub attributes: Attributes,
    /// The target, if it is a symbolic link.
    pub target: Option<OsString>,
    /// Its extended attributes, sorted by name.
    pub xattrs: Vec<(OsString, Vec<u8>)>,
    /// The same for all names of a hard-linked file. The others may lie outside the tree, or have been removed.
    pub link: Option<u64>,
    pub(super) inode: Inode,
    /// Where its data, or its children, are.
    pub(super) content: Place,
}

impl Entry {
    pub(super) fn new(path: PathBuf, place: Place, found: Resolved, in_snapshot: bool) -> Entry {
        let Resolved { inode, link } = found;
        let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        Entry {
            path,
            attributes: inode.attributes(inode.number.into(), in_snapshot || inode.snapshot_root),
            target: inode.target().map(owned),
            xattrs: inode.xattrs().iter().map(|(name, value)| (owned(name), value.clone())).collect(),
            link,
            inode,
            content: link.map_or(place, Place::linked),
        }
    }

    /// Equal for an entry and those that it was renamed or cloned from. It says nothing about their contents.
    #[doc(hidden)]
    pub fn lineage(&self) -> u32 {
        self.inode.number.lower
    }

    pub(super) fn is_directory(&self) -> bool {
        self.inode.is_directory()
    }

    /// The entry that one of this directory's records describes.
    pub(super) fn child_from(&self, view: &View, name: &[u8], record: &[u8]) -> Result<Entry> {
        let found = Record::decode(record, self.inode.number)?.resolve(view.store())?;
        let path = self.path.join(OsStr::from_bytes(name));
        Ok(Entry::new(path, self.content.child(name), found, self.attributes.read_only))
    }

    pub(super) fn child(&self, view: &View, name: &[u8]) -> Result<Option<Entry>> {
        self.inode.require_directory()?;
        view.store().get(self.content.child_key(name))?.map(|record| self.child_from(view, name, &record)).transpose()
    }

    /// The parts of `bytes` that are within the file and not holes.
    pub(super) fn extents(&self, view: &View, bytes: Range<u64>) -> Result<Vec<Range<u64>>> {
        let bytes = overlap(&bytes, &(0..self.inode.size_bytes));
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let blocks = blocks_touching(&bytes);
        let extents =
            Extents::new(|| view.store().clone(), &self.content, &self.inode, blocks.start).up_to(blocks.end)?;
        Ok(extents.iter().map(|extent| overlap(&bytes_of(extent), &bytes)).filter(|part| !part.is_empty()).collect())
    }
}

/// What a tree holds, counting each hard-linked file once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Files of all kinds but directories.
    pub files: u64,
    /// Directories, the root included.
    pub directories: u64,
    /// The sum of the sizes of the files.
    pub apparent_bytes: u64,
}

/// A directory with all that is below it, or a single file, as a [`View`] sees it.
#[derive(Clone, Debug)]
pub struct Tree {
    pub(super) view: View,
    /// The place of the root's name.
    place: Place,
    pub(super) root: Entry,
}

impl Tree {
    pub(crate) fn new(view: View, place: Place, root: Resolved, in_snapshot: bool) -> Tree {
        Tree { view, root: Entry::new(PathBuf::new(), place.clone(), root, in_snapshot), place }
    }

    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// The root's entry.
    pub fn root(&self) -> Entry {
        self.root.clone()
    }

    /// What is known of the root, if it is that of a clone or snapshot.
    pub fn clone_info(&self) -> Result<Option<CloneInfo>> {
        if !self.root.inode.clone_root {
            return Ok(None);
        }
        match Mark::load(self.view.store(), &self.place)? {
            Some(Mark::Clone(mark)) => Ok(Some(CloneInfo::new(&self.place, mark))),
            _ => Err(Error::Corrupt("a clone is missing from the index")),
        }
    }

    /// The entry at a path from the root.
    pub fn entry(&self, path: impl AsRef<Path>) -> Result<Entry> {
        let names = names_in(path.as_ref())?;
        names.into_iter().try_fold(self.root(), |entry, name| entry.child(&self.view, name)?.ok_or(Error::NotFound))
    }

    /// The tree whose root is at a path from this one's.
    pub fn subtree(&self, path: impl AsRef<Path>) -> Result<Tree> {
        let mut root = self.entry(path)?;
        let place = root.path.iter().fold(self.place.clone(), |place, name| place.child(name.as_bytes()));
        root.path.clear();
        Ok(Tree { view: self.view.clone(), place, root })
    }

    /// Every entry: the root, and then depth first in the order of names, which is the order of the data too.
    pub fn walk(&self) -> Walk {
        Walk::new(self.view.clone(), self.root())
    }

    /// The byte ranges of a file that are not holes. The entry must come from this tree's view.
    pub fn extents(&self, entry: &Entry) -> Result<Vec<Range<u64>>> {
        entry.extents(&self.view, 0..u64::MAX)
    }

    /// The data of a regular file within a range of bytes. The entry must come from this tree's view.
    ///
    /// # Errors
    /// [`Error::IsDirectory`] or [`Error::Invalid`] for any other kind of file.
    pub fn contents(&self, entry: &Entry, bytes: Range<u64>) -> Result<Contents> {
        Contents::new(&self.view, entry, bytes)
    }

    /// The names of each file that has more than one in this tree, in the order of a walk. It reads only the index.
    pub fn links(&self) -> Result<Vec<Vec<PathBuf>>> {
        let mut names: BTreeMap<u64, Vec<Place>> = BTreeMap::new();
        for (place, link) in self.linked_names()? {
            names.entry(link).or_default().push(place);
        }
        let mut groups: Vec<Vec<Place>> = names.into_values().filter(|names| names.len() > 1).collect();
        groups.sort();
        Ok(groups.iter().map(|names| names.iter().map(Place::relative_path).collect()).collect())
    }

    /// The names of hard-linked files, as places relative to the root, with their link ids.
    pub(super) fn linked_names(&self) -> Result<Vec<(Place, u64)>> {
        let relative = |(name, link): (Place, u64)| (name.relative_to(&self.place).unwrap_or_default(), link);
        links_below(self.view.store(), &self.place).map(|linked| linked.map(relative)).collect()
    }

    /// Counts the entries and adds up their sizes. It reads no data.
    pub fn usage(&self) -> Result<Usage> {
        let (mut usage, mut links) = (Usage::default(), HashSet::new());
        for entry in self.walk() {
            let entry = entry?;
            if entry.attributes.kind == Kind::Directory {
                usage.directories += 1;
            } else if entry.link.is_none_or(|link| links.insert(link)) {
                usage.files += 1;
                usage.apparent_bytes = usage.apparent_bytes.saturating_add(entry.attributes.size_bytes);
            }
        }
        Ok(usage)
    }

    /// What changes this tree into `newer`, which must come from the same [`View`].
    ///
    /// Between related trees the cost follows the changes and the hard links, not the size.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it comes from another.
    pub fn diff(&self, newer: &Tree) -> Result<Diff> {
        if !std::sync::Arc::ptr_eq(&self.view.store, &newer.view.store) {
            return Err(Error::Invalid("trees can be compared only within one view"));
        }
        Diff::new(self, newer)
    }
}
