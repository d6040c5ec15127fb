//! From the paths that a tree is to take on, to the edits that do it and keep hard links right.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{names, subtree};
use crate::{Entry, Kind, NodeId, Result, Tree};

pub(crate) enum Edit {
    Remove,
    /// Puts a clone of the entry, with all that is below it, in place of whatever is there.
    Copy(Entry),
    /// Gives what is there the entry's attributes, and its data too if that differs. Programs keep the file.
    Rewrite {
        entry: Entry,
        has_other_data: bool,
    },
}

/// How like the model the result must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likeness {
    /// In all that a user would call a change.
    Visible,
    /// In change times and in the lineage of files too, as git's index would notice.
    Exact,
    /// As a new clone would be, so in the lineage of directories as well. A file whose attributes differ is not read.
    AsNew,
}

/// All paths are relative to the two roots.
pub(crate) struct Edits<'a> {
    target: &'a Tree,
    model: &'a Tree,
    likeness: Likeness,
    /// Paths that are left as they are.
    is_excluded: Box<dyn Fn(&Path) -> bool + 'a>,
    is_only_read: &'a dyn Fn(NodeId) -> bool,
    /// None lies below one that copies or removes.
    pub(crate) edits: BTreeMap<PathBuf, Edit>,
    /// What is to go again from inside the copies.
    pub(crate) pruned: Vec<PathBuf>,
    /// Each name, and that of the file which it is to be linked to, after the edits.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    /// The model's files that wait until all directories have been decided.
    files: BTreeSet<PathBuf>,
}

impl<'a> Edits<'a> {
    pub(super) fn new(
        [target, model]: [&'a Tree; 2],
        likeness: Likeness,
        is_excluded: impl Fn(&Path) -> bool + 'a,
        is_only_read: &'a dyn Fn(NodeId) -> bool,
    ) -> Self {
        let (edits, pruned, links, files) = Default::default();
        Edits { target, model, likeness, is_excluded: Box::new(is_excluded), is_only_read, edits, pruned, links, files }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.likeness != Likeness::Visible
    }

    /// How many entries have been taken on so far.
    pub(super) fn len(&self) -> usize {
        self.edits.len() + self.files.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.edits.is_empty() && self.links.is_empty()
    }

    /// The paths whose entries are removed or replaced.
    pub(crate) fn displaced(&self) -> impl Iterator<Item = &Path> {
        let replaced =
            self.edits.iter().filter(|(_, edit)| !matches!(edit, Edit::Rewrite { .. })).map(|(path, _)| path);
        replaced.chain(self.links.iter().map(|(name, _)| name)).map(PathBuf::as_path)
    }

    /// The copy or removal at or above a path.
    fn covering<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().find(|above| matches!(self.edits.get(*above), Some(Edit::Remove | Edit::Copy(_))))
    }

    fn replace(&mut self, path: &Path, edit: Edit) {
        let below =
            self.edits.range(path.to_owned()..).map(|(below, _)| below).take_while(|below| below.starts_with(path));
        below.cloned().collect::<Vec<_>>().iter().for_each(|below| _ = self.edits.remove(below));
        self.edits.insert(path.to_owned(), edit);
    }

    /// Makes the target as the model is, at and below a path. Directories that it lacks on the way are taken whole.
    pub(super) fn take(&mut self, path: &Path) -> Result<()> {
        if self.covering(path).is_some() {
            return Ok(());
        }
        let Some(model) = subtree(self.model, path)? else {
            subtree(self.target, path)?.inspect(|_| self.replace(path, Edit::Remove));
            return Ok(());
        };
        match path.parent() {
            Some(parent) if !subtree(self.target, parent)?.is_some_and(|tree| tree.root().is_directory()) => {
                self.take(parent)
            }
            _ if model.root().is_directory() || model.root().attributes.read_only => self.copy(path, &model),
            _ => Ok(_ = self.files.insert(path.to_owned())),
        }
    }

    fn copy(&mut self, path: &Path, model: &Tree) -> Result<()> {
        self.replace(path, Edit::Copy(model.root()));
        if !model.root().attributes.read_only {
            for entry in model.linked() {
                self.files.insert(path.join(entry?.path));
            }
        }
        Ok(())
    }

    /// Gives a directory of the target the model's attributes.
    pub(super) fn take_attributes(&mut self, path: &Path, entry: Entry) {
        if self.covering(path).is_none() {
            self.edits.insert(path.to_owned(), Edit::Rewrite { entry, has_other_data: false });
        }
    }

