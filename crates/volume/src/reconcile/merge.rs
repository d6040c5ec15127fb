//! A three-way merge by path: what a branch has changed since its start, against what the target has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Edits, Likeness, enclosing_snapshot, is_two_directories, linked_below, names, subtree};
use crate::{Entry, Error, Flags, NodeId, Result, Tree};

#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    /// Whether the branch wins a conflict.
    pub(crate) force: bool,
    pub(crate) is_excluded: Option<&'a dyn Fn(&Path) -> bool>,
}

/// How far two states of a path are apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Same,
    /// Only modification times differ. That gives way to any other change.
    Touched,
    Changed,
}

struct Merge<'a> {
    start: &'a Tree,
    branch: &'a Tree,
    target: &'a Tree,
    rules: Rules<'a>,
    edits: Edits<'a>,
    conflicts: BTreeSet<PathBuf>,
}

/// Returns the edits to `target`, or else the paths in conflict.
pub(crate) fn merge<'a>(
    [start, branch, target]: [&'a Tree; 3],
    rules: Rules<'a>,
    is_only_read: &'a dyn Fn(NodeId) -> bool,
) -> Result<std::result::Result<Edits<'a>, Vec<PathBuf>>> {
    let edits =
        Edits::new([target, branch], Likeness::Visible, move |path| is_excluded(rules.is_excluded, path), is_only_read);
    let mut merge = Merge { start, branch, target, rules, edits, conflicts: BTreeSet::new() };
    let mut changes = start.diff(branch)?.with_relinked();
    while let Some(change) = changes.next().transpose()? {
        let snapshot = enclosing_snapshot(&change, [start, branch])?;
        if snapshot.is_some() || !is_two_directories(&change) || merge.is_excluded(&change.path) {
            changes.skip_children();
            merge.decide(vec![snapshot.unwrap_or(change.path)])?;
            continue;
        }
        merge.decide_attributes(&change.path)?;
        if change.is_relinked {
            merge.decide(linked_below(&change.path, [start, branch])?)?;
        }
    }
    if !merge.conflicts.is_empty() {
        return Ok(Err(Vec::from_iter(merge.conflicts)));
    }
    merge.edits.finish(rules.is_excluded.is_some()).map(Ok)
}

