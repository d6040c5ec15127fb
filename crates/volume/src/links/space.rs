//! What removing some names would free.

use std::collections::{BTreeSet, HashMap};

use pandofs_store::View;

use super::{Graph, scopes_below};
use crate::Result;
use crate::schema::{BackReference, Body, Family, Inode, Origin, Place, Scope};

/// Something to remove: its place, its inode, and its body if it has one.
pub(crate) type Doomed<'a> = (&'a Place, &'a Inode, Option<Body>);

/// What has not been sealed does not count.
pub(crate) fn exclusive_bytes(view: &View, doomed: &[Doomed<'_>]) -> Result<u64> {
    Ok(view.exclusive_bytes(&doomed_prefixes(view, doomed)?))
}

/// What the keys start with that would go, at once or with the next sweep.
pub(crate) fn doomed_prefixes(view: &View, doomed: &[Doomed<'_>]) -> Result<Vec<Vec<u8>>> {
    let (mut prefixes, mut scopes, mut ids) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (place, inode, body) in doomed {
        prefixes.extend([place.prefix(Family::Data), place.prefix(Family::Metadata)]);
        scopes.extend(scopes_below(view, place, inode)?);
        ids.extend(*body);
    }
    let (graph, mut families) = (Graph::default(), None);
    let is_kept = |body: Body| -> Result<bool> {
        for name in graph.names(view, body) {
            let (_, name) = name?;
            if !doomed.iter().any(|(place, ..)| place.contains(&name)) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let mut consider = |body: Body| -> Result<()> {
        if is_kept(body)? {
            return Ok(());
        }
        // A clone's scope keeps bodies that it has no name for, but only for as long as its origin does.
        let families = match &mut families {
            Some(families) => families,
            None => families.insert(Families::load(view)?),
        };
        for scope in families.of(&body.scope) {
            let copy = Body { scope: *scope, ..body };
            if copy == body || !is_kept(copy)? {
                prefixes.push(Place::body(copy).prefix(Family::Data));
            }
        }
        Ok(())
    };
    ids.into_iter().try_for_each(&mut consider)?;
    for scope in scopes {
        let (mut references, mut last) = (view.range(scope.back_references(&(0..=u64::MAX))), None);
        while let Some((key, _)) = references.next_entry()? {
            let body = BackReference::decode(key)?.body;
            if last.replace(body) != Some(body) {
                consider(body)?;
            }
        }
    }
    Ok(prefixes)
}

/// The scopes that were cloned from one another.
struct Families {
    eldest: HashMap<Scope, Scope>,
    members: HashMap<Scope, Vec<Scope>>,
}

impl Families {
    fn load(view: &View) -> Result<Families> {
        let origins = Origin::all(view).collect::<Result<HashMap<Scope, Scope>>>()?;
        let mut families = Families { eldest: HashMap::new(), members: HashMap::new() };
        for &scope in origins.keys().chain(origins.values()) {
            let line = std::iter::successors(Some(scope), |scope| origins.get(scope).copied());
            let eldest = line.take(origins.len() + 1).last().unwrap_or(scope);
            if families.eldest.insert(scope, eldest).is_none() {
                families.members.entry(eldest).or_default().push(scope);
            }
        }
        Ok(families)
    }

    /// A scope and all its relatives.
    fn of<'a>(&'a self, scope: &'a Scope) -> &'a [Scope] {
        self.eldest.get(scope).map_or(std::slice::from_ref(scope), |eldest| &self.members[eldest])
    }
}
