//! Going through a volume without reading what its clones share more than once.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use pandofs_store::View;

use crate::Result;
use crate::error::unless_damaged;
use crate::schema::{Family, Origin, Place, Scope, marks_below};

/// A clone or its scope, and a place that probably shares most of its keys.
pub(super) struct Relative {
    pub(super) place: Place,
    pub(super) base: Place,
}

/// The scopes and the outermost clones that have such a base. Each comes after those that its base is made of.
pub(super) fn relatives(view: &View) -> Result<Vec<Relative>> {
    let (mut relatives, mut latest) = (related_scopes(view)?, HashMap::new());
    for marked in marks_below(view, &Place::tree()) {
        let Some((place, mark)) = unless_damaged(marked)? else { continue };
        if relatives.last().is_some_and(|outer| outer.place.contains(&place)) {
            continue;
        }
        let origin_exists = unless_damaged(view.get(mark.origin.record_key()))?.flatten().is_some();
        let origin = Some(mark.origin).filter(|origin| origin_exists && Place::tree().contains(origin));
        let sibling = latest.insert(mark.origin_inode as u32, place.clone());
        let base = origin.into_iter().chain(sibling).find(|base| *base < place && !base.contains(&place));
        relatives.extend(base.map(|base| Relative { place, base }));
    }
    Ok(relatives)
}

fn related_scopes(view: &View) -> Result<Vec<Relative>> {
    let (scopes, mut clones) = (BTreeSet::from_iter(Scope::all(view)?), HashMap::<Scope, Vec<Scope>>::new());
    let mut eldest = scopes.clone();
    for pair in Origin::all(view) {
        if let Some((scope, origin)) = unless_damaged(pair)?.filter(|(_, origin)| scopes.contains(origin))
            && eldest.remove(&scope)
        {
            clones.entry(origin).or_default().push(scope);
        }
    }
    let (mut relatives, mut origins) = (Vec::new(), Vec::from_iter(eldest));
    while let Some(origin) = origins.pop() {
        for scope in clones.remove(&origin).unwrap_or_default() {
            relatives.push(Relative { place: Place::scope(scope), base: Place::scope(origin) });
            origins.push(scope);
        }
    }
    Ok(relatives)
}

/// The keys of a family that are not below hidden places, which sort first.
pub(super) fn lasting(family: Family) -> Range<Vec<u8>> {
    Place::all_hidden().keys(family).end..vec![family as u8 + 1]
}

/// The records that have no directory and are not hidden, and then those of the visible tree.
pub(super) fn tree_records() -> [Range<Vec<u8>>; 2] {
    let after_hidden = Place::default().child_key(b"i")..Place::default().children_after(b"").end;
    [after_hidden, Place::all_scopes().keys(Family::Metadata).end..lasting(Family::Metadata).end]
}

/// A stretch of one family's keys.
pub(super) enum Stretch<'a> {
    Plain(Range<Vec<u8>>),
    Related(&'a Relative),
}

/// Cuts a family's lasting keys into stretches. The plain ones come first, in key order.
pub(super) fn stretches(family: Family, relatives: &[Relative]) -> Vec<Stretch<'_>> {
    let mut related: Vec<_> = relatives.iter().map(|relative| relative.place.keys(family)).collect();
    related.sort_by(|one, other| one.start.cmp(&other.start));
    let (mut stretches, Range { mut start, end }) = (Vec::new(), lasting(family));
    for keys in related {
        stretches.push(Stretch::Plain(std::mem::replace(&mut start, keys.end)..keys.start));
    }
    stretches.push(Stretch::Plain(start..end));
    stretches.extend(relatives.iter().map(Stretch::Related));
    stretches
}
