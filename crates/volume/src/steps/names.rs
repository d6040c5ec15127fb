//! What making, linking, moving and removing a name have in common: the checks, and the effect on the directory.

use super::payload::{COPY_BYTES_MAX, Payload};
use crate::change::Plan;
use crate::error::unless_damaged;
use crate::nodes::{Home, Slot};
use crate::schema::{BackReference, Body, Family, Inode, Number, Pointer, Record, Scope};
use crate::{Error, NodeId, Result};

/// A directory drops the scopes that are gone when it comes to track this many, and at each doubling after that.
const PRUNED_SCOPES_MIN: usize = 16;

/// Checks that names may be added to a directory and taken from it, as far as snapshots and removal go.
pub(crate) fn require_writable_directory(plan: &Plan, id: NodeId) -> Result<()> {
    plan.peek(id, |file| {
        file.inode.require_directory().and(if file.read_only { Err(Error::Snapshot) } else { Ok(()) })
    })??;
    if plan.any_above(id, |_, file| file.inode.links == 0) { Err(Error::NotFound) } else { Ok(()) }
}

/// Checks what `chattr` has set. A stage is not bound by it.
pub(crate) fn require_flags(plan: &Plan, id: NodeId, check: fn(&Inode) -> Result<()>) -> Result<()> {
    if plan.stamp.is_some() { plan.peek(id, |file| check(&file.inode))? } else { Ok(()) }
}

/// Checks that a name can be given.
pub(crate) fn require_free(plan: &mut Plan, slot: &Slot) -> Result<()> {
    require_writable_directory(plan, slot.parent)?;
    if plan.child(slot)?.is_some() {
        return Err(Error::Exists);
    }
    require_flags(plan, slot.parent, Inode::require_appendable)
}

/// Gives a name to a node that is new, picked up or hard-linked, and records that in the directory.
pub(crate) fn enter(plan: &mut Plan, slot: Slot, id: NodeId, payload: Payload) -> Result<()> {
    note_crossing(plan, &slot, id, true)?;
    match plan.file(id)?.body() {
        Some(body) => add_alias(plan, slot, id, body),
        None => put_down(plan, id, payload, Home::Named(slot)),
    }
}

/// Records in a directory that it loses an entry.
pub(crate) fn note_leaving(plan: &mut Plan, slot: &Slot, id: NodeId) -> Result<()> {
    note_crossing(plan, slot, id, false)
}

fn note_crossing(plan: &mut Plan, slot: &Slot, id: NodeId, has_entered: bool) -> Result<()> {
    let (stamp, is_directory) = (plan.stamp, plan.file(id)?.inode.is_directory());
    let number = plan.file(slot.parent)?.inode.number;
    plan.note_crossing(number, &slot.name, has_entered);
    plan.update(slot.parent, |directory| {
        stamp.inspect(|now| directory.touch(*now));
        match (is_directory, has_entered) {
            (true, true) => directory.add_link()?,
            (true, false) if directory.links > 2 => directory.links -= 1,
            _ => {}
        }
        Ok(())
    })
}

/// Takes a node, its record and all below it from where they are. [`put_down`] must follow.
pub(crate) fn pick_up(plan: &mut Plan, id: NodeId) -> Result<Payload> {
    let (place, inode, view) = (plan.locate(id)?.place, plan.file(id)?.inode.clone(), plan.view());
    let room_bytes = if plan.is_tight { 0 } else { COPY_BYTES_MAX };
    plan.batch.delete(place.record_key());
    let mut payload = Payload::contents(&view, place, &inode, room_bytes)?;
    if inode.is_directory() && plan.is_tight {
        // The store may hold marks that an unfinished migration keeps out of sight.
        payload.add_range(Family::Index);
    } else if inode.is_directory() || inode.clone_root {
        payload.add(&view, Family::Index, COPY_BYTES_MAX / 8)?;
    }
    if (inode.is_directory() || inode.reserved) && plan.has_reservations() {
        payload.add(&view, Family::Reservations, COPY_BYTES_MAX / 8)?;
    }
    payload.delete_keys(&mut plan.batch);
    vacate(plan, id)?;
    Ok(payload)
}

