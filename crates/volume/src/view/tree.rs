//! One tree of a view, and the entries in it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{CloneInfo, Contents, Diff, Entry, View, Walk};
use crate::schema::{Body, Inode, Mark, Place, marks_below, names_in};
use crate::{Error, Kind, Result};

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
    pub(super) place: Place,
    pub(super) root: Entry,
}

impl Tree {
    /// For a root that lies in no snapshot.
    pub(crate) fn new(view: View, place: Place, root: Inode, body: Option<Body>) -> Tree {
        Tree { view, root: Entry::new(PathBuf::new(), place.clone(), root, body, false), place }
    }

    pub(crate) fn view(&self) -> &View {
        &self.view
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
        let mark =
            Mark::load(self.view.store(), &self.place)?.ok_or(Error::Corrupt("a clone is missing from the index"))?;
        Ok(Some(CloneInfo::new(&self.place, mark)))
    }

    /// The clones and snapshots in it, depth first, each with its path from the root.
    #[doc(hidden)]
    pub fn clones(&self) -> impl Iterator<Item = Result<(PathBuf, CloneInfo)>> {
        marks_below(self.view.store(), &self.place).map(|marked| {
            let (place, mark) = marked?;
            Ok((place.relative_to(&self.place).unwrap_or_default().relative_path(), CloneInfo::new(&place, mark)))
        })
    }

    /// What follows `start` in each name in the root that begins with it.
    #[doc(hidden)]
    pub fn endings_of(&self, start: &[u8]) -> impl Iterator<Item = Result<Vec<u8>>> {
        let prefix = self.place.child_key(start);
        self.view.store().prefix(&prefix).map(move |pair| Ok(pair?.0.split_off(prefix.len())))
    }

    /// The entry at a path from the root.
    pub fn entry(&self, path: impl AsRef<Path>) -> Result<Entry> {
        let names = names_in(path.as_ref())?;
        names.into_iter().try_fold(self.root(), |entry, name| {
            entry.inode.require_directory()?;
            entry.as_parent().child(&self.view, (&entry.content, &entry.path), name)?.ok_or(Error::NotFound)
        })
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

    /// The names of each file that has more than one in this tree, in the order of a walk. It reads only the
    /// directories that have hard links below them.
    pub fn links(&self) -> Result<Vec<Vec<PathBuf>>> {
        let (mut groups, mut numbers) = (Vec::<Vec<PathBuf>>::new(), HashMap::new());
        for entry in self.linked() {
            let entry = entry?;
            let number = *numbers.entry(entry.body).or_insert(groups.len());
            groups.resize_with(groups.len().max(number + 1), Vec::new);
            groups[number].push(entry.path);
        }
        groups.retain(|names| names.len() > 1);
        Ok(groups)
    }

    /// The entries of files that have several names, in this tree or not, in the order of a walk.
    #[doc(hidden)]
    pub fn linked(&self) -> impl Iterator<Item = Result<Entry>> + use<> {
        let mut walk = self.walk();
        let entries = std::iter::from_fn(move || {
            let entry = walk.next()?;
            if entry.as_ref().is_ok_and(|entry| !entry.may_hold_links()) {
                walk.skip_children();
            }
            Some(entry)
        });
        entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.body.is_some() && entry.attributes.links > 1))
    }

    /// The names that a hard-linked file of this view has in this tree, in the order of a walk. Other files have none.
    #[doc(hidden)]
    pub fn names_of(&self, entry: &Entry) -> Result<Vec<PathBuf>> {
        let mut names = entry.body.map_or(Ok(Vec::new()), |body| self.view.names_below(body, &self.place))?;
        names.sort_unstable();
        Ok(names.iter().map(Place::relative_path).collect())
    }

    /// Counts the entries and adds up their sizes. It reads no data.
    pub fn usage(&self) -> Result<Usage> {
        let (mut usage, mut links) = (Usage::default(), HashSet::new());
        for entry in self.walk() {
            let entry = entry?;
            if entry.attributes.kind == Kind::Directory {
                usage.directories += 1;
            } else if entry.attributes.links == 1 || links.insert(entry.body) {
                usage.files += 1;
                usage.apparent_bytes = usage.apparent_bytes.saturating_add(entry.attributes.size_bytes);
            }
        }
        Ok(usage)
    }

    /// What changes this tree into `newer`, which must come from the same [`View`].
    ///
    /// Between related trees the cost follows the changes, not the size. A file's link count is not compared.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it comes from another.
    pub fn diff(&self, newer: &Tree) -> Result<Diff> {
        if !Arc::ptr_eq(&self.view.moment, &newer.view.moment) {
            return Err(Error::Invalid("trees can be compared only within one view"));
        }
        Ok(Diff::new(self, newer))
    }
}
