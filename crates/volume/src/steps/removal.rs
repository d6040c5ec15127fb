//! Taking names away: from a file, an empty directory or a whole tree.

use pandofs_store::Need;

use super::hidden::erase_below;
use super::names::{note_leaving, pick_up, put_down, require_flags, require_writable_directory};
use super::orphans::orphan;
use super::{links, room};
use crate::change::Plan;
use crate::error::unless_damaged;
use crate::links::scopes_below;
use crate::nodes::{Home, Slot};
use crate::schema::Inode;
use crate::{Error, NodeId, Result};

/// Removes a name under the rules of `unlink`, or of `rmdir`.
pub(crate) fn remove_name(plan: &mut Plan, slot: &Slot, id: NodeId, expect_directory: bool) -> Result<()> {
    require_unprotected(plan, slot, id)?;
    match plan.peek(id, |file| (file.inode.is_directory(), file.read_only))? {
        (true, _) if !expect_directory => return Err(Error::IsDirectory),
        (false, _) if expect_directory => return Err(Error::NotDirectory),
        (_, true) => return Err(Error::Snapshot),
        (true, _) if !is_empty(plan, id)? => return Err(Error::NotEmpty),
        _ => {}
    }
    remove_childless(plan, slot, id)
}

/// Checks that `chattr` lets a name go.
pub(crate) fn require_unprotected(plan: &Plan, slot: &Slot, id: NodeId) -> Result<()> {
    [slot.parent, id].into_iter().try_for_each(|id| require_flags(plan, id, Inode::require_unprotected))
}

pub(crate) fn is_empty(plan: &Plan, id: NodeId) -> Result<bool> {
    let known = plan.files().nodes.lock().directory(id)?.is_empty();
    known.map_or_else(|| Ok(plan.view().prefix(plan.locate(id)?.place.child_key(b"")).next_entry()?.is_none()), Ok)
}

fn remove_childless(plan: &mut Plan, slot: &Slot, id: NodeId) -> Result<()> {
    note_leaving(plan, slot, id)?;
    match plan.file(id)?.body() {
        Some(body) => links::unlink(plan, slot, id, body),
        None => orphan(plan, id),
    }
}

/// Removes a name and all that lies below it, even if its record cannot be read.
pub(crate) fn remove_entry(plan: &mut Plan, slot: &Slot) -> Result<()> {
    require_writable_directory(plan, slot.parent)?;
    plan.effects.stale.add_entry(slot);
    if let Some(child) = unless_damaged(plan.child(slot))? {
        let id = child.ok_or(Error::NotFound)?;
        if plan.file(id)?.inode.clone_root {
            plan.batch.allow(Need::CloneRemoval);
        }
        return remove_tree(plan, slot, id);
    }
    let place = plan.place_of(slot)?;
    plan.batch.delete(place.record_key()).allow(Need::Removal);
    plan.edits.uncounted.push(slot.parent);
    plan.edits.remove_tree(None, None);
    erase_below(plan, &place, None)
}

/// Removes a name and all that lies below it. Only what is no clone can be protected from this.
pub(crate) fn remove_tree(plan: &mut Plan, slot: &Slot, id: NodeId) -> Result<()> {
    let (is_directory, is_clone) = plan.peek(id, |file| (file.inode.is_directory(), file.inode.clone_root))?;
    if !is_clone {
        require_unprotected(plan, slot, id)?;
    }
    let place = plan.place_of(slot)?;
    room::allow_removal(plan, id, &place, Need::TreeRemoval)?;
    if !is_directory {
        return remove_childless(plan, slot, id);
    }
    note_leaving(plan, slot, id)?;
    hide(plan, id)
}

/// Moves a directory out of sight, to be erased when nothing in it is in use.
pub(crate) fn hide(plan: &mut Plan, id: NodeId) -> Result<()> {
    let (place, inode) = (plan.locate(id)?.place, plan.file(id)?.inode.clone());
    if inode.is_tracked() {
        let scopes = unless_damaged(scopes_below(&plan.view(), &place, &inode))?;
        plan.edits.remove_tree(Some(id), scopes);
    }
    plan.effects.stale.has_cached_tree |= !plan.files().nodes.lock().directory(id)?.children().is_empty();
    plan.file(id)?.inode.links = 0;
    let (payload, hidden) = (pick_up(plan, id)?, plan.serial());
    put_down(plan, id, payload, Home::Hidden(hidden))
}
