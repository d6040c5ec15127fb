//! Files that have been removed but are still in use.
//!
//! Nearly every removed file is forgotten a moment later. So its keys are erased at once, whatever its size, and what
//! was still in memory is never written. Its node reads from a pinned view. But a pin holds on to all the space that
//! its view sees, and cannot be written. So a file that stays, or changes, gets its keys back at a hidden place.

use std::sync::Arc;

use super::hidden::leave_litter;
use super::names::{put_down, vacate};
use super::payload::{Payload, erase_data};
use crate::blocks::reserved_blocks;
use crate::change::{Chore, Plan};
use crate::nodes::{Counted, Home, Pin};
use crate::schema::{Family, Place, Pointer};
use crate::{NodeId, Result};

/// Disposes of a file, or an empty directory, that has lost its last name.
pub(crate) fn orphan(plan: &mut Plan, id: NodeId) -> Result<()> {
    let (place, inode) = (plan.locate(id)?.place, plan.file(id)?.inode.clone());
    plan.batch.delete(place.record_key());
    if inode.is_directory() {
        // Nothing is left there, but this lets the store drop the runs of the former entries without merging them.
        plan.batch.delete_prefix(place.prefix(Family::Metadata)).delete_prefix(place.prefix(Family::Data));
    } else {
        erase_data(&mut plan.batch, &place, &inode, plan.is_tight);
    }
    if inode.clone_root {
        plan.batch.delete(place.prefix(Family::Index));
    }
    if inode.is_tracked() {
        plan.batch.delete(Pointer::key(inode.number));
    }
    if inode.is_tracked() && inode.clone_root {
        // Its scopes still have their copies of the bodies that it never had a name for.
        leave_litter(plan, Some(inode.scopes().collect()));
    }
    if inode.reserved {
        plan.batch.delete_prefix(place.prefix(Family::Reservations));
    }
    vacate(plan, id)?;

    let pin = (inode.blocks > 0).then(|| plan.view()).map(|view| {
        let keys = inode.reserved.then(|| view.prefix(place.prefix(Family::Reservations)));
        keys.map_or(Ok(0), reserved_blocks).map(|reserved_blocks| Arc::new(Pin { view, place, reserved_blocks }))
    });
    plan.effects.chores.extend(pin.is_some().then_some(Chore::Pins));
    let changed = plan.stamp.unwrap_or(inode.changed);
    let file = plan.file(id)?;
    (file.home, file.counted) = (Home::Gone(pin.transpose()?), Counted::Live);
    (file.inode.links, file.inode.changed, file.inode.clone_root) = (0, changed, false);
    Ok(())
}

/// Gives a removed file that has no keys a hidden place, and lets later steps read it there. It shares its old data.
pub(crate) fn restore(plan: &mut Plan, id: NodeId) -> Result<()> {
    if restore_unseen(plan, id)? { plan.see_own_writes() } else { Ok(()) }
}

/// The same for a plan that reads no more of it. Returns whether there was anything to do.
pub(crate) fn restore_unseen(plan: &mut Plan, id: NodeId) -> Result<bool> {
    let file = plan.file(id)?;
    let (Home::Gone(pin), false) = (file.home.clone(), file.inode.is_directory()) else { return Ok(false) };
    let hidden = plan.serial();
    if let Some(pin) = pin {
        for family in [Family::Data, Family::Reservations] {
            plan.batch.restore(&pin.view, &pin.place.prefix(family), &Place::hidden(hidden).prefix(family))?;
        }
    }
    put_down(plan, id, Payload::default(), Home::Hidden(hidden)).map(|()| true)
}
