//! The differences between an entry that the receiver has and the one that it should have.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Entry, Tree};

use super::changes::{Changes, Pair};
use super::links::Links;
use super::sources::Source;
use crate::join;
use crate::record::Side;

/// The changes, together with every hard-linked name of either tree: which names share a file can change while each
/// name, seen alone, stays the same.
pub(super) struct Comparison {
    pub(super) source: Source,
    pub(super) after: Tree,
    /// Where `after` lies in the snapshot.
    pub(super) root: PathBuf,
    changes: Changes,
    /// A change that has been read and waits for linked names that come before it.
    waiting: Option<Pair>,
    linked_names: BTreeSet<PathBuf>,
    links_before: Links,
    /// The linked files of the source that some file of the snapshot has taken over.
    taken: HashSet<usize>,
}

impl Comparison {
    /// `links_after` are those of the whole snapshot, and `new_clones` are relative to `root`.
    pub(super) fn new(
        source: Source,
        after: Tree,
        root: PathBuf,
        links_after: &Links,
        new_clones: HashSet<PathBuf>,
    ) -> volume::Result<Comparison> {
        let changes = Changes::new(&source.tree, &after, new_clones)?;
        let links_before = Links::of(&source.tree)?;
        let linked_names =
            links_before.below(Path::new("")).chain(links_after.below(&root)).map(Path::to_owned).collect();
        Ok(Comparison {
            source,
            after,
            root,
            changes,
            waiting: None,
            linked_names,
            links_before,
            taken: HashSet::new(),
        })
    }

    /// The next path to look at. A replaced one must then be either [entered](Self::enter) or
    /// [passed over](Self::pass_over).
    pub(super) fn next(&mut self) -> volume::Result<Option<Pair>> {
        if self.waiting.is_none() {
            self.waiting = self.changes.next()?;
        }
        let name = self.linked_names.first();
        if let Some(pair) = self.waiting.take_if(|pair| name.is_none_or(|name| pair.path <= *name)) {
            self.linked_names.remove(&pair.path);
            return Ok(Some(pair));
        }
        let Some(path) = self.linked_names.pop_first() else { return Ok(None) };
        let (before, after) = (self.source.tree.entry(&path)?, self.after.entry(&path)?);
        Ok(Some(Pair { path, before: Some(before), after: Some(after), data: Vec::new(), is_replaced: false }))
    }

    /// Goes on with what is below `pair`, which `next` has just returned.
    pub(super) fn enter(&mut self, pair: &Pair) -> volume::Result<()> {
        if pair.is_replaced && pair.is_two_directories() { self.changes.enter(&pair.path) } else { Ok(()) }
    }

    /// Leaves out all that is below `pair`, which `next` has just returned.
    pub(super) fn pass_over(&mut self, pair: &Pair) {
        // After a mere linked name, the diff may already stand at a later change.
        if pair.is_replaced {
            self.changes.pass_over();
        }
        while self.linked_names.first().is_some_and(|name| name.starts_with(&pair.path)) {
            self.linked_names.pop_first();
        }
    }

    /// Where `path` of this comparison is in the base, if that is what it compares with.
    pub(super) fn path_in_base(&self, path: &Path) -> Option<PathBuf> {
        (self.source.side == Side::Base).then(|| join(&self.source.path, path))
    }

    /// Reads ahead to the next entry of the base that has vanished.
    pub(super) fn next_vanished(&mut self) -> Option<(PathBuf, Entry)> {
        let root = self.path_in_base(Path::new(""))?;
        self.changes.next_vanished().map(|(path, entry)| (join(&root, &path), entry))
    }

    /// The number of the file at `path` in the source, if it has other names there.
    pub(super) fn linked_file(&self, path: &Path) -> Option<usize> {
        self.links_before.file(path)
    }

    /// Whether the receiver's file at `path` may be changed in place. Only the first to ask for a linked file may.
    pub(super) fn take(&mut self, path: &Path) -> bool {
        self.linked_file(path).is_none_or(|file| self.taken.insert(file))
    }
}
