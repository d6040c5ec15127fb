//! Finding the clones inside a directory, and the gaps that its own earlier clones leave in a new one.

use std::ops::Range;

use pandofs_store::View;

use crate::Result;
use crate::change::{Gap, Plan};
use crate::links::{Ancestors, refuse};
use crate::schema::{Family, Inode, Mark, Number, Place, marks_in};

/// Where each mark lies, for the clones that are kept, and each gap with its directory. Both are in the order of a walk.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) marks: Vec<(Place, Mark)>,
    pub(super) gaps: Vec<(Place, Gap)>,
}

/// What a survey has found at a place.
pub(super) enum Find<'a> {
    Kept(&'a Mark),
    /// A gap in the directory there, of this many clones.
    LeftOut(u32),
}

impl Survey {
    /// Marks and gaps together, in the order of a walk.
    pub(super) fn in_order(&self) -> Vec<(&Place, Find<'_>)> {
        let kept = self.marks.iter().map(|(place, mark)| (place, Find::Kept(mark)));
        let mut finds =
            Vec::from_iter(kept.chain(self.gaps.iter().map(|(place, gap)| (place, Find::LeftOut(gap.clones)))));
        finds.sort_by_key(|(place, _)| *place);
        finds
    }
}

/// With `leaves_out`, the directory's own clones become gaps, unless they lie in a snapshot of something else.
pub(super) fn survey(plan: &mut Plan, place: &Place, inode: &Inode, leaves_out: bool) -> Result<Survey> {
    let (view, source, keys) = (plan.view(), (place.clone(), inode.number), place.keys(Family::Index));
    let (mut survey, mut ancestors, mut snapshot) = (Survey::default(), Ancestors::below(place, inode), None::<Place>);
    let mut marks = marks_in(&view, keys.clone());
    while let Some((at, mark)) = marks.next().transpose()? {
        let is_open = !snapshot.as_ref().is_some_and(|snapshot| snapshot.contains(&at));
        if at == *place {
            continue;
        } else if !(leaves_out && is_open && mark.is_clone_of(place, inode.number)) {
            snapshot = if is_open && mark.identity.is_some() { Some(at.clone()) } else { snapshot };
            survey.marks.push((at, mark));
            continue;
        }
        let directory = at.parent();
        let number = ancestors.go_to(&view, &directory, refuse)?.number;
        let gap = gap_at(plan, &view, &source, (&directory, number), at.name())?;
        marks = marks_in(&view, directory.child(&gap.last).keys(Family::Index).end..keys.end.clone());
        plan.known_gaps().remember(number, &source, gap.clone());
        survey.gaps.push((directory, gap));
    }
    Ok(survey)
}

/// The longest gap that starts with an entry.
fn gap_at(
    plan: &mut Plan,
    view: &View,
    source: &(Place, Number),
    directory: (&Place, Number),
    first: &[u8],
) -> Result<Gap> {
    let ((directory, number), end) = (directory, directory.0.children_after(b"").end);
    let is_own = |name: &[u8]| {
        Mark::load(view, &directory.child(name))
            .map(|mark| mark.is_some_and(|mark| mark.is_clone_of(&source.0, source.1)))
    };
    let mut gap = Gap { first: first.into(), last: first.into(), clones: 0, newcomers: Default::default() };
    let mut records = view.range(directory.child_key(first)..end);
    while let Some((key, _)) = records.next_entry()? {
        let name = &key[directory.prefix_bytes() + 1..];
        if let Some(known) = plan.known_gaps().take(number, source, name)
            && known.newcomers.iter().try_fold(true, |all, name| is_own(name).map(|is_own| all && is_own))?
        {
            gap.clones += known.clones + known.newcomers.len() as u32;
            records = view.range(directory.children_after(&known.last));
            gap.last = known.last;
        } else if is_own(name)? {
            (gap.clones, gap.last) = (gap.clones + 1, name.into());
        } else {
            break;
        }
    }
    Ok(gap)
}

/// The keys in a family of the entries of a directory from `first` to `last`, and of all below them.
pub(super) fn keys_of_entries(family: Family, directory: &Place, first: &[u8], last: &[u8]) -> Vec<Range<Vec<u8>>> {
    let below = directory.child(first).keys(family).start..directory.child(last).keys(family).end;
    let records =
        (family == Family::Metadata).then(|| directory.child_key(first)..directory.children_after(last).start);
    records.into_iter().chain([below]).collect()
}
