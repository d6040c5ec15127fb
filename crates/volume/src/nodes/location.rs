//! From a node to its keys.

use std::sync::Arc;

use super::{File, Home, Pin};
use crate::schema::{Number, Place};
use crate::{Error, NodeId, Result};

/// Where a node's keys are.
pub(crate) struct Location {
    pub(crate) place: Place,
    /// The number that its record is relative to.
    pub(crate) base: Number,
    /// False if the store has no keys for it.
    pub(crate) stored: bool,
    /// Whether it, or a tree that it is in, has been removed.
    pub(crate) removed: bool,
    pub(crate) pin: Option<Arc<Pin>>,
}

/// A node and the directories above it. `file` finds each, in the table or in a plan that lies over it.
pub(crate) fn ancestry<'a>(
    id: NodeId,
    file: impl Fn(NodeId) -> Result<&'a File>,
) -> impl Iterator<Item = (NodeId, &'a File)> {
    let found = move |id| Some((id, file(id).ok()?));
    std::iter::successors(found(id), move |(_, below)| match &below.home {
        Home::Named(slot) => found(slot.parent),
        _ => None,
    })
}

/// Closing erases the hidden places, so nothing is found in them after that.
pub(crate) fn locate<'a>(id: NodeId, is_closed: bool, file: impl Fn(NodeId) -> Result<&'a File>) -> Result<Location> {
    let (mut at, mut names, mut base) = (file(id)?, Vec::with_capacity(16), None);
    let (top, pin) = loop {
        match &at.home {
            Home::Named(slot) => {
                names.push(&slot.name[..]);
                at = file(slot.parent)?;
                base.get_or_insert(at.inode.number);
            }
            Home::Root => break (Place::tree(), None),
            Home::Linked(body, _) => {
                base = Some(body.base());
                break (Place::body(*body), None);
            }
            Home::Hidden(_) if is_closed => return Err(Error::Closed),
            Home::Hidden(hidden) => break (Place::hidden(*hidden), None),
            Home::Gone(Some(pin)) => break (pin.place.clone(), Some(pin.clone())),
            // No serial is zero, so nothing is ever found here.
            Home::Gone(None) => break (Place::hidden(0), None),
        }
    };
    let (stored, removed) = (!matches!(at.home, Home::Gone(_)), at.inode.links == 0);
    Ok(Location { place: top.descend(&names), base: base.unwrap_or(Number::ZERO), stored, removed, pin })
}