/// Leaves a node without a home, and changes no key.
pub(crate) fn vacate(plan: &mut Plan, id: NodeId) -> Result<()> {
    let file = plan.file(id)?;
    let is_tracked = file.inode.is_tracked();
    if let Home::Named(slot) = std::mem::replace(&mut file.home, Home::Gone(None)) {
        plan.edits.names.insert(slot, None);
    }
    plan.edits.moves_links |= is_tracked;
    Ok(())
}

/// Gives a node a home, and puts its record and its payload there.
pub(crate) fn put_down(plan: &mut Plan, id: NodeId, payload: Payload, home: Home) -> Result<()> {
    let file = plan.file(id)?;
    file.home = home.clone();
    let mut inode = file.inode.clone();
    if let Home::Linked(..) = home {
        inode.links = 1;
    }
    let location = plan.locate(id)?;
    plan.batch.put(location.place.record_key(), inode.encode(location.base));
    payload.deliver(&mut plan.batch, &location.place);
    if inode.is_tracked() {
        Pointer::put(&mut plan.batch, inode.number, &location.place, location.base);
    }
    let Home::Named(slot) = home else { return Ok(()) };
    if inode.is_tracked() {
        track(plan, slot.parent, if inode.clone_root { Vec::new() } else { inode.scopes().collect() })?;
    }
    plan.edits.names.insert(slot, Some(id));
    Ok(())
}

/// Makes a name lead to a hard-linked node, leaving its link count alone.
pub(crate) fn add_alias(plan: &mut Plan, slot: Slot, id: NodeId, body: Body) -> Result<()> {
    let (place, directory) = (plan.place_of(&slot)?, plan.file(slot.parent)?.inode.number);
    plan.batch.put(place.record_key(), Record::encode_link(body, directory));
    plan.batch.put(BackReference { body, directory, name: &slot.name }.key(), []);
    track(plan, slot.parent, vec![body.scope])?;
    plan.edits.names.insert(slot, Some(id));
    Ok(())
}

/// Removes a name of a hard-linked node, leaving its link count alone.
pub(crate) fn remove_alias(plan: &mut Plan, slot: &Slot, body: Body) -> Result<()> {
    let (place, directory) = (plan.place_of(slot)?, plan.file(slot.parent)?.inode.number);
    plan.batch.delete(place.record_key()).delete(BackReference { body, directory, name: &slot.name }.key());
    plan.edits.names.insert(slot.clone(), None);
    Ok(())
}

/// Lets a directory be found by its number, which it returns.
pub(crate) fn give_pointer(plan: &mut Plan, directory: NodeId) -> Result<Number> {
    track(plan, directory, Vec::new())?;
    plan.edits.moves_links = true;
    Ok(plan.file(directory)?.inode.number)
}

/// Makes a directory and those above it track some scopes, and gives them parent pointers.
fn track(plan: &mut Plan, directory: NodeId, mut needed: Vec<Scope>) -> Result<()> {
    let mut next = Some(directory);
    while let Some(id) = next {
        let (before, home) = plan.peek(id, |file| (file.inode.clone(), file.home.clone()))?;
        next = if let Home::Named(slot) = home { Some(slot.parent) } else { None };
        plan.needed_scopes.extend(needed.iter().chain([&before.number.scope]));
        let mut inode = before.clone();
        inode.track(&mut needed);
        if inode.scopes().len() == before.scopes().len() {
            continue;
        }
        if inode.scopes().len() >= PRUNED_SCOPES_MIN && inode.scopes().len().is_power_of_two() {
            prune(plan, &mut inode)?;
        }
        let location = plan.locate(id)?;
        if !before.is_tracked() {
            Pointer::put(&mut plan.batch, inode.number, &location.place, location.base);
        }
        plan.save(id, &location, inode)?;
    }
    Ok(())
}

fn prune(plan: &Plan, directory: &mut Inode) -> Result<()> {
    let (view, mut kept) = (plan.view(), Vec::new());
    for scope in directory.scopes() {
        if plan.needed_scopes.contains(&scope) || unless_damaged(scope.exists(&view))? != Some(false) {
            kept.push(scope);
        }
    }
    directory.set_scopes(kept);
    Ok(())
}
