//! The linked names that the stream must look at although a diff may not return them.
//!
//! Which names share a file can change while each name, seen alone, stays the same. Between a snapshot and its base,
//! a name that the diff passes over leads to the counterpart of the file that it led to before. That stays right at the
//! receiver unless an earlier name of either file is touched, and then the later names come here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Tree};

use crate::join;

/// Paths from the root of the snapshot. They compare name by name, so the first is the next in a walk.
#[derive(Default)]
pub(super) struct Agenda(BTreeSet<PathBuf>);

impl Agenda {
    /// Adds `names`, which are relative to `root`.
    pub(super) fn add(&mut self, root: &Path, names: &[PathBuf]) {
        self.0.extend(names.iter().map(|name| join(root, name)));
    }

    /// Adds every linked name of two trees that lie at `root`, and whose files are not counterparts.
    pub(super) fn add_all(&mut self, root: &Path, trees: [&Tree; 2]) -> volume::Result<()> {
        for entry in trees.into_iter().flat_map(Tree::linked) {
            self.0.insert(join(root, &entry?.path));
        }
        Ok(())
    }

    /// The next name, relative to `root`, if it lies there.
    pub(super) fn next_below(&self, root: &Path) -> Option<&Path> {
        self.0.first()?.strip_prefix(root).ok()
    }

    /// Notes that the stream is at `path`.
    pub(super) fn reach(&mut self, path: &Path) {
        self.drop_while(|name| name <= path);
    }

    /// Leaves out all that is below `path`, where the stream is.
    pub(super) fn pass_over(&mut self, path: &Path) {
        self.drop_while(|name| name.starts_with(path));
    }

    fn drop_while(&mut self, is_past: impl Fn(&Path) -> bool) {
        while self.0.first().is_some_and(|name| is_past(name)) {
            self.0.pop_first();
        }
    }
}
