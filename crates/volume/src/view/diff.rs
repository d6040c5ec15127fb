//! Comparing two trees.
//!
//! The store's diff skips what two key ranges share. Three sources say which children of a directory need a look: the
//! diff of records, the diff of data, and that of scopes, since a hard-linked file changes without its names changing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::entry::Parent;
use super::{Change, Entry, OPEN_LEVELS, Tree, View, Walk};
use crate::Result;
use crate::links::{changed_bodies, scopes_below};
use crate::schema::{Body, Family, Place, Scope, first_name};

/// The changes between two trees, in the order of a walk. It ends at the first error.
pub struct Diff {
    view: View,
    roots: Option<(Entry, Entry)>,
    /// The places of the two roots.
    tops: [Place; 2],
    records: Cursor,
    data: Cursor,
    /// The names of hard-linked files that have changed, relative to the roots.
    linked_names: BTreeSet<Vec<u8>>,
    /// The directories that both trees have on the way to the next change, and where the innermost is.
    levels: Vec<Level>,
    place: Place,
    path: PathBuf,
    /// A directory that only one tree has, and whether that is the newer.
    lone: Option<(Walk, bool)>,
    /// The entries of the change last returned, unless their children are to be skipped.
    last: Option<(Option<Entry>, Option<Entry>)>,
    shows_relinked: bool,
    is_brief: bool,
}

struct Level {
    directories: [Parent; 2],
    children: Option<Cursor>,
    /// The name of the child last looked at.
    done: Vec<u8>,
}

impl Level {
    /// What the newer tree has added to the scopes here.
    fn shift(&self) -> Scope {
        self.directories[1].number.scope.minus(self.directories[0].number.scope)
    }

    fn is_relinked(&self, before: &Entry, after: &Entry) -> bool {
        let shifted = before.body.map(|body| Body { scope: body.scope.plus(self.shift()), ..body });
        let is_renumbered = before.inode.number.scope.plus(self.shift()) != after.inode.number.scope;
        shifted != after.body || (is_renumbered && (before.may_hold_links() || after.may_hold_links()))
    }
}

impl Diff {
    pub(super) fn new(before: &Tree, after: &Tree) -> Diff {
        let tops = [&before.root, &after.root].map(|root| root.content.clone());
        let cursor = |family| Cursor::new(&before.view, &tops[0].prefix(family), &tops[1].prefix(family));
        Diff {
            view: before.view.clone(),
            roots: Some((before.root(), after.root())),
            records: cursor(Family::Metadata),
            data: cursor(Family::Data),
            tops,
            linked_names: BTreeSet::new(),
            levels: Vec::new(),
            place: Place::default(),
            path: PathBuf::new(),
            lone: None,
            last: None,
            shows_relinked: false,
            is_brief: false,
        }
    }

    /// Makes it return entries that are [relinked](Change::is_relinked) too, even if they are the same otherwise.
    #[doc(hidden)]
    pub fn with_relinked(self) -> Diff {
        Diff { shows_relinked: true, ..self }
    }

    /// Makes it compare the data of two files only if nothing else tells them apart.
    pub(crate) fn brief(self) -> Diff {
        Diff { is_brief: true, ..self }
    }

    /// Does not descend into the directory of the change that was returned last.
    pub fn skip_children(&mut self) {
        if let (None, Some((walk, _))) = (self.last.take(), &mut self.lone) {
            walk.skip_children();
        }
    }

    fn advance(&mut self) -> Result<Option<Change>> {
        loop {
            self.descend()?;
            if let Some((walk, is_added)) = &mut self.lone {
                match walk.next().transpose()? {
                    None => self.lone = None,
                    entry if *is_added => return Change::between(&self.view, [None, entry], false, false),
                    entry => return Change::between(&self.view, [entry, None], false, false),
                }
            }
            let (before, after) = match self.roots.take() {
                Some((before, after)) => (Some(before), Some(after)),
                None => match self.next_children()? {
                    Some(children) => children,
                    None => return Ok(None),
                },
            };
            let both = self.levels.last().filter(|_| self.shows_relinked).zip(before.as_ref().zip(after.as_ref()));
            let is_relinked = both.is_some_and(|(level, (before, after))| level.is_relinked(before, after));
            self.last = Some((before.clone(), after.clone()));
            if let Some(change) = Change::between(&self.view, [before, after], is_relinked, self.is_brief)? {
                return Ok(Some(change));
            }
        }
    }

