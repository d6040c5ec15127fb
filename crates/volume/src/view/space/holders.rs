//! The clones and snapshots of a view, and the keys that each has.

use std::collections::BTreeSet;

use crate::error::unless_damaged;
use crate::links::{Graph, scopes_below};
use crate::schema::{Branch, Family, Inode, Mark, Number, Place, Scope, directory_of, marks_below};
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

/// The prefixes of the hidden places, of the starts that no visible branch has, and of the scopes that only they use.
pub(super) fn prefixes_out_of_sight(view: &pandofs_store::View) -> Result<Vec<Vec<u8>>> {
    let mut trees = starts_of_dead_branches(view)?;
    for pair in view.prefix(Place::HIDDEN_RECORDS) {
        let hidden = Place::of_record_key(&pair?.0)?;
        let root = Inode::load(view, &hidden, Number::ZERO)?;
        trees.extend(starts_of(view, &root)?.into_iter().chain([(hidden, root)]));
    }
    let (mut prefixes, mut scopes) = (Vec::new(), BTreeSet::new());
    for (place, inode) in trees {
        prefixes.extend(prefixes_of(&place, []));
        scopes.extend(scopes_below(view, &place, &inode)?);
    }
    if !scopes.is_empty() {
        let visible = scopes_below(view, &Place::tree(), &Inode::load(view, &Place::tree(), Number::ZERO)?)?;
        prefixes.extend(scopes.difference(&visible).flat_map(|scope| prefixes_of(&Place::scope(*scope), [])));
    }
    Ok(prefixes)
}

/// The starts of the branch that has this root, if it is one, finished or not. That for its source is first.
pub(super) fn starts_of(view: &pandofs_store::View, root: &Inode) -> Result<Vec<(Place, Inode)>> {
    let branch = root.is_tracked().then(|| Branch::load(view, root.number)).transpose()?.flatten();
    branch.map_or(Ok(Vec::new()), |branch| load_starts(view, &branch))
}

/// Those that the sweep has yet to erase.
fn starts_of_dead_branches(view: &pandofs_store::View) -> Result<Vec<(Place, Inode)>> {
    let (graph, mut starts) = (Graph::default(), Vec::new());
    for pair in view.prefix(Branch::KEYS) {
        let (key, value) = pair?;
        if graph.is_dead(view, directory_of(&key)?)? {
            starts.extend(load_starts(view, &Branch::decode(&value)?)?);
        }
    }
    Ok(starts)
}

fn load_starts(view: &pandofs_store::View, branch: &Branch) -> Result<Vec<(Place, Inode)>> {
    branch
        .starts()
        .map(Place::start)
        .map(|place| Ok((place.clone(), Inode::load(view, &place, Number::ZERO)?)))
        .collect()
}
