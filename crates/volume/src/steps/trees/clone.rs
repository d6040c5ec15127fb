//! The keys of a clone: two range operations for its tree, two for each scope that it uses, and its marks.

use std::collections::BTreeSet;
use std::ops::Bound;

use pandofs_store::Batch;

use super::survey::{Find, Survey, keys_of_entries, survey};
use crate::change::Plan;
use crate::links::{Ancestors, refuse};
use crate::schema::{Family, Inode, Origin, Place, Scope};
use crate::steps::payload::{COPY_BYTES_MAX, Payload};
use crate::{Error, NodeId, Result};

/// What becomes of the clones that lie inside the source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nested {
    Keep,
    /// Those of the source itself are left out, or each snapshot kept inside its source would hold all before it.
    LeaveOutEarlier,
    /// They turn into plain, writable directories and files.
    Flatten,
}

/// Clones a node as it is stored, so this must come first in a plan. The clone is unmarked and has no home yet. Its
/// ranges lie at `to`, which must be free.
pub(crate) fn clone_node(plan: &mut Plan, source: NodeId, nested: Nested, to: &Place) -> Result<(NodeId, Payload)> {
    let (location, inode) = (plan.locate(source)?, plan.file(source)?.inode.clone());
    if location.removed {
        return Err(Error::NotFound);
    }
    let room_bytes = if plan.is_tight { 0 } else { COPY_BYTES_MAX };
    let (inode, payload) = clone_at(plan, (&location.place, inode), nested, to, room_bytes)?;
    Ok((plan.insert(inode, false)?, payload))
}

/// The same for an inode whose contents lie at a place, and which need have no node. It makes none. A file of up to
/// `room_bytes` is copied.
pub(super) fn clone_at(
    plan: &mut Plan,
    (from, mut inode): (&Place, Inode),
    nested: Nested,
    to: &Place,
    room_bytes: u64,
) -> Result<(Inode, Payload)> {
    (inode.clone_root, inode.snapshot_root, inode.reserved) = (false, false, false);
    let number = inode.number.for_clone(plan.scope_serial());
    let payload = if inode.is_directory() {
        let shift = number.scope.minus(inode.number.scope);
        clone_directory(plan, from, &mut inode, nested, to, shift)?
    } else {
        let mut payload = Payload::contents(&plan.view(), from.clone(), &inode, room_bytes)?;
        payload.clone_ranges(&mut plan.batch, to);
        inode.links = 1;
        payload
    };
    inode.number = number;
    Ok((inode, payload))
}

fn clone_directory(
    plan: &mut Plan,
    from: &Place,
    root: &mut Inode,
    nested: Nested,
    to: &Place,
    shift: Scope,
) -> Result<Payload> {
    let (survey, view) = (survey(plan, from, root, nested == Nested::LeaveOutEarlier)?, plan.view());
    let mut payload = Payload::of_ranges(to.clone(), vec![Family::Metadata, Family::Data]);
    for family in [Family::Metadata, Family::Data] {
        clone_around_gaps(&mut plan.batch, family, from, to, &survey);
    }

    let (mut ancestors, mut scopes) = (Ancestors::below(from, root), BTreeSet::from_iter(root.scopes()));
    for (place, find) in survey.in_order() {
        match find {
            Find::LeftOut(clones) => {
                let directory = ancestors.go_to(&view, place, refuse)?;
                directory.links = directory.links.saturating_sub(clones).max(2);
            }
            Find::Kept(_) if nested == Nested::Flatten => {
                let inode = ancestors.go_to(&view, place, refuse)?;
                (inode.clone_root, inode.snapshot_root) = (false, false);
                let used = Vec::from_iter(inode.scopes());
                if !used.is_empty() {
                    scopes.extend(&used);
                    ancestors.track(used);
                }
            }
            Find::Kept(mark) => {
                payload.put(Family::Index, from, &place.prefix(Family::Index), mark.encode());
                if root.is_tracked() {
                    scopes.extend(ancestors.go_to(&view, place, refuse)?.scopes());
                }
            }
        }
    }
    let (records, edited_root) = ancestors.finish();
    records.into_iter().for_each(|(place, record)| payload.put(Family::Metadata, from, &place.record_key(), record));
    edited_root.into_iter().for_each(|edited| *root = edited);

    for scope in scopes {
        if scope.exists(&view)? {
            let copy = scope.plus(shift);
            Payload::of_ranges(Place::scope(scope), vec![Family::Metadata, Family::Data])
                .clone_ranges(&mut plan.batch, &Place::scope(copy));
            Origin::put(&mut plan.batch, copy, scope);
            plan.needed_scopes.push(copy);
        }
    }
    Ok(payload)
}

fn clone_around_gaps(batch: &mut Batch, family: Family, from: &Place, to: &Place, survey: &Survey) {
    let (source, target) = (from.prefix(family), to.prefix(family));
    let gaps =
        survey.gaps.iter().flat_map(|(directory, gap)| keys_of_entries(family, directory, &gap.first, &gap.last));
    let mut holes: Vec<_> = gaps.collect();
    // A later piece must not take along what an earlier one has put inside the source.
    if !holes.is_empty() && from.contains(to) {
        holes.push(to.keys(family));
    }
    holes.sort_by(|one, other| one.start.cmp(&other.start));
    let mut start: &[u8] = &[];
    for hole in &holes {
        batch.clone_range(&source, &target, start..&hole.start[source.len()..]);
        start = start.max(&hole.end[source.len()..]);
    }
    batch.clone_range::<&[u8]>(&source, &target, (Bound::Included(start), Bound::Unbounded));
}
