//! Snapshots that know their source and time, and so can be kept by rule.

use super::held::{Held, Target};
use crate::change::{Plan, Terms};
use crate::schema::{Family, LocalTime, Mark, Provenance, SnapshotSource};
use crate::steps::removal::remove_entry;
use crate::steps::room;
use crate::{CloneOptions, Error, NodeId, NodePath, Result, Stale, Volume};

impl Volume {
    /// Makes a snapshot with a [`Provenance`], as [`clone_tree`](Volume::clone_tree) makes any other.
    ///
    /// # Errors
    /// [`Error::Exists`] if the destination does, or [`Error::Invalid`] for the host or the time.
    #[doc(hidden)]
    pub fn take_snapshot(
        &self,
        source: &NodePath,
        destination: &NodePath,
        host: &str,
        taken: LocalTime,
    ) -> Result<Stale> {
        self.clone_marked(source, destination, CloneOptions::new().read_only(true), |plan, mark| {
            let path = mark.origin.visible_path().ok_or(Error::NotFound)?;
            let source = SnapshotSource { host: host.into(), path, volume: self.id() };
            mark.provenance = Some(Provenance { source, serial: plan.serial(), taken }.checked()?);
            Ok(())
        })
    }

    /// Notes in a snapshot's mark that a bucket has it.
    ///
    /// # Errors
    /// [`Error::NotFound`] unless the path leads to the snapshot with this identity.
    #[doc(hidden)]
    pub fn note_push(&self, snapshot: &NodePath, identity: u128, bucket: &str) -> Result<()> {
        let held = Held::path(self, snapshot.node, &snapshot.below)?;
        self.change(None, |plan| {
            let mut mark = mark_of_snapshot(plan, held.id, identity)?;
            mark.pushed_to.insert(bucket.into());
            room::allow_metadata(plan);
            let key = plan.locate(held.id)?.place.prefix(Family::Index);
            plan.batch.put(key, mark.encode());
            Ok(())
        })
    }

    /// Removes a snapshot, and nothing that may have taken its name since the caller looked.
    ///
    /// # Errors
    /// [`Error::NotFound`] unless the path leads to the snapshot with this identity, and those of
    /// [`remove_tree`](Volume::remove_tree).
    #[doc(hidden)]
    pub fn remove_snapshot(&self, snapshot: &NodePath, identity: u128) -> Result<Stale> {
        let target = Target::find(self, snapshot)?;
        self.change_tree(Terms { removes_trees: true, ..Terms::default() }, |plan| {
            let slot = target.slot(plan)?.ok_or(Error::NotFound)?;
            let id = plan.child(&slot)?.ok_or(Error::NotFound)?;
            mark_of_snapshot(plan, id, identity)?;
            remove_entry(plan, &slot)
        })
    }
}

fn mark_of_snapshot(plan: &mut Plan, id: NodeId, identity: u128) -> Result<Mark> {
    let mark = Mark::load(&plan.view(), &plan.locate(id)?.place)?;
    mark.filter(|mark| mark.identity == Some(identity)).ok_or(Error::NotFound)
}
