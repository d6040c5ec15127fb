//! Bringing a hidden tree into sight, in place of whatever was there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::Stale;
use crate::live::{Home, InnerLinks, Slot, Transaction};
use crate::schema::{CloneMark, Place};
use crate::{Error, NodeId, Result, Volume};

/// How to publish a [`Stage`](crate::Stage).
#[derive(Clone, Copy, Debug, Default)]
pub struct Publish {
    /// Swaps out the destination if it exists.
    pub replace: bool,
    /// Makes a snapshot.
    pub read_only: bool,
    /// The snapshot's identity, in place of a random one.
    pub identity: Option<u128>,
}

impl Volume {
    /// Moves a hidden node to a name, or to the root. With an `origin`, or as a snapshot, it is marked as a clone.
    pub(super) fn publish(
        &self,
        id: NodeId,
        slot: Option<Slot>,
        publish: Publish,
        origin: Option<CloneMark>,
    ) -> Result<Stale> {
        let Some(slot) = slot else { return self.replace_root(id, publish) };
        let _replaced = self.hold(slot.parent, &slot.name)?;
        self.transact(self.stamp(), |transaction| {
            let changed = transaction.put_in_place(id, &slot, publish.replace)?;
            if origin.is_some() || publish.read_only {
                transaction.mark_clone(id, origin.unwrap_or_default(), publish.read_only, publish.identity)?;
            }
            Ok(Stale::of(&slot, changed))
        })
    }

    fn replace_root(&self, id: NodeId, publish: Publish) -> Result<Stale> {
        if !publish.replace {
            return Err(Error::Exists);
        }
        if publish.read_only {
            return Err(Error::Invalid("the root of a volume cannot be a snapshot"));
        }
        // A cache may remember any of the new names as absent.
        let mut names: BTreeSet<_> = self.entries(id)?.into_iter().map(|(name, _)| name).collect();
        let mut nodes = self.transact(self.stamp(), |transaction| {
            let old_names = transaction.table.directory(NodeId::ROOT)?.children().keys();
            names.extend(old_names.map(|name| OsStr::from_bytes(name).to_owned()));
            let (old, new) = (transaction.lift(NodeId::ROOT)?, transaction.lift(id)?);
            transaction.swap_with_root(id)?;
            transaction.amend(id, |inode| inode.links = 0)?;
            let hidden = transaction.serials.take();
            transaction.land(id, old, Home::Hidden(hidden))?;
            transaction.land(NodeId::ROOT, new, Home::Root)?;
            transaction.cut_links(&Place::tree(), &Place::hidden(hidden), InnerLinks::Keep)
        })?;
        nodes.push(NodeId::ROOT);
        Ok(Stale { entries: names.into_iter().map(|name| (NodeId::ROOT, name)).collect(), nodes })
    }
}

impl Transaction<'_> {
    /// Gives a hidden node a name. Returns the other nodes whose attributes changed.
    pub(super) fn put_in_place(&mut self, id: NodeId, slot: &Slot, replace: bool) -> Result<Vec<NodeId>> {
        self.require_writable_directory(slot.parent)?;
        let changed = match self.child(slot)? {
            Some(replaced) if replace => self.remove_tree(slot, replaced)?,
            Some(_) => return Err(Error::Exists),
            None => Vec::new(),
        };
        let parcel = self.lift(id)?;
        self.enter(slot.clone(), id, parcel)?;
        Ok(changed)
    }
}
