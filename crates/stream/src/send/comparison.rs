//! The differences between an entry that the receiver has and the one that it should have.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Entry, Tree};

use super::agenda::Agenda;
use super::changes::{Changes, Pair};
use super::links::{Links, Names};
use super::sources::Source;
use crate::join;
use crate::record::Side;

/// The changes, together with the names on the [`Agenda`].
pub(super) struct Comparison {
    pub(super) source: Source,
    pub(super) after: Tree,
    /// Where `after` lies in the snapshot.
    pub(super) root: PathBuf,
    changes: Changes,
    /// A change that has been read and waits for linked names that come before it.
    waiting: Option<Pair>,
    links_before: Links,
    /// Whether the source was cloned into place, which made new files of all that it holds.
    is_graft: bool,
}

impl Comparison {
    /// Compares a whole snapshot with its base.
    pub(super) fn with_base(base: &Tree, snapshot: &Tree, new_clones: HashSet<PathBuf>) -> volume::Result<Comparison> {
        let source = Source { side: Side::Base, path: PathBuf::new(), tree: base.clone() };
        Comparison::new(source, snapshot.clone(), PathBuf::new(), new_clones, false)
    }

    /// Compares `after` with a source that the receiver clones to `root`. `new_clones` are relative to that.
    pub(super) fn with_graft(
        source: Source,
        (after, root): (Tree, &Path),
        new_clones: HashSet<PathBuf>,
        agenda: &mut Agenda,
    ) -> volume::Result<Comparison> {
        agenda.add_all(root, [&source.tree, &after])?;
        Comparison::new(source, after, root.to_owned(), new_clones, true)
    }

    fn new(
        source: Source,
        after: Tree,
        root: PathBuf,
        new_clones: HashSet<PathBuf>,
        is_graft: bool,
    ) -> volume::Result<Comparison> {
        let (changes, links_before) = (Changes::new(&source.tree, &after, new_clones)?, Links::of(&source.tree));
        Ok(Comparison { source, after, root, changes, waiting: None, links_before, is_graft })
    }

    pub(super) fn is_graft(&self) -> bool {
        self.is_graft
    }

    /// The next path to look at. A replaced one must then be either [entered](Self::enter) or
    /// [passed over](Self::pass_over).
    pub(super) fn next(&mut self, agenda: &mut Agenda) -> volume::Result<Option<Pair>> {
        if self.waiting.is_none() {
            self.waiting = self.changes.next()?;
        }
        let name = agenda.next_below(&self.root);
        let pair = match (self.waiting.take_if(|pair| name.is_none_or(|name| pair.path <= *name)), name) {
            (Some(pair), _) => pair,
            (None, Some(path)) => {
                let (before, after) = (Some(self.source.tree.entry(path)?), Some(self.after.entry(path)?));
                Pair { path: path.to_owned(), before, after, data: Vec::new(), is_replaced: false }
            }
            (None, None) => return Ok(None),
        };
        agenda.reach(&join(&self.root, &pair.path));
        Ok(Some(pair))
    }

    /// Goes on with what is below `pair`, which `next` has just returned.
    pub(super) fn enter(&mut self, pair: &Pair, agenda: &mut Agenda) -> volume::Result<()> {
        if pair.is_replaced && pair.is_two_directories() && !self.changes.has_entered() {
            let trees = [self.source.tree.subtree(&pair.path)?, self.after.subtree(&pair.path)?];
            self.changes.enter(&pair.path, trees[0].diff(&trees[1])?);
            agenda.add_all(&join(&self.root, &pair.path), trees.each_ref())?;
        }
        Ok(())
    }

    /// Leaves out all that is below `pair`, which `next` has just returned.
    pub(super) fn pass_over(&mut self, pair: &Pair, agenda: &mut Agenda) {
        // After a mere linked name, the diff may already stand at a later change.
        if pair.is_replaced {
            self.changes.pass_over();
        }
        agenda.pass_over(&join(&self.root, &pair.path));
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

    /// The names that the earlier file of `pair` has in the source, if it has several.
    pub(super) fn names_before(&mut self, pair: &Pair) -> volume::Result<Option<Names>> {
        pair.before.as_ref().map_or(Ok(None), |before| self.links_before.names(before))
    }
}
