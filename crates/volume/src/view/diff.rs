//! Comparing two trees.
//!
//! The store's diff skips what two key ranges share. Three sources say which children of a directory need a look: the
//! diff of records, the diff of data, and the index, since a hard-linked file changes without its names changing.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use super::{Entry, Tree, View, Walk};
use crate::file::{join_touching, overlap};
use crate::schema::{DataKey, Family, Place, checked_block, first_name};
use crate::{Attributes, BLOCK_BYTES, Kind, Result};

/// An entry that differs between two trees.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The path from the roots.
    pub path: PathBuf,
    /// The entry in the older tree; `None` if it was added.
    pub before: Option<Entry>,
    /// The entry in the newer tree; `None` if it was removed.
    pub after: Option<Entry>,
    /// For two regular files, the bytes of the newer that differ or are a hole in only one. The older counts as a
    /// hole past its end. Within one block, a range runs from the first difference to the last.
    pub data: Vec<Range<u64>>,
}

impl Change {
    /// Whether a user would call it a change. Access, change and birth times, link counts, lineage and the
    /// modification times of directories do not count.
    #[doc(hidden)]
    pub fn is_visible(&self) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else { return true };
        let visible = |entry: &Entry| {
            let Attributes { kind, mode, uid, gid, size_bytes, device, modified, .. } = entry.attributes;
            (kind, mode, uid, gid, size_bytes, device, (kind != Kind::Directory).then_some(modified))
        };
        !self.data.is_empty()
            || visible(before) != visible(after)
            || (&before.target, &before.xattrs) != (&after.target, &after.xattrs)
    }
}

/// The changes between two trees, in the order of a walk. It ends at the first error.
pub struct Diff {
    view: View,
    roots: Option<(Entry, Entry)>,
    records: Cursor,
    data: Cursor,
    linked_names: BTreeSet<Vec<u8>>,
    open: Vec<Level>,
    /// The entries of the change last returned, unless their children are to be skipped.
    last: Option<(Option<Entry>, Option<Entry>)>,
}

enum Level {
    Both(Box<Pair>),
    /// A directory that only one tree has.
    One {
        walk: Box<Walk>,
        is_added: bool,
    },
}

/// A directory that both trees have.
struct Pair {
    before: Entry,
    after: Entry,
    /// Its place relative to the roots.
    place: Place,
    children: Cursor,
    /// The name of the child last looked at.
    done: Vec<u8>,
}

impl Diff {
    pub(super) fn new(before: &Tree, after: &Tree) -> Result<Diff> {
        let (old, new) = (&before.root.content, &after.root.content);
        let cursor = |family| Cursor::new(&before.view, &old.prefix(family), &new.prefix(family));
        let linked_names = before.linked_names()?.into_iter().chain(after.linked_names()?);
        Ok(Diff {
            view: before.view.clone(),
            roots: Some((before.root(), after.root())),
            records: cursor(Family::Metadata),
            data: cursor(Family::Data),
            linked_names: linked_names.map(|(place, _)| place.bytes().to_vec()).collect(),
            open: Vec::new(),
            last: None,
        })
    }

    /// Does not descend into the directory of the change that was returned last.
    pub fn skip_children(&mut self) {
        if let (None, Some(Level::One { walk, .. })) = (self.last.take(), self.open.last_mut()) {
            walk.skip_children();
        }
    }

    fn advance(&mut self) -> Result<Option<Change>> {
        loop {
            self.descend();
            let (before, after) = match (self.roots.take(), self.open.last_mut()) {
                (Some((before, after)), _) => (Some(before), Some(after)),
                (None, None) => return Ok(None),
                (None, Some(Level::One { walk, is_added })) => match walk.next().transpose()? {
                    Some(entry) if *is_added => return compare(&self.view, None, Some(entry)),
                    Some(entry) => return compare(&self.view, Some(entry), None),
                    None => {
                        self.open.pop();
                        continue;
                    }
                },
                (None, Some(Level::Both(pair))) => {
                    let Some(name) = pair.next_name([&mut self.records, &mut self.data], &self.linked_names)? else {
                        self.open.pop();
                        continue;
                    };
                    pair.done = name;
                    (pair.before.child(&self.view, &pair.done)?, pair.after.child(&self.view, &pair.done)?)
                }
            };
            self.last = Some((before.clone(), after.clone()));
            if let Some(change) = compare(&self.view, before, after)? {
                return Ok(Some(change));
            }
        }
    }

