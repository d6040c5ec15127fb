//! Bringing a new tree into sight, in place of whatever was there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pandofs_store::Need;

use crate::change::Plan;
use crate::nodes::{Home, Slot};
use crate::schema::{Family, Inode, Mark, Place};
use crate::steps::names::{enter, put_down, require_flags, require_writable_directory};
use crate::steps::payload::Payload;
use crate::steps::removal::{hide, is_empty, remove_tree};
use crate::steps::room;
use crate::{Error, NodeId, Result};

/// What a new tree may take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Displace {
    Nothing,
    /// One that is not a snapshot.
    EmptyDirectory,
    Anything,
}

/// A node that has no home, with all that is below it.
pub(crate) struct Arrival {
    pub(crate) id: NodeId,
    pub(crate) payload: Payload,
    /// It makes the node the root of a clone.
    pub(crate) mark: Option<Mark>,
}

/// Puts a tree at a name, or without one at the root.
pub(crate) fn arrive(plan: &mut Plan, arrival: Arrival, slot: Option<&Slot>, displace: Displace) -> Result<()> {
    let Some(slot) = slot else { return replace_root(plan, arrival, displace) };
    require_writable_directory(plan, slot.parent)?;
    match plan.child(slot)? {
        Some(replaced) => {
            require_displaceable(plan, replaced, displace)?;
            remove_tree(plan, slot, replaced)?;
        }
        None => require_flags(plan, slot.parent, Inode::require_appendable)?,
    }
    let Arrival { id, payload, mark: new_mark } = arrival;
    new_mark.iter().try_for_each(|mark| flag(plan, id, mark))?;
    enter(plan, slot.clone(), id, payload)?;
    plan.effects.stale.add_entry(slot);
    new_mark.map_or(Ok(()), |new_mark| mark(plan, id, &new_mark))
}

fn flag(plan: &mut Plan, id: NodeId, mark: &Mark) -> Result<()> {
    let (file, is_snapshot) = (plan.file(id)?, mark.identity.is_some());
    (file.inode.clone_root, file.inode.snapshot_root, file.read_only) = (true, is_snapshot, is_snapshot);
    Ok(())
}

/// Marks a node as the root of a clone. Nothing below it may be in use if that makes it a snapshot.
pub(crate) fn mark(plan: &mut Plan, id: NodeId, mark: &Mark) -> Result<()> {
    let (location, mut inode) = (plan.locate(id)?, plan.file(id)?.inode.clone());
    (inode.clone_root, inode.snapshot_root) = (true, mark.identity.is_some());
    plan.save(id, &location, inode)?;
    plan.batch.put(location.place.prefix(Family::Index), mark.encode());
    flag(plan, id, mark)
}

fn require_displaceable(plan: &Plan, id: NodeId, displace: Displace) -> Result<()> {
    let is_plain_directory = plan.peek(id, |file| file.inode.is_directory() && !file.read_only)?;
    match displace {
        Displace::Anything => Ok(()),
        Displace::EmptyDirectory if is_plain_directory && is_empty(plan, id)? => Ok(()),
        _ => Err(Error::Exists),
    }
}

fn replace_root(plan: &mut Plan, Arrival { id, payload, mark }: Arrival, displace: Displace) -> Result<()> {
    require_displaceable(plan, NodeId::ROOT, displace)?;
    if mark.is_some_and(|mark| mark.identity.is_some()) {
        return Err(Error::Invalid("the root of a volume cannot be a snapshot"));
    }
    plan.file(id)?.inode.require_directory()?;
    require_flags(plan, NodeId::ROOT, Inode::require_unprotected)?;
    room::allow_removal(plan, NodeId::ROOT, &Place::tree(), Need::TreeRemoval)?;
    hide(plan, NodeId::ROOT)?;
    put_down(plan, id, payload, Home::Root)?;
    plan.edits.new_root = Some(id);

    // A cache may remember any of the new names as absent.
    plan.see_own_writes()?;
    let (prefix, mut names) = (Place::tree().child_key(b""), Vec::new());
    for pair in plan.view().prefix(&prefix) {
        names.push(OsStr::from_bytes(&pair?.0[prefix.len()..]).to_owned());
    }
    let nodes = plan.files().nodes.lock();
    names.extend(nodes.directory(NodeId::ROOT)?.children().keys().map(|name| OsStr::from_bytes(name).to_owned()));
    names.sort();
    names.dedup();
    plan.effects.stale.entries.extend(names.into_iter().map(|name| (NodeId::ROOT, name)));
    plan.effects.stale.nodes.push(NodeId::ROOT);
    Ok(())
}
