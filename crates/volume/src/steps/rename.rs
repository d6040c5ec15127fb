//! Moving and exchanging names.

use super::names::{enter, note_leaving, pick_up, remove_alias, require_flags, require_writable_directory};
use super::payload::Payload;
use super::removal::{remove_name, require_unprotected};
use super::{links, room};
use crate::change::Plan;
use crate::nodes::Slot;
use crate::schema::{Inode, Place};
use crate::{Error, NodeId, Result};

const INTO_ITSELF: Error = Error::Invalid("a directory cannot be moved into itself");

/// What a rename does if the new name exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rename {
    /// It replaces a file, or an empty directory with a directory.
    Replace,
    /// It fails.
    NoReplace,
    /// It swaps the two, which may be of any kinds. The new name must exist.
    Exchange,
}

/// Returns whether `from` is free now.
pub(crate) fn rename(plan: &mut Plan, from: &Slot, to: &Slot, how: Rename) -> Result<bool> {
    require_writable_directory(plan, from.parent)?;
    require_writable_directory(plan, to.parent)?;
    room::allow_metadata(plan);
    let moved = plan.child(from)?.ok_or(Error::NotFound)?;
    let other = match (plan.child(to)?, how) {
        (None, Rename::Exchange) => return Err(Error::NotFound),
        (Some(_), Rename::NoReplace) => return Err(Error::Exists),
        (Some(other), _) if other == moved => return Ok(false),
        _ if plan.is_within(to.parent, moved) => return Err(INTO_ITSELF),
        (other, _) => other,
    };
    require_unprotected(plan, from, moved)?;
    require_flags(plan, to.parent, Inode::require_appendable)?;
    match other {
        Some(other) if how == Rename::Exchange => return exchange(plan, (from, moved), (to, other)).map(|()| false),
        Some(other) => {
            let is_directory = plan.file(moved)?.inode.is_directory();
            remove_name(plan, to, other, is_directory)?;
        }
        None => {}
    }
    let payload = leave(plan, from, moved)?;
    enter(plan, to.clone(), moved, payload).map(|()| true)
}

fn exchange(plan: &mut Plan, (here, first): (&Slot, NodeId), (there, second): (&Slot, NodeId)) -> Result<()> {
    if plan.is_within(here.parent, second) {
        return Err(INTO_ITSELF);
    }
    require_unprotected(plan, there, second)?;
    let (mut outward, aside) = (leave(plan, here, first)?, Place::hidden(plan.serial()));
    outward.move_ranges(&mut plan.batch, &aside);
    let inward = leave(plan, there, second)?;
    enter(plan, here.clone(), second, inward)?;
    enter(plan, there.clone(), first, outward)
}

/// The reverse of [`enter`], for a node that is about to get another name.
fn leave(plan: &mut Plan, slot: &Slot, id: NodeId) -> Result<Payload> {
    note_leaving(plan, slot, id)?;
    let stamp = plan.stamp;
    let file = plan.file(id)?;
    if let Some(body) = file.body() {
        links::note_change(plan, id)?;
        return remove_alias(plan, slot, body).map(|()| Payload::default());
    }
    file.inode.changed = stamp.filter(|_| !file.read_only).unwrap_or(file.inode.changed);
    pick_up(plan, id)
}
