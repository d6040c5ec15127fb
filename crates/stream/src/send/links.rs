//! Hard links: which names share a file in a tree.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Tree};

/// The files that have several names inside one tree, numbered. Names outside the tree do not travel.
pub(super) struct Links {
    files: Vec<Vec<PathBuf>>,
    /// Paths compare name by name, so this is in the order of a walk.
    by_name: BTreeMap<PathBuf, usize>,
}

impl Links {
    pub(super) fn of(tree: &Tree) -> volume::Result<Links> {
        let files = tree.links()?;
        let numbered = files.iter().enumerate();
        let by_name = numbered.flat_map(|(file, names)| names.iter().map(move |name| (name.clone(), file))).collect();
        Ok(Links { files, by_name })
    }

    pub(super) fn file(&self, name: &Path) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The names of `file`, in the order of a walk.
    pub(super) fn names(&self, file: usize) -> &[PathBuf] {
        &self.files[file]
    }

    /// The names at or below `root`, relative to it.
    pub(super) fn below<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = &'a Path> {
        let names = self.by_name.range::<Path, _>((Bound::Included(root), Bound::Unbounded));
        names.map_while(move |(name, _)| name.strip_prefix(root).ok())
    }
}
