//! From a body to its names.

use std::collections::HashMap;
use std::sync::Arc;

use pandofs_store::View;
use parking_lot::Mutex;

use crate::error::unless_damaged;
use crate::schema::{BackReference, Body, Number, Place, Pointer, Record};
use crate::{Error, Result};

/// The cache starts again once it holds this much, which is some tens of thousands of directories.
const CACHE_BYTES_MAX: usize = 8 << 20;
const ENTRY_BYTES: usize = 96;

/// Where a directory is.
pub(crate) struct Site {
    pub(crate) place: Place,
    /// Whether it is in a tree that has been removed but is still in use.
    pub(crate) is_removed: bool,
}

/// How many names a body has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Count {
    /// Those that are visible or staged.
    pub(crate) live: u32,
    /// Those in removed trees.
    pub(crate) removed: u32,
    /// Whether something could not be read. That may hide any number of names.
    pub(crate) is_unsure: bool,
}

impl Count {
    /// The link count. A removed tree looks whole to those who still use it.
    pub(crate) fn shown(self) -> u32 {
        if self.live > 0 { self.live } else { self.removed }
    }
}

/// Follows parent pointers, and remembers where they led. It serves any views between which no directory with links
/// below it has moved.
#[derive(Default)]
pub(crate) struct Graph(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    sites: HashMap<Number, Option<Arc<Site>>>,
    bytes: usize,
}

impl Graph {
    /// `None` if the directory is in no tree: it has been erased, or lay outside the source of a clone.
    pub(crate) fn site(&self, view: &View, mut directory: Number) -> Result<Option<Arc<Site>>> {
        let mut below: Vec<(Number, Vec<u8>)> = Vec::new();
        let mut site = loop {
            if let Some(known) = self.0.lock().sites.get(&directory) {
                break known.clone();
            }
            let found = match Pointer::load(view, directory)? {
                None => None,
                Some(Pointer::Top(name)) => confirm(view, Place::default().child(&name), Number::ZERO, directory)?,
                Some(Pointer::Entry { directory: parent, name }) => {
                    if below.len().is_power_of_two() && below.iter().any(|(seen, _)| *seen == directory) {
                        return Err(Error::Corrupt("parent pointers lead in a circle"));
                    }
                    below.push((std::mem::replace(&mut directory, parent), name));
                    continue;
                }
            };
            break self.remember(directory, found);
        };
        for (number, name) in below.into_iter().rev() {
            let found = match &site {
                Some(parent) => confirm(view, parent.place.child(&name), directory, number)?
                    .map(|site| Site { is_removed: parent.is_removed, ..site }),
                None => None,
            };
            (site, directory) = (self.remember(number, found), number);
        }
        Ok(site)
    }

    fn remember(&self, directory: Number, site: Option<Site>) -> Option<Arc<Site>> {
        let (site, mut cache) = (site.map(Arc::new), self.0.lock());
        if cache.bytes > CACHE_BYTES_MAX {
            *cache = Cache::default();
        }
        cache.bytes += ENTRY_BYTES + site.as_ref().map_or(0, |site| site.place.prefix_bytes());
        cache.sites.insert(directory, site.clone());
        site
    }

    /// The names of a body that are in some tree, each as the site of its directory and its own place.
    pub(crate) fn names(&self, view: &View, body: Body) -> impl Iterator<Item = Result<(Arc<Site>, Place)>> {
        let name = move |pair: pandofs_store::Result<(Vec<u8>, _)>| {
            let (key, _) = pair?;
            let reference = BackReference::decode(&key)?;
            Ok(self.site(view, reference.directory)?.map(|site| (site.clone(), site.place.child(reference.name))))
        };
        view.prefix(body.back_references()).filter_map(move |pair| name(pair).transpose())
    }

    /// Whatever cannot be read counts as one name.
    pub(crate) fn count(&self, view: &View, body: Body) -> Result<Count> {
        let mut count = Count::default();
        for name in self.names(view, body) {
            let name = unless_damaged(name)?;
            count.is_unsure |= name.is_none();
            let is_removed = name.is_some_and(|(site, _)| site.is_removed);
            *if is_removed { &mut count.removed } else { &mut count.live } += 1;
        }
        Ok(count)
    }

    /// Whether a directory is certainly in no tree.
    pub(crate) fn is_dead(&self, view: &View, directory: Number) -> Result<bool> {
        Ok(matches!(unless_damaged(self.site(view, directory))?, Some(None)))
    }
}

/// The site of a directory, if it is where its pointer says.
fn confirm(view: &View, place: Place, base: Number, number: Number) -> Result<Option<Site>> {
    Ok(match Record::load(view, &place, base)? {
        Some(Record::Inode(inode)) if inode.number == number => Some(Site { place, is_removed: inode.links == 0 }),
        _ => None,
    })
}
