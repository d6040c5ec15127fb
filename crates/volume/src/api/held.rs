//! Following paths to nodes, and keeping those in use for the length of a call.

use std::path::Path;

use crate::change::Plan;
use crate::files::{find, follow};
use crate::nodes::{Home, Slot};
use crate::schema::names_in;
use crate::{Error, NodeId, NodePath, Result, Volume};

/// One use of a node, given back on drop. It must not be dropped within a plan.
pub struct Held<'a> {
    volume: &'a Volume,
    /// The node.
    pub id: NodeId,
}

impl<'a> Held<'a> {
    /// Takes over a use that has been counted already.
    pub fn adopt(volume: &'a Volume, id: NodeId) -> Held<'a> {
        Held { volume, id }
    }

    /// Counts one more use of a node.
    pub fn again(volume: &'a Volume, id: NodeId) -> Result<Held<'a>> {
        Held::names(volume, id, &[])
    }

    pub(super) fn child(volume: &'a Volume, parent: NodeId, name: &[u8]) -> Result<Option<Held<'a>>> {
        Ok(find(volume.files(), parent, name)?.map(|id| Held::adopt(volume, id)))
    }

    /// Follows names down from `start`.
    pub(super) fn names(volume: &'a Volume, start: NodeId, names: &[&[u8]]) -> Result<Held<'a>> {
        let (id, rest) = follow(volume.files(), start, names)?;
        let step = |held: Held, name: &&[u8]| Held::child(volume, held.id, name)?.ok_or(Error::NotFound);
        rest.iter().try_fold(Held::adopt(volume, id), step)
    }

    pub(super) fn path(volume: &'a Volume, start: NodeId, path: &Path) -> Result<Held<'a>> {
        Held::names(volume, start, &names_in(path)?)
    }

    /// The directory that holds a path, and the slot in it; `None` if the path is `start` itself.
    pub(super) fn parent(volume: &'a Volume, start: NodeId, path: &Path) -> Result<Option<(Held<'a>, Slot)>> {
        let mut names = names_in(path)?;
        let Some(name) = names.pop() else { return Ok(None) };
        let parent = Held::names(volume, start, &names)?;
        let slot = Slot::new(parent.id, name);
        Ok(Some((parent, slot)))
    }

    /// Leaves the use to the caller.
    pub fn keep(self) -> NodeId {
        std::mem::ManuallyDrop::new(self).id
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.volume.forget(self.id, 1);
    }
}

/// What a call on a whole tree is to remove, replace or make.
pub(super) struct Target<'a> {
    /// The directory of `slot`, or without one the target itself.
    held: Held<'a>,
    slot: Option<Slot>,
    /// What is there now, looked up while that holds no writer up.
    _occupant: Option<Held<'a>>,
}

impl<'a> Target<'a> {
    pub(super) fn find(volume: &'a Volume, path: &NodePath) -> Result<Target<'a>> {
        Ok(match Held::parent(volume, path.node, &path.below)? {
            Some((held, slot)) => {
                let _occupant = Held::child(volume, slot.parent, &slot.name).ok().flatten();
                Target { held, slot: Some(slot), _occupant }
            }
            None => Target { held: Held::again(volume, path.node)?, slot: None, _occupant: None },
        })
    }

    /// Its name when the plan is made; `None` for the root.
    pub(super) fn slot(&self, plan: &mut Plan) -> Result<Option<Slot>> {
        match (&self.slot, &plan.file(self.held.id)?.home) {
            (Some(slot), _) | (None, Home::Named(slot)) => Ok(Some(slot.clone())),
            (None, Home::Root) => Ok(None),
            (None, Home::Linked(..)) => Err(Error::Invalid("the file has several names; say which one")),
            (None, Home::Hidden(_) | Home::Gone(_)) => Err(Error::NotFound),
        }
    }
}
