//! The differences between an entry that the receiver has and the one that it should have.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Change, Diff, Entry, Kind, Tree};

use crate::links::Links;
use crate::sources::Source;

/// One path in both trees, relative to their roots.
pub(crate) struct Pair {
    pub(crate) path: PathBuf,
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
    pub(crate) data: Vec<Range<u64>>,
}

/// A diff, together with every hard-linked name of either tree: which names share a file can change while each name,
/// seen alone, stays the same.
pub(crate) struct Comparison {
    pub(crate) source: Source,
    pub(crate) after: Tree,
    /// Where `after` lies in the snapshot.
    pub(crate) root: PathBuf,
    diff: Diff,
    /// A change that has been read and waits for linked names that come before it.
    waiting: Option<Change>,
    linked_names: BTreeSet<PathBuf>,
    links_before: Links,
    /// The linked files of the source that some file of the snapshot has taken over.
    taken: HashSet<usize>,
}

impl Comparison {
    pub(crate) fn new(source: Source, after: Tree, root: PathBuf, links_after: &Links) -> volume::Result<Comparison> {
        let diff = source.tree.diff(&after)?;
        let links_before = Links::of(&source.tree)?;
        let linked_names =
            links_before.below(Path::new("")).chain(links_after.below(&root)).map(Path::to_owned).collect();
        Ok(Comparison { source, after, root, diff, waiting: None, linked_names, links_before, taken: HashSet::new() })
    }

    pub(crate) fn next(&mut self) -> volume::Result<Option<Pair>> {
        if self.waiting.is_none() {
            self.waiting = self.diff.next().transpose()?;
        }
        let name = self.linked_names.first();
        if let Some(Change { path, before, after, data, .. }) =
            self.waiting.take_if(|change| name.is_none_or(|name| change.path <= *name))
        {
            self.linked_names.remove(&path);
            return Ok(Some(Pair { path, before, after, data }));
        }
        let Some(path) = self.linked_names.pop_first() else { return Ok(None) };
        let (before, after) = (self.source.tree.entry(&path)?, self.after.entry(&path)?);
        Ok(Some(Pair { path, before: Some(before), after: Some(after), data: Vec::new() }))
    }

    /// Passes over all that is below `pair`, which `next` has just returned.
    pub(crate) fn skip_children_of(&mut self, pair: &Pair) {
        // A linked name has no children, and the diff may already stand at a later change.
        if !pair.before.iter().chain(&pair.after).any(|entry| entry.attributes.kind == Kind::Directory) {
            return;
        }
        self.diff.skip_children();
        while self.linked_names.first().is_some_and(|name| name.starts_with(&pair.path)) {
            self.linked_names.pop_first();
        }
    }

    /// The number of the file at `path` in the source, if it has other names there.
    pub(crate) fn linked_file(&self, path: &Path) -> Option<usize> {
        self.links_before.file(path)
    }

    /// Whether the receiver's file at `path` may be changed in place. Only the first to ask for a linked file may.
    pub(crate) fn take(&mut self, path: &Path) -> bool {
        self.linked_file(path).is_none_or(|file| self.taken.insert(file))
    }
}