/// Whether a user would see a change between a start and a target, apart from new clones, such as the branch itself.
pub(crate) fn has_changed(start: &Tree, target: &Tree) -> Result<bool> {
    let mut changes = start.diff(target)?;
    while let Some(change) = changes.next().transpose()? {
        if change.before.is_none() && change.after.as_ref().is_some_and(|entry| entry.inode.clone_root) {
            changes.skip_children();
        } else if change.is_visible() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_excluded(rule: Option<&dyn Fn(&Path) -> bool>, path: &Path) -> bool {
    rule.is_some_and(|rule| path.ancestors().any(rule))
}

impl Merge<'_> {
    fn is_excluded(&self, path: &Path) -> bool {
        is_excluded(self.rules.is_excluded, path)
    }

    /// Decides each path together with all that is below it.
    fn decide(&mut self, mut paths: Vec<PathBuf>) -> Result<()> {
        while let Some(path) = paths.pop() {
            let ours = if self.is_excluded(&path) { Distance::Same } else { distance(self.start, self.branch, &path)? };
            if ours == Distance::Same {
                continue;
            }
            let (in_branch, in_target) = (subtree(self.branch, &path)?, subtree(self.target, &path)?);
            let in_target = in_target.filter(is_plain_directory);
            match (&in_branch, &in_target) {
                // Both have made this directory.
                (Some(made), Some(_)) if is_plain_directory(made) => {
                    self.decide_attributes(&path)?;
                    paths.extend(children(made, &path)?);
                }
                (None, Some(kept)) if self.holds_excluded(kept, &path)? => {
                    paths.extend(children(&self.start.subtree(&path)?, &path)?);
                }
                (Some(_), Some(kept)) if self.holds_excluded(kept, &path)? => self.claim(&path, true)?,
                _ => self.decide_whole(&path, ours, in_branch)?,
            }
        }
        Ok(())
    }

    fn decide_whole(&mut self, path: &Path, ours: Distance, in_branch: Option<Tree>) -> Result<()> {
        let is_contested = distance(self.start, self.target, path)? == Distance::Changed;
        if is_contested && (ours == Distance::Touched || distance(self.branch, self.target, path)? < Distance::Changed)
        {
            return Ok(());
        }
        // Taking a file takes all its names, and those may lie anywhere.
        let mut linked = BTreeSet::new();
        for entry in in_branch.iter().flat_map(Tree::linked) {
            let entry = entry?;
            if !linked.contains(&path.join(&entry.path)) {
                linked.extend(self.branch.names_of(&entry)?);
            }
        }
        self.claim(path, is_contested || (in_branch.is_some() && !self.has_place_for(path)?))?;
        for name in linked.iter().filter(|name| !name.starts_with(path)) {
            if !self.is_excluded(name) && self.is_name_contested(name)? {
                self.claim(name, true)?;
            }
        }
        Ok(())
    }

    /// Whether the target has changed a name that the branch would link, in a way that the branch has not.
    fn is_name_contested(&self, name: &Path) -> Result<bool> {
        let is_changed = |from| Ok::<_, Error>(distance(from, self.target, name)? == Distance::Changed);
        Ok(is_changed(self.start)? && is_changed(self.branch)?)
    }

    fn claim(&mut self, path: &Path, is_contested: bool) -> Result<()> {
        if is_contested && (!self.rules.force || self.shelters_excluded(path)?) {
            self.conflicts.insert(path.to_owned());
            return Ok(());
        }
        for path in path.ancestors().take(2) {
            if subtree(self.target, path)?.is_some_and(|tree| tree.root().attributes.flags != Flags::default()) {
                return Err(Error::Immutable);
            }
        }
        self.edits.take(path)
    }

    /// Even by force, nothing can take the place of a directory whose entries are to stay.
    fn shelters_excluded(&self, path: &Path) -> Result<bool> {
        subtree(self.target, path)?
            .filter(is_plain_directory)
            .map_or(Ok(false), |kept| self.holds_excluded(&kept, path))
    }

    /// Whether the target has the directory of a path.
    fn has_place_for(&self, path: &Path) -> Result<bool> {
        Ok(subtree(self.target, path.parent().unwrap_or(path))?.is_some_and(|tree| tree.root().is_directory()))
    }

    /// Decides the mode, owner and extended attributes of a directory of the branch.
    fn decide_attributes(&mut self, path: &Path) -> Result<()> {
        let of = |tree| Ok::<_, Error>(subtree(tree, path)?.map(|tree| tree.root()).filter(Entry::is_directory));
        let entries = [of(self.start)?, of(self.branch)?, of(self.target)?];
        let [start, ours, theirs] = entries.each_ref().map(|entry| entry.as_ref().map(Entry::essentials));
        match &entries {
            _ if ours == start || ours == theirs => {}
            [_, Some(entry), Some(_)] if theirs == start || self.rules.force => {
                self.edits.take_attributes(path, entry.clone());
            }
            _ => self.claim(path, true)?,
        }
        Ok(())
    }

    fn holds_excluded(&self, tree: &Tree, path: &Path) -> Result<bool> {
        let Some(is_excluded) = self.rules.is_excluded else { return Ok(false) };
        let found = tree.walk().find(|entry| entry.as_ref().map_or(true, |entry| is_excluded(&path.join(&entry.path))));
        Ok(found.transpose()?.is_some())
    }
}

fn is_plain_directory(tree: &Tree) -> bool {
    tree.root().is_directory() && !tree.root().attributes.read_only
}

fn children(directory: &Tree, path: &Path) -> Result<Vec<PathBuf>> {
    let (mut walk, mut paths) = (directory.walk(), Vec::new());
    walk.next().transpose()?;
    while let Some(entry) = walk.next().transpose()? {
        paths.push(path.join(entry.path));
        walk.skip_children();
    }
    Ok(paths)
}

/// Compares two trees at and below a path. A file has changed too if it has gained or lost a name in its tree.
fn distance(one: &Tree, other: &Tree, path: &Path) -> Result<Distance> {
    let (before, after) = match (subtree(one, path)?, subtree(other, path)?) {
        (None, None) => return Ok(Distance::Same),
        (Some(before), Some(after)) => (before, after),
        _ => return Ok(Distance::Changed),
    };
    let is_relinked = |path: &Path, before: &Entry, after: &Entry| {
        Ok::<_, Error>(names(one, path, before)? != names(other, path, after)?)
    };
    if is_relinked(path, &before.root(), &after.root())? {
        return Ok(Distance::Changed);
    }
    let mut distance = Distance::Same;
    for change in before.diff(&after)?.with_relinked() {
        let change = change?;
        let (Some(before), Some(after)) = (&change.before, &change.after) else { return Ok(Distance::Changed) };
        let below: PathBuf = path.iter().chain(&change.path).collect();
        if !change.is_only_of_times() || is_relinked(&below, before, after)? {
            return Ok(Distance::Changed);
        }
        if change.is_visible() {
            distance = Distance::Touched;
        }
    }
    Ok(distance)
}
