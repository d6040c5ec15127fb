//! Going through a volume without reading what its clones share more than once.

use std::collections::HashMap;
use std::ops::Range;

use pandofs_store::View;

use crate::Result;
use crate::error::unless_damaged;
use crate::schema::{Family, Mark, Place, marks_below};

/// A clone, and a place that sorts wholly before it and probably shares most of its keys.
pub(super) struct Relative {
    pub(super) place: Place,
    pub(super) base: Place,
}

/// The outermost clones that have such a base, in key order.
pub(super) fn relatives(view: &View) -> Result<Vec<Relative>> {
    let (mut relatives, mut latest) = (Vec::<Relative>::new(), HashMap::new());
    for marked in marks_below(view, &Place::tree()) {
        let Some((place, Mark::Clone(mark))) = unless_damaged(marked)? else { continue };
        if relatives.last().is_some_and(|outer| outer.place.contains(&place)) {
            continue;
        }
        let origin_exists = unless_damaged(view.get(mark.origin.record_key()))?.flatten().is_some();
        let origin = Some(mark.origin).filter(|origin| origin_exists && Place::tree().contains(origin));
        let sibling = latest.insert(mark.origin_number.lower, place.clone());
        let base = origin.into_iter().chain(sibling).find(|base| *base < place && !base.contains(&place));
        relatives.extend(base.map(|base| Relative { place, base }));
    }
    Ok(relatives)
}

/// The keys of a family that are not below hidden places, which sort first.
pub(super) fn lasting(family: Family) -> Range<Vec<u8>> {
    Place::all_hidden().keys(family).end..vec![family as u8 + 1]
}

/// The records that are not hidden: those that have no directory, and then the rest.
pub(super) fn lasting_records() -> [Range<Vec<u8>>; 2] {
    [Place::linked(0).record_key()..Place::default().children_after(b"").end, lasting(Family::Metadata)]
}

/// A stretch of one family's keys.
pub(super) enum Stretch<'a> {
    Plain(Range<Vec<u8>>),
    Related(&'a Relative),
}

/// Cuts a family's lasting keys into stretches, in key order.
pub(super) fn stretches(family: Family, relatives: &[Relative]) -> Vec<Stretch<'_>> {
    let (mut stretches, Range { mut start, end }) = (Vec::new(), lasting(family));
    for relative in relatives {
        let keys = relative.place.keys(family);
        stretches.push(Stretch::Plain(std::mem::replace(&mut start, keys.end)..keys.start));
        stretches.push(Stretch::Related(relative));
    }
    stretches.push(Stretch::Plain(start..end));
    stretches
}
