//! Cloning a file or a tree, and marking it as a clone.

use std::path::Path;

use super::cloning::Nested;
use super::publish::Displace;
use super::{Publish, Stale};
use crate::live::{Held, Home, Slot, Transaction};
use crate::schema::{CloneMark, Family, Mark};
use crate::{Error, NodeId, Result, Volume};

/// How to clone. By default the clone is writable, and its destination must not exist.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CloneOptions {
    pub(super) read_only: bool,
    pub(super) replace: bool,
}

impl CloneOptions {
    /// The default.
    pub const fn new() -> CloneOptions {
        CloneOptions { read_only: false, replace: false }
    }

    /// Whether to make a snapshot, which nothing can change.
    pub const fn read_only(self, read_only: bool) -> CloneOptions {
        CloneOptions { read_only, ..self }
    }

    /// Whether to swap out the destination if it exists.
    pub const fn replace(self, replace: bool) -> CloneOptions {
        CloneOptions { replace, ..self }
    }
}

impl Volume {
    /// Clones a file or a directory with all its metadata, at a cost that grows only with its hard links and clones.
    ///
    /// Links within the source stay linked; links to the outside are cut. A destination inside the source leaves out
    /// the source's earlier clones, and replacing a directory by something inside it keeps them and every
    /// other snapshot in it.
    ///
    /// # Errors
    /// [`Error::Exists`] if the destination does and is not to be replaced. [`Error::Invalid`] if the root would become
    /// a snapshot. [`Error::Exists`] or [`Error::Invalid`] if the source has something in the way of a snapshot that
    /// must be kept.
    pub fn clone_tree(
        &self,
        source: impl AsRef<Path>,
        destination: impl AsRef<Path>,
        options: CloneOptions,
    ) -> Result<Stale> {
        let _one_at_a_time = self.shared.publishing.lock();
        let source = self.hold_path(NodeId::ROOT, source.as_ref())?;
        let parent = self.hold_parent(NodeId::ROOT, destination.as_ref())?;
        let replaced = match &parent {
            Some((parent, name)) => self.hold(parent.id, name)?,
            None => Some(self.hold_names(NodeId::ROOT, &[])?),
        };
        let slot = parent.as_ref().map(|(parent, name)| Slot::new(parent.id, name));
        let is_within = |inner, outer| self.shared.table.lock().is_within(inner, outer);
        let into_source = slot.as_ref().is_some_and(|slot| is_within(slot.parent, source.id));
        let nested = if into_source { Nested::LeaveOutEarlier } else { Nested::Keep };
        let origin = self.origin(source.id)?;
        self.release_pins_if_scarce();

        if replaced.is_some() && !options.replace {
            return Err(Error::Exists);
        }
        if let Some(slot) = &slot
            && replaced.is_none()
            && self.clones_in_one_batch(source.id)?
        {
            return self.transact(self.stamp(), |transaction| {
                transaction.require_free(slot)?;
                let id = transaction.clone_node(source.id, Home::Named(slot.clone()), nested)?;
                transaction.mark_clone(id, origin, options.read_only, None)?;
                Ok(Stale::of(slot, Vec::new()))
            });
        }
        // The source may lie in what it replaces, so the clone is made out of sight first.
        let clone = self.clone_hidden(source.id, nested)?;
        if let Some(replaced) =
            replaced.filter(|replaced| source.id != replaced.id && is_within(source.id, replaced.id))
        {
            self.carry_over_clones(replaced.id, clone.id)?;
        }
        let publish = Publish::new().replace(options.replace).read_only(options.read_only);
        self.publish(clone.id, slot, Displace::anything_if(options.replace), publish, Some(origin))
    }

    /// What a clone's mark will say of its source.
    fn origin(&self, source: NodeId) -> Result<CloneMark> {
        let table = self.shared.table.lock();
        let origin = table.visible_place(source).unwrap_or_default();
        Ok(CloneMark { origin, origin_number: table.node(source)?.inode.number, ..CloneMark::default() })
    }

    pub(super) fn clone_hidden(&self, source: NodeId, nested: Nested) -> Result<Held<'_>> {
        let clone = self.transact_for_node(None, |transaction| {
            let hidden = transaction.serials.take();
            transaction.clone_node(source, Home::Hidden(hidden), nested)
        })?;
        Ok(Held::adopt(self, clone.node()))
    }
}

impl Transaction<'_> {
    /// Marks a node as the root of a clone that is made now.
    pub(super) fn mark_clone(
        &mut self,
        id: NodeId,
        mut mark: CloneMark,
        read_only: bool,
        identity: Option<u128>,
    ) -> Result<()> {
        mark.created = self.stamp.unwrap_or_default();
        if read_only {
            mark.identity = Some(identity.map_or_else(|| self.shared.clock.identity(self.serials.take()), Ok)?);
        }
        self.put_mark(id, mark)
    }

    pub(super) fn put_mark(&mut self, id: NodeId, mark: CloneMark) -> Result<()> {
        let read_only = mark.identity.is_some();
        self.update(id, |inode| {
            (inode.clone_root, inode.snapshot_root) = (true, read_only);
            Ok(())
        })?;
        // Nothing below the node is in use, and it is discarded if the change fails.
        self.table.node_mut(id)?.read_only = read_only;
        self.batch.put(self.table.locate(id)?.place.prefix(Family::Index), Mark::Clone(mark).encode());
        Ok(())
    }
}
