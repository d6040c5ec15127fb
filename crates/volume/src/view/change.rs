//! How one entry differs between two trees.

use std::ops::Range;
use std::path::PathBuf;

use super::{Entry, View};
use crate::blocks::{join_touching, overlap};
use crate::schema::{DataKey, Family, checked_block};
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
    /// Whether its names, or those below it, may lead to other hard-linked files than before.
    #[doc(hidden)]
    pub is_relinked: bool,
    /// Whether `data` is more than holes that the other file has as zeros.
    has_other_bytes: bool,
}

impl Change {
    /// `None` if the two are the same, and not `is_relinked`. With `is_brief`, files that differ otherwise get no `data`.
    pub(super) fn between(
        view: &View,
        [before, after]: [Option<Entry>; 2],
        is_relinked: bool,
        is_brief: bool,
    ) -> Result<Option<Change>> {
        let (mut data, mut has_other_bytes) = (Vec::new(), false);
        if let (Some(before), Some(after)) = (&before, &after) {
            // A clone has no names outside itself, and that must not make all its linked files differ.
            let attributes = |entry: &Entry| {
                let links = if entry.is_directory() { entry.attributes.links } else { 0 };
                Attributes { inode: entry.lineage().into(), read_only: false, links, ..entry.attributes }
            };
            let same_rest = (&before.target, &before.xattrs) == (&after.target, &after.xattrs);
            let same_record = attributes(before) == attributes(after) && same_rest;
            if (before.attributes.kind, after.attributes.kind) == (Kind::File, Kind::File) && (same_record || !is_brief)
            {
                (data, has_other_bytes) = changed_bytes(view, before, after)?;
            }
            if !is_relinked && data.is_empty() && same_record {
                return Ok(None);
            }
        }
        let path = after.as_ref().or(before.as_ref()).map(|entry| entry.path.clone());
        Ok(path.map(|path| Change { path, before, after, data, is_relinked, has_other_bytes }))
    }

    /// Whether a user would call it a change. Access, change and birth times, link counts, lineage and the
    /// modification times of directories do not count.
    #[doc(hidden)]
    pub fn is_visible(&self) -> bool {
        let modified =
            |entry: &Option<Entry>| entry.as_ref().filter(|it| !it.is_directory()).map(|it| it.attributes.modified);
        !self.is_only_of_times() || !self.data.is_empty() || modified(&self.before) != modified(&self.after)
    }

    /// Whether a user would see no other change than of times, and of which zeros are holes.
    #[doc(hidden)]
    pub fn is_only_of_times(&self) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else { return false };
        !self.has_other_bytes && before.essentials() == after.essentials()
    }
}

fn changed_bytes(view: &View, before: &Entry, after: &Entry) -> Result<(Vec<Range<u64>>, bool)> {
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
    let has_other_bytes = !changed.is_empty();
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
    Ok((changed, has_other_bytes))
}
