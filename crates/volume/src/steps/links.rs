//! Giving a file another name, and taking one of several away.

use std::sync::Arc;

use super::hidden::leave_litter;
use super::names::{add_alias, enter, note_leaving, pick_up, put_down, remove_alias, require_flags, require_free};
use super::orphans::{orphan, restore};
use super::payload::Payload;
use crate::change::{Chore, Plan};
use crate::links::Count;
use crate::nodes::{Counted, Home, Slot};
use crate::schema::{Body, Family, Inode};
use crate::{Error, NodeId, Result};

pub(crate) fn link(plan: &mut Plan, id: NodeId, slot: &Slot) -> Result<()> {
    require_free(plan, slot)?;
    let file = plan.file(id)?.clone();
    if file.inode.is_directory() {
        return Err(Error::LinkToDirectory);
    }
    if file.read_only {
        return Err(Error::CrossesSnapshot);
    }
    require_flags(plan, id, Inode::require_unprotected)?;
    let (live_names, payload) = match file.home {
        Home::Linked(..) if file.counted == Counted::Live => (file.inode.links, Payload::default()),
        Home::Linked(body, _) => match count(plan, body)? {
            Count { live: 0, removed: 0, .. } => return Err(Error::NotFound),
            count => (count.live, Payload::default()),
        },
        Home::Hidden(_) | Home::Gone(_) if file.inode.links == 0 => {
            restore(plan, id)?;
            (0, pick_up(plan, id)?)
        }
        Home::Named(first) if !plan.locate(id)?.removed => (1, share(plan, first, id).map(|()| Payload::default())?),
        _ => return Err(Error::NotFound),
    };
    let file = plan.file(id)?;
    (file.inode.links, file.counted) = (live_names, Counted::Live);
    file.inode.add_link()?;
    note_change(plan, id)?;
    enter(plan, slot.clone(), id, payload)
}

/// Gives a file that has a name another, in a plan that may have changed its names already. They are counted when
/// next they are asked for.
pub(crate) fn link_uncounted(plan: &mut Plan, id: NodeId, slot: &Slot) -> Result<()> {
    if let Home::Named(first) = plan.file(id)?.home.clone() {
        share(plan, first, id)?;
    }
    plan.file(id)?.counted = Counted::Outdated;
    enter(plan, slot.clone(), id, Payload::default())
}

/// Removes a name in the same way. If it was the last, the sweep takes the file.
pub(crate) fn unlink_uncounted(plan: &mut Plan, slot: &Slot, id: NodeId, body: Body) -> Result<()> {
    note_leaving(plan, slot, id)?;
    remove_alias(plan, slot, body)?;
    leave_to_sweep(plan, id, body)
}

/// The sweep takes a file only when it has seen that no name is left.
fn leave_to_sweep(plan: &mut Plan, id: NodeId, body: Body) -> Result<()> {
    plan.file(id)?.counted = Counted::Outdated;
    leave_litter(plan, Some([body.scope].into()));
    Ok(())
}

fn count(plan: &Plan, body: Body) -> Result<Count> {
    let graph = plan.files().nodes.lock().graph();
    graph.count(&plan.view(), body)
}

/// Sets the change time.
pub(crate) fn note_change(plan: &mut Plan, id: NodeId) -> Result<()> {
    let Some(now) = plan.stamp else { return Ok(()) };
    plan.update(id, |inode| {
        inode.changed = now;
        Ok(())
    })
}

/// Moves a file that has one name to where several can reach it.
fn share(plan: &mut Plan, name: Slot, id: NodeId) -> Result<()> {
    // A mark belongs to one name, so a file that was cloned by itself now ceases to count as a clone.
    if std::mem::take(&mut plan.file(id)?.inode.clone_root) {
        let place = plan.place_of(&name)?;
        plan.batch.delete(place.prefix(Family::Index));
    }
    let body = Body { scope: plan.file(name.parent)?.inode.number.scope, id: plan.serial() };
    let payload = pick_up(plan, id)?;
    put_down(plan, id, payload, Home::Linked(body, Some(Arc::new(name.clone()))))?;
    add_alias(plan, name, id, body)
}

/// Removes a name, which is visible or staged, of a hard-linked file.
pub(crate) fn unlink(plan: &mut Plan, slot: &Slot, id: NodeId, body: Body) -> Result<()> {
    let file = plan.file(id)?.clone();
    let was_first = matches!(&file.home, Home::Linked(_, Some(first)) if **first == *slot);
    let mut left = match file.counted {
        Counted::Live if file.inode.links > 1 && !was_first => Count { live: file.inode.links, ..Count::default() },
        _ => count(plan, body)?,
    };
    left.live = left.live.saturating_sub(1);
    remove_alias(plan, slot, body)?;
    plan.effects.chores.push(Chore::Drift);
    if left.is_unsure {
        leave_to_sweep(plan, id, body)?;
        return note_change(plan, id);
    }
    if left == Count::default() {
        return orphan(plan, id);
    }
    let file = plan.file(id)?;
    file.set_count(left);
    // Names in removed trees keep the data, but whoever has unlinked the last of the others expects to see none.
    file.inode.links = left.live;
    note_change(plan, id)?;
    if was_first && left == (Count { live: 1, ..Count::default() }) && !plan.is_tight {
        return unshare(plan, slot, id, body);
    }
    Ok(())
}

/// Programs rename by linking and unlinking, so as not to replace anything. This puts such a file beside its new
/// neighbours, where a walk reads it in passing.
fn unshare(plan: &mut Plan, removed: &Slot, id: NodeId, body: Body) -> Result<()> {
    let last = plan.files().nodes.lock().aliases(id).find(|alias| *alias != removed).cloned();
    let Some(last) = last.filter(|last| !plan.edits.names.contains_key(last)) else { return Ok(()) };
    remove_alias(plan, &last, body)?;
    let payload = pick_up(plan, id)?;
    put_down(plan, id, payload, Home::Named(last))
}
