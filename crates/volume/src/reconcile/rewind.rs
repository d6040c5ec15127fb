//! Taking the changes that a reset discards out of the start for another target than the source.
//!
//! That start differs from the branch's own in two ways: by changes that only the target has received, which are to go,
//! and by changes that only the source has, which the target is still due.

use super::merge::{Distance, distance};
use super::reset::take_change;
use super::{Edits, Likeness, is_two_directories, subtree};
use crate::{Change, Entry, Result, Tree};

/// How to tell what the target has received.
#[derive(Clone, Copy)]
pub(crate) enum Received<'a> {
    /// If it had a merge after the source did. The tree is the branch's first start, and nothing is due where the
    /// branch's own start is still the same.
    AllThatDiffersFrom(&'a Tree),
    /// Otherwise it is ahead only where the source's merge excluded something. The tree is the branch.
    WhatIsIn(&'a Tree),
}

pub(crate) fn rewind<'a>(other: &'a Tree, start: &'a Tree, received: Received) -> Result<Edits<'a>> {
    let mut edits = Edits::new([other, start], Likeness::Exact, |_| false, &|_| false);
    let mut changes = other.diff(start)?.with_relinked();
    while let Some(change) = changes.next().transpose()? {
        let is_received = match received {
            Received::AllThatDiffersFrom(first) => {
                !are_alike(other, first, &change)? || are_alike(start, first, &change)?
            }
            Received::WhatIsIn(branch) => are_alike(other, branch, &change)?,
        };
        let keeps_directory = is_two_directories(&change);
        if is_received {
            take_change(&mut edits, [other, start], &mut changes, change, keeps_directory)?;
        } else if !keeps_directory {
            changes.skip_children();
        }
    }
    edits.finish(false)
}

/// Whether two trees agree at the path of a change. For a change to a directory's attributes, only those count.
fn are_alike(one: &Tree, other: &Tree, change: &Change) -> Result<bool> {
    let path = &change.path;
    if !is_two_directories(change) {
        return Ok(distance(one, other, path)? < Distance::Changed);
    }
    let [one, other] = [subtree(one, path)?, subtree(other, path)?].map(|tree| tree.map(|tree| tree.root()));
    Ok(one.as_ref().map(Entry::essentials) == other.as_ref().map(Entry::essentials))
}
