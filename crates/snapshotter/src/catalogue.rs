//! The roots by name. It only mirrors the records in the volume, so that no call has to search them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use crate::messages::{Info, Kind};
use crate::{Error, Labels, Result, record};

#[derive(Clone)]
pub(crate) struct Root {
    /// The name of its tree in the directory.
    pub(crate) tree: String,
    pub(crate) info: Info,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    roots: BTreeMap<String, Root>,
    /// The name of each root's parent, with its own.
    children: BTreeSet<(String, String)>,
    last_tree_number: u128,
}

impl Catalogue {
    pub(crate) fn new(trees: Vec<(String, Labels)>) -> Catalogue {
        let mut catalogue = Catalogue::default();
        for (tree, record) in trees {
            catalogue.last_tree_number = catalogue.last_tree_number.max(tree.parse::<u64>().unwrap_or(0).into());
            if let Some(info) = record::decode(&record) {
                catalogue.insert(Root { tree, info });
            }
        }
        catalogue
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Root> {
        self.roots.get(name).ok_or_else(|| Error::NotFound(name.into()))
    }

    /// The root that another is to be, or was, made from. The empty name stands for none.
    pub(crate) fn parent(&self, name: &str) -> Result<Option<&Root>> {
        let parent = (!name.is_empty()).then(|| self.get(name)).transpose()?;
        if parent.is_some_and(|parent| parent.info.kind() != Kind::Committed) {
            return Err(Error::Invalid(format!("the snapshot {name:?} cannot be a parent, since it is not committed")));
        }
        Ok(parent)
    }

    pub(crate) fn first_child(&self, parent: &str) -> Option<&str> {
        let (found, child) = self.children.range((parent.to_owned(), String::new())..).next()?;
        (found == parent).then_some(child)
    }

    pub(crate) fn infos(&self) -> impl Iterator<Item = &Info> {
        self.roots.values().map(|root| &root.info)
    }

    /// Gives a new root the name for its tree, if its own name is free.
    ///
    /// That is the time in microseconds. So a path is not used again, even after a restart, while the kernel may still
    /// be forgetting the tree that had it.
    pub(crate) fn admit(&mut self, info: Info) -> Result<Root> {
        if info.name.is_empty() {
            return Err(Error::Invalid("a snapshot needs a name".into()));
        } else if self.roots.contains_key(&info.name) {
            return Err(Error::Exists(info.name));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        self.last_tree_number = now.max(self.last_tree_number + 1);
        Ok(Root { tree: self.last_tree_number.to_string(), info })
    }

    pub(crate) fn insert(&mut self, root: Root) {
        self.children.insert((root.info.parent.clone(), root.info.name.clone()));
        self.roots.insert(root.info.name.clone(), root);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        if let Some(Root { info, .. }) = self.roots.remove(name) {
            self.children.remove(&(info.parent, info.name));
        }
    }
}
