//! Deciding what must change in one tree so that it takes on parts of another. Nothing here writes.
//!
//! A reset takes on all that differs, and a merge what a branch has changed. Both follow diffs, so their cost follows
//! the changes.

mod edits;
mod merge;
mod reset;

pub(crate) use edits::{Edit, Edits, Likeness};
pub(crate) use merge::{Rules, has_changed, merge};
pub(crate) use reset::{renew, reset, reset_only};

use std::path::{Path, PathBuf};

use crate::{Change, Entry, Error, Result, Tree};

/// `None` if nothing is there.
fn subtree(tree: &Tree, path: &Path) -> Result<Option<Tree>> {
    match tree.subtree(path) {
        Err(Error::NotFound | Error::NotDirectory) => Ok(None),
        found => found.map(Some),
    }
}

fn is_two_directories(change: &Change) -> bool {
    [&change.before, &change.after].iter().all(|entry| entry.as_ref().is_some_and(Entry::is_directory))
}

/// The root of the outermost snapshot that holds a change in either of two trees. A snapshot changes only as a whole.
fn enclosing_snapshot(change: &Change, trees: [&Tree; 2]) -> Result<Option<PathBuf>> {
    if !change.before.iter().chain(&change.after).any(|entry| entry.attributes.read_only) {
        return Ok(None);
    }
    let mut path = PathBuf::new();
    for name in &change.path {
        path.push(name);
        for tree in trees {
            if subtree(tree, &path)?.is_some_and(|tree| tree.root().attributes.read_only) {
                return Ok(Some(path));
            }
        }
    }
    Ok(None)
}

/// The paths of the hard-linked files below a directory that both trees have.
fn linked_below(path: &Path, trees: [&Tree; 2]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for tree in trees {
        for entry in tree.subtree(path)?.linked() {
            let entry = entry?;
            paths.extend((!entry.attributes.read_only).then(|| path.join(entry.path)));
        }
    }
    Ok(paths)
}

/// All the names that a file has in a tree, in the order of a walk. `path` is one of them.
fn names(tree: &Tree, path: &Path, entry: &Entry) -> Result<Vec<PathBuf>> {
    let is_linked = entry.link.is_some() && entry.attributes.links > 1;
    if is_linked { tree.names_of(entry) } else { Ok(vec![path.to_owned()]) }
}