    /// Leaves the excluded paths out of the copies, except for snapshots, which stay whole. That walks them.
    fn prune(&mut self) -> Result<()> {
        let is_prunable = |entry: &Entry| entry.is_directory() && !entry.attributes.read_only;
        for (path, _) in self.edits.iter().filter(|(_, edit)| matches!(edit, Edit::Copy(entry) if is_prunable(entry))) {
            let mut walk = self.model.subtree(path)?.walk();
            walk.next();
            while let Some(entry) = walk.next().transpose()? {
                let below = path.join(&entry.path);
                let is_excluded = (self.is_excluded)(&below);
                if is_excluded || entry.attributes.read_only {
                    walk.skip_children();
                }
                self.pruned.extend(is_excluded.then_some(below));
            }
        }
        Ok(())
    }

    /// `prunes` says whether any path may be excluded.
    pub(super) fn finish(mut self, prunes: bool) -> Result<Self> {
        let (mut seen, mut groups) = (HashSet::new(), Vec::new());
        while let Some(path) = self.files.pop_first() {
            let entry = self.model.entry(&path)?;
            if seen.contains(&path) || entry.attributes.read_only {
                continue;
            }
            let mut names = names(self.model, &path, &entry)?;
            seen.extend(names.iter().cloned());
            names.retain(|name| !(self.is_excluded)(name));
            // Each name needs its directory, and taking one may bring more files.
            names.iter().filter(|name| **name != path).try_for_each(|name| self.take(name))?;
            groups.push((entry, names));
        }
        if prunes {
            self.prune()?;
        }
        groups.into_iter().try_for_each(|(entry, names)| self.take_file(entry, &names))?;
        Ok(self)
    }

    /// Makes all the `names` lead to one file like `entry`, and changes no file that has any other name.
    fn take_file(&mut self, entry: Entry, names: &[PathBuf]) -> Result<()> {
        let mut reused = None;
        for name in names.iter().filter(|name| self.covering(name).is_none()) {
            reused = self.reuse(name, names)?.map(|reuse| (name, reuse));
            if reused.is_some() {
                break;
            }
        }
        let copied = || names.iter().find_map(|name| Some((name, self.covering(name)?)));
        let (keeper, linked) = match (reused, copied(), names.first()) {
            (Some((keeper, (linked, edit))), ..) => {
                self.edits.extend(edit.map(|edit| (keeper.clone(), edit)));
                (keeper, linked)
            }
            (None, Some((keeper, copy)), _) => {
                (keeper, Vec::from_iter(names.iter().filter(|name| name.starts_with(copy)).cloned()))
            }
            (None, None, Some(keeper)) => {
                self.replace(keeper, Edit::Copy(entry));
                (keeper, vec![keeper.clone()])
            }
            (None, None, None) => return Ok(()),
        };
        let unlinked = names.iter().filter(|name| linked.binary_search(name).is_err());
        self.links.extend(unlinked.map(|name| (name.clone(), keeper.clone())));
        Ok(())
    }

    /// If the target's file at `path` can serve, the names that it has there and the edit that it needs.
    fn reuse(&self, path: &Path, wanted: &[PathBuf]) -> Result<Option<(Vec<PathBuf>, Option<Edit>)>> {
        let (Some(target), model) = (subtree(self.target, path)?, self.model.subtree(path)?) else { return Ok(None) };
        let (old, entry) = (target.root(), model.root());
        let fixed = |entry: &Entry| {
            // Whoever has the file open must not gain, by a reset, what its new owner and mode would deny.
            let stat = entry.attributes;
            let lineage =
                self.is_exact().then(|| (entry.lineage(), stat.uid, stat.gid, stat.mode, entry.xattrs.clone()));
            (entry.attributes.kind, entry.attributes.device, entry.target.clone(), entry.attributes.read_only, lineage)
        };
        if fixed(&old) != fixed(&entry) {
            return Ok(None);
        }
        let linked = names(self.target, path, &old)?;
        if linked.iter().any(|name| wanted.binary_search(name).is_err() || self.covering(name).is_some()) {
            return Ok(None);
        }
        let (diff, has_outside_names) = (target.diff(&model)?, linked.len() < old.attributes.links as usize);
        if self.likeness == Likeness::AsNew {
            let (has_other_data, differs) = (entry.attributes.kind == Kind::File, diff.brief().next().transpose()?);
            return Ok((!has_outside_names).then(|| (linked, differs.map(|_| Edit::Rewrite { entry, has_other_data }))));
        }
        let Some(change) = { diff }.next().transpose()?.filter(|change| self.is_exact() || change.is_visible()) else {
            return Ok(Some((linked, None)));
        };
        if has_outside_names {
            // Linking it from there has moved its change time, which is no reason to copy.
            return Ok((!change.is_visible()).then_some((linked, None)));
        }
        let sizes = [&old, &entry].map(|entry| (entry.attributes.size_bytes, entry.attributes.allocated_bytes));
        let has_other_data = entry.attributes.kind == Kind::File && (!change.data.is_empty() || sizes[0] != sizes[1]);
        if has_other_data && (self.is_only_read)(old.attributes.node()) {
            return Ok(None);
        }
        Ok(Some((linked, Some(Edit::Rewrite { entry, has_other_data }))))
    }
}
