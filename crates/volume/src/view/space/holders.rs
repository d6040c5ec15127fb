//! The clones and snapshots of a view, and the keys that each has.

use std::collections::{BTreeSet, HashSet};

use crate::error::unless_damaged;
use crate::links::scopes_below;
use crate::schema::{Branch, Family, Inode, Litter, Mark, Number, Place, Scope, marks_below};
use crate::{Result, View};

/// The number that stands for all of a volume that is in no clone. The clones follow it, depth first.
pub(super) const REST: usize = 0;

pub(super) struct Holder {
    pub(super) place: Place,
    pub(super) mark: Mark,
    /// The number of the clone that it lies in.
    pub(super) parent: usize,
    /// That of its root. All its scopes lie at the same distances from this as in any clone of it.
    pub(super) root_scope: Scope,
    /// Where its hard-linked files are, but for those of the clones inside it.
    pub(super) scopes: Vec<Scope>,
    /// For a branch, the prefixes of each of its starts, which go when it does.
    pub(super) starts: Vec<Vec<Vec<u8>>>,
}

pub(super) struct Holders {
    clones: Vec<Holder>,
    other_scopes: Vec<Scope>,
}

impl Holders {
    pub(super) fn load(view: &View) -> Result<Holders> {
        let (root, store) = (view.tree("/")?, view.store());
        let (mut clones, mut open) = (Vec::<Holder>::new(), Vec::<usize>::new());
        for marked in marks_below(store, &Place::tree()) {
            view.cancel.check()?;
            let (place, mark) = marked?;
            while open.pop_if(|outer| !clones[*outer - 1].place.contains(&place)).is_some() {}
            let (parent, mut scopes, mut starts) = (open.last().copied().unwrap_or(REST), Vec::new(), Vec::new());
            let entry = unless_damaged(root.entry(place.visible_path().unwrap_or_default()))?;
            let root_scope = entry.as_ref().map_or(Number::ZERO, |entry| entry.inode.number).scope;
            if let Some(entry) = entry {
                scopes.extend(entry.inode.scopes());
                for (start, inode) in starts_of(store, &entry.inode)? {
                    starts.push(prefixes_of(&start, scopes_below(store, &start, &inode)?));
                }
            }
            clones.push(Holder { place, mark, parent, root_scope, scopes, starts });
            open.push(clones.len());
        }
        Ok(Holders { clones, other_scopes: root.root.inode.scopes().collect() })
    }

    /// The parent of each number.
    pub(super) fn parents(&self) -> Vec<usize> {
        [REST].into_iter().chain(self.clones.iter().map(|holder| holder.parent)).collect()
    }

    /// Each prefix with the number of a holder that has it. Several may use one scope.
    pub(super) fn prefixes(&self) -> impl Iterator<Item = (Vec<u8>, usize)> {
        let own =
            |holder: &Holder| [prefixes_of(&holder.place, holder.scopes.clone()), holder.starts.concat()].concat();
        let all =
            [prefixes_of(&Place::tree(), self.other_scopes.clone())].into_iter().chain(self.clones.iter().map(own));
        all.enumerate().flat_map(|(number, prefixes)| prefixes.into_iter().map(move |prefix| (prefix, number)))
    }

    /// The scopes of a holder and of those inside it.
    pub(super) fn scopes_in(&self, holder: &Holder) -> BTreeSet<Scope> {
        self.below(&holder.place).flat_map(|(_, inner)| inner.scopes.iter().copied()).collect()
    }

    /// Those at and below a place, with their numbers.
    pub(super) fn below<'a>(&'a self, place: &Place) -> impl Iterator<Item = (usize, &'a Holder)> + use<'a> {
        let first = self.clones.partition_point(|holder| holder.place < *place);
        let count = self.clones[first..].partition_point(|holder| place.contains(&holder.place));
        (first + 1..).zip(&self.clones[first..first + count])
    }
}

/// What the records and the data below a place, and in some scopes, start with.
pub(super) fn prefixes_of(place: &Place, scopes: impl IntoIterator<Item = Scope>) -> Vec<Vec<u8>> {
    let places = [place.clone()].into_iter().chain(scopes.into_iter().map(Place::scope));
    places.flat_map(|place| [Family::Data, Family::Metadata].map(|family| place.prefix(family))).collect()
}

/// The prefixes of the hidden places, and of every start and scope that no visible tree uses.
pub(super) fn prefixes_out_of_sight(view: &View) -> Result<Vec<Vec<u8>>> {
    let store = view.store();
    // A tree that has gone is hidden at first, and then leaves litter until all that it used has been swept.
    if store.prefix(Place::HIDDEN_RECORDS).chain(store.prefix(Litter::KEYS)).next().is_none() {
        return Ok(Vec::new());
    }
    let mut places = Vec::from_iter(Scope::all(store)?.into_iter().map(Place::scope).chain([Place::all_hidden()]));
    for pair in store.prefix(Place::START_RECORDS) {
        places.extend(unless_damaged(pair)?.map(|(key, _)| Place::of_record_key(&key)).transpose()?);
    }
    let in_sight = HashSet::<_>::from_iter(Holders::load(view)?.prefixes().map(|(prefix, _)| prefix));
    Ok(places.iter().flat_map(|place| prefixes_of(place, [])).filter(|prefix| !in_sight.contains(prefix)).collect())
}

/// The starts of the branch that has this root, if it is one, finished or not. That for its source is first.
pub(super) fn starts_of(view: &pandofs_store::View, root: &Inode) -> Result<Vec<(Place, Inode)>> {
    let branch = root.is_tracked().then(|| Branch::load(view, root.number)).transpose()?.flatten();
    let places = branch.iter().flat_map(Branch::starts).map(Place::start);
    places.map(|place| Inode::load(view, &place, Number::ZERO).map(|inode| (place, inode))).collect()
}
