//! Hard links: which names share a file in a tree.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use pandofs_volume::{self as volume, Entry, Tree};

/// Finding a file's names again for each of them takes quadratic time, so lists from this length up are kept.
const REMEMBERED_NAMES_MIN: usize = 16;

/// The names of one file inside a tree, in the order of a walk. Names outside the tree do not travel.
pub(super) type Names = Rc<[PathBuf]>;

/// Looks up names as the stream reaches them, so that files which it never reaches cost nothing.
pub(super) struct Links {
    tree: Tree,
    remembered: HashMap<u64, Names>,
}

impl Links {
    pub(super) fn of(tree: &Tree) -> Links {
        Links { tree: tree.clone(), remembered: HashMap::new() }
    }

    /// `None` unless the file has several names in the tree.
    pub(super) fn names(&mut self, entry: &Entry) -> volume::Result<Option<Names>> {
        let Some(link) = entry.link.filter(|_| entry.attributes.links > 1) else { return Ok(None) };
        if let Some(names) = self.remembered.get(&link) {
            return Ok(Some(names.clone()));
        }
        let names = Names::from(self.tree.names_of(entry)?);
        if names.len() >= REMEMBERED_NAMES_MIN {
            self.remembered.insert(link, names.clone());
        }
        Ok((names.len() > 1).then_some(names))
    }
}
