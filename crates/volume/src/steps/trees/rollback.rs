//! Replacing a directory by something inside it, without losing the clones and snapshots that it holds.
//!
//! They are moved, in the batch that replaces it. So programs that use them notice nothing and lose nothing.

use pandofs_store::View;

use super::publish::mark;
use super::survey::keys_of_entries;
use crate::change::Plan;
use crate::nodes::Slot;
use crate::schema::{Family, Mark, Place, marks_below};
use crate::steps::create::create;
use crate::steps::names::{enter, note_leaving, require_free, vacate};
use crate::steps::payload::Payload;
use crate::{Error, Flags, NodeId, Result};

const IN_THE_WAY_OF_A_CLONE: Error = Error::Invalid(
    "it holds a snapshot or clone that must be kept, in a directory whose name is a file in the source; \
     move that snapshot or clone elsewhere first",
);

const WOULD_FREEZE_A_CLONE: Error = Error::Invalid(
    "it holds a writable clone that must be kept, and so cannot become a snapshot; move that clone elsewhere first",
);

/// `new` has just replaced `old`. This moves over the clones of `old` that lay in it, and the other snapshots there
/// that `new` lacks. A snapshot of `old` has none of the first kind, itself included, and none that was made after it.
pub(crate) fn keep_clones(plan: &mut Plan, old: NodeId, new: NodeId) -> Result<()> {
    if !plan.file(new)?.inode.is_directory() {
        return Ok(());
    }
    plan.see_own_writes()?;
    let (view, from, to) = (plan.view(), plan.locate(old)?.place, plan.locate(new)?.place);
    let kept = find_kept(plan, &view, (old, &from), (new, &to))?;
    // The new tree is to be as its source was, also in its times and where `chattr` protects it.
    let (stamp, read_only) = (plan.stamp.take(), std::mem::take(&mut plan.file(new)?.read_only));
    if read_only && kept.iter().any(|(_, mark)| mark.identity.is_none()) {
        return Err(WOULD_FREEZE_A_CLONE);
    }
    let (mut rest, mut entered) = (&kept[..], vec![new]);
    while let [(first, _), ..] = rest {
        let directory = first.parent();
        let places = [from.join(&directory), to.join(&directory)];
        let mut count = 1;
        while let Some((next, _)) = rest.get(count).filter(|(next, _)| next.parent() == directory)
            && are_adjacent(&view, &places, rest[count - 1].0.name(), next.name())?
        {
            count += 1;
        }
        let neighbours;
        (neighbours, rest) = rest.split_at(count);
        let directories = imitate(plan, &directory, [old, new], &mut entered)?;
        move_neighbours(plan, directories, &places, neighbours)?;
    }
    plan.stamp = stamp;
    entered.into_iter().try_for_each(|id| plan.file(id).map(|directory| directory.read_only |= read_only))
}

/// The outermost clones to keep, by their relative places, with the marks that they are to have.
fn find_kept(plan: &mut Plan, view: &View, old: (NodeId, &Place), new: (NodeId, &Place)) -> Result<Vec<(Place, Mark)>> {
    let (old_number, new_number) = (plan.file(old.0)?.inode.number, plan.file(new.0)?.inode.number);
    let (mut kept, mut closed) = (Vec::new(), None::<Place>);
    for marked in marks_below(view, old.1) {
        let (at, mut mark) = marked?;
        let Some(relative) = at.relative_to(old.1).filter(|relative| !relative.is_empty()) else { continue };
        let is_own = mark.is_clone_of(new.1, old_number);
        if closed.as_ref().is_some_and(|closed| closed.contains(&at)) || !(is_own || mark.identity.is_some()) {
            continue;
        }
        closed = Some(at);
        if is_own {
            mark.origin_inode = new_number.inode();
        } else if Mark::load(view, &new.1.join(&relative))?.is_some_and(|there| there.identity == mark.identity) {
            continue;
        }
        kept.push((relative, mark));
    }
    Ok(kept)
}

/// Whether neither directory has an entry between two names.
fn are_adjacent(view: &View, directories: &[Place; 2], name: &[u8], next: &[u8]) -> Result<bool> {
    for directory in directories {
        if view.range(directory.children_after(name).start..directory.child_key(next)).next_entry()?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The directories at a relative place in both trees. Those that the new one lacks are made like the old ones.
fn imitate(
    plan: &mut Plan,
    directory: &Place,
    [mut old, mut new]: [NodeId; 2],
    entered: &mut Vec<NodeId>,
) -> Result<[NodeId; 2]> {
    for name in directory.names() {
        old = plan.child(&Slot::new(old, name))?.ok_or(Error::Corrupt("a mark lies in no directory"))?;
        let slot = Slot::new(new, name);
        new = match plan.child(&slot)? {
            Some(found) if plan.peek(found, |file| file.inode.is_directory())? => found,
            Some(_) => return Err(IN_THE_WAY_OF_A_CLONE),
            None => {
                let mut inode = plan.file(old)?.inode.clone();
                (inode.links, inode.clone_root, inode.snapshot_root, inode.flags) = (2, false, false, Flags::default());
                inode.set_scopes([]);
                create(plan, &slot, inode)?
            }
        };
        entered.push(new);
    }
    Ok([old, new])
}

/// Moves adjacent entries, with one range operation in each family for all that is below them.
fn move_neighbours(
    plan: &mut Plan,
    [old, new]: [NodeId; 2],
    [from, to]: &[Place; 2],
    kept: &[(Place, Mark)],
) -> Result<()> {
    let (first, last) = (kept[0].0.name(), kept[kept.len() - 1].0.name());
    let reservations = plan.has_reservations().then_some(Family::Reservations);
    for family in [Family::Metadata, Family::Data, Family::Index].into_iter().chain(reservations) {
        for keys in keys_of_entries(family, from, first, last) {
            let suffixes = &keys.start[from.prefix_bytes()..]..&keys.end[from.prefix_bytes()..];
            plan.batch.clone_range(from.prefix(family), to.prefix(family), suffixes).delete_range(keys.clone());
        }
    }
    for (place, new_mark) in kept {
        let (here, there) = (Slot::new(old, place.name()), Slot::new(new, place.name()));
        let id = plan.child(&here)?.ok_or(Error::Corrupt("a mark has no record"))?;
        require_free(plan, &there)?;
        note_leaving(plan, &here, id)?;
        vacate(plan, id)?;
        plan.effects.stale.add_rescued(id, &here);
        enter(plan, there, id, Payload::default())?;
        mark(plan, id, new_mark)?;
    }
    Ok(())
}