    /// The entries of the next name that may differ, itself or below.
    fn next_children(&mut self) -> Result<Option<(Option<Entry>, Option<Entry>)>> {
        while let Some(level) = self.levels.last_mut() {
            self.view.cancel.check()?;
            let (place, places) = (self.place.bytes(), self.tops.each_ref().map(|top| top.join(&self.place)));
            // This is past all that lies below the last child; with no child yet, past the directory's own records.
            let resume = [place, &level.done, &[1]].concat();
            let linked = self.linked_names.range(resume.clone()..).next().map(Vec::as_slice);
            let below = [self.records.first_from(&resume)?, self.data.first_from(&resume)?, linked];
            let below = below.into_iter().flatten().filter_map(|suffix| suffix.strip_prefix(place)).map(first_name);
            let open = || Cursor::new(&self.view, &places[0].child_key(b""), &places[1].child_key(b""));
            let own = level.children.get_or_insert_with(open).first_from(&[&level.done[..], &[0]].concat())?;
            let Some(name) = below.chain(own).min() else {
                self.levels.pop();
                self.place.pop();
                self.path.pop();
                continue;
            };
            level.done = Place::stored_name(name)?.to_vec();
            let child =
                |side: usize| level.directories[side].child(&self.view, (&places[side], &self.path), &level.done);
            return Ok(Some((child(0)?, child(1)?)));
        }
        Ok(None)
    }

    fn descend(&mut self) -> Result<()> {
        let Some((before, after)) = self.last.take() else { return Ok(()) };
        let (before, after) = match (before.filter(Entry::is_directory), after.filter(Entry::is_directory)) {
            (Some(before), Some(after)) => (before, after),
            (before, after) => {
                let is_added = after.is_some();
                self.lone = before.or(after).map(|entry| (Walk::after(self.view.clone(), Some(entry)), is_added));
                return Ok(());
            }
        };
        let level = Level { directories: [before.as_parent(), after.as_parent()], children: None, done: Vec::new() };
        self.levels.last().inspect(|parent| self.place.push(&parent.done));
        if self.levels.last().is_none_or(|parent| parent.shift() != level.shift()) && before.may_hold_links() {
            self.find_linked_names(&after, level.shift())?;
        }
        self.levels.iter_mut().nth_back(OPEN_LEVELS).into_iter().for_each(|outer| outer.children = None);
        self.levels.push(level);
        self.path = after.path;
        Ok(())
    }

    /// Where two link records are the same, their bodies lie in scopes that are `shift` apart.
    fn find_linked_names(&mut self, directory: &Entry, shift: Scope) -> Result<()> {
        let store = self.view.store();
        for scope in scopes_below(store, &directory.content, &directory.inode)? {
            if shift == Scope(0) || !scope.minus(shift).exists(store)? {
                continue;
            }
            for id in changed_bodies(store, scope.minus(shift), scope)? {
                let names = self.view.names_below(Body { scope, id }, &directory.content)?;
                self.linked_names.extend(names.iter().map(|name| self.place.join(name).bytes().to_vec()));
            }
        }
        Ok(())
    }
}

impl Iterator for Diff {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Result<Change>> {
        self.advance().inspect_err(|_| (self.levels, self.lone, self.last) = (Vec::new(), None, None)).transpose()
    }
}

/// A diff of the store that only moves forward, and only when it is asked.
struct Cursor {
    diff: pandofs_store::Diff,
    /// `None` before the first call, and then the suffix that it is at, if any is left.
    at: Option<Option<Vec<u8>>>,
}

impl Cursor {
    fn new(view: &View, before: &[u8], after: &[u8]) -> Cursor {
        Cursor { diff: view.store().diff(before, after), at: None }
    }

    fn first_from(&mut self, suffix: &[u8]) -> Result<Option<&[u8]>> {
        if self.at.as_ref().is_none_or(|at| at.as_deref().is_some_and(|at| at < suffix)) {
            self.diff.seek(suffix);
            self.at = Some(self.diff.next().transpose()?.map(|difference| difference.suffix));
        }
        Ok(self.at.as_ref().and_then(Option::as_deref))
    }
}
