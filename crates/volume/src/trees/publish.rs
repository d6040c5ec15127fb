//! Bringing a hidden tree into sight, in place of whatever was there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Stale;
use crate::live::{Home, Slot, Transaction};
use crate::schema::{CloneMark, Place};
use crate::{Error, NodeId, Result, Volume};

/// How to publish a [`Stage`](crate::Stage). By default the tree is writable, and its destination must not exist.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Publish {
    pub(super) read_only: bool,
    pub(super) replace: bool,
    pub(super) identity: Option<u128>,
}

impl Publish {
    /// The default.
    pub const fn new() -> Publish {
        Publish { read_only: false, replace: false, identity: None }
    }

    /// Whether to make a snapshot, which nothing can change.
    pub const fn read_only(self, read_only: bool) -> Publish {
        Publish { read_only, ..self }
    }

    /// Whether to swap out the destination if it exists.
    pub const fn replace(self, replace: bool) -> Publish {
        Publish { replace, ..self }
    }

    /// The snapshot's identity, in place of a random one. The caller vouches that the contents are that snapshot's.
    #[doc(hidden)]
    pub const fn identity(self, identity: u128) -> Publish {
        Publish { identity: Some(identity), ..self }
    }
}

/// What a hidden tree may take the place of.
#[derive(Clone, Copy)]
pub(super) enum Displace {
    Nothing,
    /// One that is not a snapshot.
    EmptyDirectory,
    Anything,
}

impl Displace {
    pub(super) fn anything_if(replace: bool) -> Displace {
        if replace { Displace::Anything } else { Displace::Nothing }
    }
}

impl Volume {
    /// Moves a hidden node to a name, or to the root. With an `origin`, or as a snapshot, it is marked as a clone.
    pub(super) fn publish(
        &self,
        id: NodeId,
        slot: Option<Slot>,
        displace: Displace,
        publish: Publish,
        origin: Option<CloneMark>,
    ) -> Result<Stale> {
        let Some(slot) = slot else { return self.replace_root(id, displace, publish) };
        let replaced = self.hold(slot.parent, &slot.name)?;
        replaced.iter().try_for_each(|replaced| self.prefetch_links(replaced.id))?;
        self.transact(self.stamp(), |transaction| {
            let changed = transaction.put_in_place(id, &slot, displace)?;
            if origin.is_some() || publish.read_only {
                transaction.mark_clone(id, origin.unwrap_or_default(), publish.read_only, publish.identity)?;
            }
            Ok(Stale::of(&slot, changed))
        })
    }

    fn replace_root(&self, id: NodeId, displace: Displace, publish: Publish) -> Result<Stale> {
        if publish.read_only {
            return Err(Error::Invalid("the root of a volume cannot be a snapshot"));
        }
        // A cache may remember any of the new names as absent.
        let mut names: BTreeSet<_> = self.entries(id)?.into_iter().map(|(name, _)| name).collect();
        let mut nodes = self.transact(self.stamp(), |transaction| {
            transaction.require_displaceable(NodeId::ROOT, displace)?;
            let old_names = transaction.table.directory(NodeId::ROOT)?.children().keys();
            names.extend(old_names.map(|name| OsStr::from_bytes(name).to_owned()));
            let (old, new) = (transaction.pick_up(NodeId::ROOT)?, transaction.pick_up(id)?);
            transaction.swap_with_root(id)?;
            transaction.amend(id, |inode| inode.links = 0)?;
            let hidden = transaction.serials.take();
            transaction.put_down(id, old, Home::Hidden(hidden))?;
            transaction.put_down(NodeId::ROOT, new, Home::Root)?;
            transaction.cut_outer_links(&Place::tree(), &Place::hidden(hidden))
        })?;
        nodes.push(NodeId::ROOT);
        Ok(Stale { entries: names.into_iter().map(|name| (NodeId::ROOT, name)).collect(), nodes })
    }
}

impl Transaction<'_> {
    fn require_displaceable(&self, id: NodeId, displace: Displace) -> Result<()> {
        let node = self.table.node(id)?;
        match displace {
            Displace::Anything => Ok(()),
            Displace::EmptyDirectory if node.inode.is_directory() && !node.read_only && self.is_empty(id)? => Ok(()),
            _ => Err(Error::Exists),
        }
    }

    /// Gives a hidden node a name. Returns the other nodes whose attributes changed.
    pub(super) fn put_in_place(&mut self, id: NodeId, slot: &Slot, displace: Displace) -> Result<Vec<NodeId>> {
        self.require_writable_directory(slot.parent)?;
        let changed = match self.child(slot)? {
            Some(replaced) => {
                self.require_displaceable(replaced, displace)?;
                self.remove_tree(slot, replaced)?
            }
            None => Vec::new(),
        };
        let parcel = self.pick_up(id)?;
        self.enter(slot.clone(), id, parcel)?;
        Ok(changed)
    }
}
