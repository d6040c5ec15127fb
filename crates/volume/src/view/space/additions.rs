//! What each clone or snapshot has added, and what it is compared with to tell.

use std::collections::HashMap;

use pandofs_store::{Holding, Ledger};

use super::holders::{Holder, Holders, prefixes_of};
use crate::error::unless_damaged;
use crate::links::changed_bodies;
use crate::schema::{Body, Family, Mark, Place, SnapshotSource};
use crate::{Error, Result, View};

pub(super) struct Additions<'a> {
    view: &'a View,
    holders: &'a Holders,
    ledger: &'a Ledger,
    /// By the number of each snapshot but the first of its series.
    predecessors: HashMap<usize, &'a Holder>,
    /// By number.
    elder_siblings: HashMap<usize, &'a Holder>,
    /// By place and the lower half of the inode number. Thousands of clones may have one origin.
    origins: HashMap<(&'a Place, u32), Option<Holding<'a>>>,
}

/// What makes snapshots successors of one another.
#[derive(PartialEq, Eq, Hash)]
enum Series<'a> {
    Origin(&'a Place),
    /// Received snapshots have no origin in this volume.
    Source(&'a SnapshotSource),
}

impl<'a> Additions<'a> {
    pub(super) fn new(view: &'a View, holders: &'a Holders, ledger: &'a Ledger) -> Self {
        let (predecessors, elder_siblings) = (predecessors(holders), elder_siblings(holders));
        Additions { view, holders, ledger, predecessors, elder_siblings, origins: HashMap::new() }
    }

    pub(super) fn of(&mut self, number: usize, holder: &'a Holder) -> Result<Option<u64>> {
        let Mark { identity, origin, origin_inode, epoch, .. } = &holder.mark;
        if let Some(earlier) = self.predecessors.get(&number) {
            let (tree, base) = (self.holding(holder, &self.strangers(holder, earlier)?), self.holding(earlier, &[]));
            return Ok(Some(self.ledger.added_bytes(&tree, &[&base], earlier.mark.epoch.unwrap_or(0))));
        } else if identity.is_some() {
            return Ok((!origin.is_empty()).then_some(0));
        }
        let (ledger, tree) = (self.ledger, self.holding(holder, &[]));
        let over = |bases: &[&Holding<'a>]| ledger.added_bytes(&tree, bases, epoch.unwrap_or(0));
        if let Some(start) = holder.starts.first() {
            return Ok(Some(over(&[&ledger.holding(start, &[])])));
        }
        let key = (origin, *origin_inode as u32);
        if !self.origins.contains_key(&key) {
            self.origins.insert(key, self.origin(key)?);
        }
        let origin = &self.origins[&key];
        let elder = self.elder_siblings.get(&number).map(|elder| self.holding(elder, &[]));
        Ok((origin.is_some() || epoch.is_some()).then(|| over(&Vec::from_iter(origin.iter().chain(&elder)))))
    }

    fn holding(&self, holder: &Holder, exceptions: &[Vec<u8>]) -> Holding<'a> {
        self.ledger.holding(&prefixes_of(&holder.place, self.holders.scopes_in(holder)), exceptions)
    }

    /// A scope is cloned whole, so a snapshot also gets what has been written to hard-linked files outside its source.
    /// These are the prefixes of such files.
    fn strangers(&self, snapshot: &Holder, earlier: &Holder) -> Result<Vec<Vec<u8>>> {
        let (store, graph, mut prefixes) = (self.view.store(), &self.view.moment.graph, Vec::new());
        for scope in self.holders.scopes_in(snapshot) {
            let counterpart = scope.minus(snapshot.root_scope).plus(earlier.root_scope);
            for id in unless_damaged(changed_bodies(store, counterpart, scope))?.into_iter().flatten() {
                let body = Body { scope, id };
                if graph.names(store, body).next().is_none() {
                    prefixes.push(Place::body(body).prefix(Family::Data));
                }
            }
        }
        Ok(prefixes)
    }

    /// What an origin holds, apart from its own clones inside it. `None` if it has left its place.
    fn origin(&self, (place, lower): (&Place, u32)) -> Result<Option<Holding<'a>>> {
        let inode = match place.visible_path().map(|path| self.view.tree(path)) {
            Some(Ok(tree)) if tree.root.inode.number.lower == lower => tree.root.inode,
            Some(Err(error)) if !error.is_damage() && !matches!(error, Error::NotFound | Error::NotDirectory) => {
                return Err(error);
            }
            _ => return Ok(None),
        };
        let (mut scopes, mut own_clones) = (Vec::from_iter(inode.scopes()), Vec::new());
        for (_, inner) in self.holders.below(place) {
            if inner.place != *place && inner.mark.is_clone_of(place, inode.number) {
                own_clones.extend(prefixes_of(&inner.place, []));
            } else {
                scopes.extend(&inner.scopes);
            }
        }
        Ok(Some(self.ledger.holding(&prefixes_of(place, scopes), &own_clones)))
    }
}

/// For each snapshot but the first of its series, the one that came to this volume before it.
fn predecessors(holders: &Holders) -> HashMap<usize, &Holder> {
    let mut snapshots = Vec::from_iter(holders.below(&Place::tree()).filter(|(_, it)| it.mark.identity.is_some()));
    // A copy inside a clone of some directory above it comes after the snapshot itself.
    snapshots.sort_by_key(|(_, Holder { mark, parent, .. })| (mark.epoch, mark.created, *parent));
    let (mut latest, mut predecessors) = (HashMap::new(), HashMap::new());
    for (number, holder) in snapshots {
        let series = match &holder.mark.provenance {
            _ if !holder.mark.origin.is_empty() => Series::Origin(&holder.mark.origin),
            Some(provenance) => Series::Source(&provenance.source),
            None => continue,
        };
        predecessors.extend(latest.insert(series, holder).map(|earlier| (number, earlier)));
    }
    predecessors
}

/// For each tree, the one that was cloned from the same origin just before it.
///
/// A merge rewrites what many clones share. Once their origin has moved on, that would look new in each of them. This
/// way it counts for the eldest alone.
fn elder_siblings(holders: &Holders) -> HashMap<usize, &Holder> {
    let mut trees = Vec::from_iter(holders.below(&Place::tree()));
    trees.sort_by_key(|(_, holder)| holder.mark.created);
    let (mut latest, mut elders) = (HashMap::new(), HashMap::new());
    for (number, holder) in trees {
        // Trees with different parents may be copies of each other.
        elders.extend(latest.insert((&holder.mark.origin, holder.parent), holder).map(|elder| (number, elder)));
    }
    elders
}