    fn descend(&mut self) {
        let Some((before, after)) = self.last.take() else { return };
        let one = |entry, is_added| Level::One { walk: Box::new(Walk::below(self.view.clone(), entry)), is_added };
        let level = match (before.filter(Entry::is_directory), after.filter(Entry::is_directory)) {
            (None, None) => return,
            (Some(removed), None) => one(removed, false),
            (None, Some(added)) => one(added, true),
            (Some(before), Some(after)) => {
                let place = match self.open.last() {
                    Some(Level::Both(parent)) => parent.place.child(&parent.done),
                    _ => Place::default(),
                };
                let children = Cursor::new(&self.view, &before.content.child_key(b""), &after.content.child_key(b""));
                Level::Both(Box::new(Pair { before, after, place, children, done: Vec::new() }))
            }
        };
        self.open.push(level);
    }
}

impl Iterator for Diff {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Result<Change>> {
        self.advance().inspect_err(|_| (self.open, self.last) = (Vec::new(), None)).transpose()
    }
}

impl Pair {
    /// The next child that may differ, itself or below.
    fn next_name(&mut self, cursors: [&mut Cursor; 2], linked_names: &BTreeSet<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let place = self.place.bytes();
        // This is past all that lies below the last child; with no child yet, past the directory's own records.
        let resume = [place, &self.done, &[1]].concat();
        let [records, data] = cursors;
        let linked = linked_names.range(resume.clone()..).next().map(Vec::as_slice);
        let below = [records.first_from(&resume)?, data.first_from(&resume)?, linked];
        let below = below.into_iter().flatten().filter_map(|suffix| suffix.strip_prefix(place)).map(first_name);
        let own = self.children.first_from(&[&self.done[..], &[0]].concat())?;
        below.chain(own).min().map(|name| Place::stored_name(name).map(<[u8]>::to_vec)).transpose()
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

fn compare(view: &View, before: Option<Entry>, after: Option<Entry>) -> Result<Option<Change>> {
    let mut data = Vec::new();
    if let (Some(before), Some(after)) = (&before, &after) {
        if (before.attributes.kind, after.attributes.kind) == (Kind::File, Kind::File) {
            data = changed_bytes(view, before, after)?;
        }
        let attributes =
            |entry: &Entry| Attributes { inode: entry.lineage().into(), read_only: false, ..entry.attributes };
        let same_rest = (&before.target, &before.xattrs) == (&after.target, &after.xattrs);
        if data.is_empty() && attributes(before) == attributes(after) && same_rest {
            return Ok(None);
        }
    }
    let path = after.as_ref().or(before.as_ref()).map(|entry| entry.path.clone());
    Ok(path.map(|path| Change { path, before, after, data }))
}

fn changed_bytes(view: &View, before: &Entry, after: &Entry) -> Result<Vec<Range<u64>>> {
    let (mut changed, mut extents_differ) = (Vec::new(), false);
    for difference in view.store().diff(before.content.prefix(Family::Data), after.content.prefix(Family::Data)) {
        let difference = difference?;
        let DataKey::Block(block) = DataKey::decode(&difference.suffix)? else {
            extents_differ = true;
            continue;
        };
        let old = checked_block(difference.a.as_deref().unwrap_or_default())?;
        let new = checked_block(difference.b.as_deref().unwrap_or_default())?;
        let differs = |at: &usize| old.get(*at).unwrap_or(&0) != new.get(*at).unwrap_or(&0);
        let mut offsets = (0..old.len().max(new.len())).filter(differs).map(|at| block * BLOCK_BYTES + at as u64);
        changed.extend(offsets.next().map(|first| first..offsets.next_back().unwrap_or(first) + 1));
    }
    let shape = |entry: &Entry| (entry.inode.blocks, entry.inode.size_bytes.div_ceil(BLOCK_BYTES));
    if extents_differ || shape(before) != shape(after) {
        // An offset is inside an odd number of extents exactly when it is a hole in one file only.
        let extents = before.extents(view, 0..u64::MAX)?.into_iter().chain(after.extents(view, 0..u64::MAX)?);
        let mut edges: Vec<u64> =
            extents.flat_map(|bytes| [bytes.start, bytes.end.next_multiple_of(BLOCK_BYTES)]).collect();
        edges.sort_unstable();
        changed.extend(edges.as_chunks().0.iter().map(|&[start, end]| start..end));
    }
    changed.iter_mut().for_each(|bytes| *bytes = overlap(bytes, &(0..after.attributes.size_bytes)));
    join_touching(&mut changed);
    Ok(changed)
}
