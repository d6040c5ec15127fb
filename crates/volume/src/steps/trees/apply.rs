//! Carrying out the edits of a reset or a merge, in place and in one batch.

use std::path::Path;

use super::clone::{Nested, clone_at};
use super::publish::{Arrival, Displace, arrive};
use crate::blocks::reserved_blocks;
use crate::change::Plan;
use crate::nodes::Slot;
use crate::reconcile::{Edit, Edits};
use crate::schema::{Family, Inode, Mark, names_in};
use crate::steps::links;
use crate::steps::payload::{COPY_BYTES_MAX, Payload, erase_data};
use crate::steps::removal::remove_tree;
use crate::{Entry, Error, NodeId, Result, Timestamp};

/// Small files are copied until the batch holds this much, and after that shared as large ones are.
const COPIED_BYTES_MAX: u64 = 32 << 20;

struct Application<'p, 'a> {
    plan: &'p mut Plan<'a>,
    root: NodeId,
    /// The time of what a merge changes. A reset has none: it brings back the model's times.
    now: Option<Timestamp>,
    copied_bytes: u64,
}

/// The plan must have no stamp, and must not have changed the target or the model. The model must be as it was when the
/// edits were decided.
pub(crate) fn apply(plan: &mut Plan, root: NodeId, edits: &Edits, now: Timestamp) -> Result<()> {
    let now = (!edits.is_exact()).then_some(now);
    let mut application = Application { plan, root, now, copied_bytes: 0 };
    for (path, edit) in &edits.edits {
        match edit {
            Edit::Remove => application.clear(path).map(drop)?,
            Edit::Copy(entry) => application.copy(path, entry)?,
            Edit::Rewrite { entry, has_other_data } => application.rewrite(path, entry, *has_other_data)?,
        }
    }
    if !edits.pruned.is_empty() || !edits.links.is_empty() {
        application.plan.see_own_writes()?;
    }
    for path in &edits.pruned {
        application.clear(path)?;
    }
    for (name, existing) in &edits.links {
        let (file, slot) = (application.node(existing)?, application.clear(name)?);
        links::link_uncounted(application.plan, file, &slot)?;
        application.plan.effects.stale.nodes.push(file);
    }
    Ok(())
}

impl Application<'_, '_> {
    fn node(&mut self, path: &Path) -> Result<NodeId> {
        let child = |id, name| self.plan.child(&Slot::new(id, name))?.ok_or(Error::NotFound);
        names_in(path)?.into_iter().try_fold(self.root, child)
    }

    /// Frees a name, and returns it.
    fn clear(&mut self, path: &Path) -> Result<Slot> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Error::NotDirectory)?;
        let slot = Slot::given(self.node(parent)?, name)?;
        if self.plan.peek(slot.parent, |directory| directory.read_only)? {
            return Err(Error::Snapshot);
        }
        if let Some(id) = self.plan.child(&slot)? {
            match self.plan.file(id)?.body() {
                Some(body) => links::unlink_uncounted(self.plan, &slot, id, body)?,
                None => remove_tree(self.plan, &slot, id)?,
            }
            self.plan.effects.stale.nodes.push(id);
        }
        self.plan.effects.stale.add_entry(&slot);
        if let Some(now) = self.now {
            self.plan.update(slot.parent, |directory| {
                directory.touch(now);
                Ok(())
            })?;
        }
        Ok(slot)
    }

    /// How much of a file may travel as keys.
    fn room_bytes(&mut self, entry: &Entry) -> u64 {
        self.copied_bytes += entry.inode.size_bytes.min(COPY_BYTES_MAX);
        if self.plan.is_tight || self.copied_bytes > COPIED_BYTES_MAX { 0 } else { COPY_BYTES_MAX }
    }

    fn copy(&mut self, path: &Path, entry: &Entry) -> Result<()> {
        let (slot, room_bytes) = (self.clear(path)?, self.room_bytes(entry));
        let mark = entry.inode.clone_root.then(|| Mark::load(&self.plan.view(), &entry.content)).transpose()?.flatten();
        let to = self.plan.place_of(&slot)?;
        let (mut inode, payload) =
            clone_at(self.plan, (&entry.content, entry.inode.clone()), Nested::Keep, &to, room_bytes)?;
        if let Some(now) = self.now.filter(|_| !inode.is_directory()) {
            // As a new file of its directory, it takes up no scope.
            let serial = self.plan.serial();
            (inode.number, inode.changed) = (self.plan.file(slot.parent)?.inode.number.for_child(serial), now);
        }
        let id = self.plan.insert(inode, false)?;
        arrive(self.plan, Arrival { id, payload, mark }, Some(&slot), Displace::Nothing)
    }

    fn rewrite(&mut self, path: &Path, entry: &Entry, has_other_data: bool) -> Result<()> {
        let id = self.node(path)?;
        if self.plan.peek(id, |file| file.read_only)? {
            return Err(Error::Snapshot);
        }
        let (location, old, model) = (self.plan.locate(id)?, self.plan.file(id)?.inode.clone(), &entry.inode);
        if old.kind != model.kind {
            return Err(Error::NotFound);
        }
        let mut inode: Inode = old.clone();
        (inode.mode, inode.uid, inode.gid, inode.flags) = (model.mode, model.uid, model.gid, model.flags);
        inode.set_xattrs(model.xattrs().clone());
        inode.changed = self.now.unwrap_or(model.changed);
        if self.now.is_none() || !inode.is_directory() {
            (inode.accessed, inode.modified) = (model.accessed, model.modified);
        }
        // The model has the file as a clone would, with no space set aside. A merge leaves the target what it has
        // reserved, unless the file loses blocks, as by a truncation.
        let loses_blocks = has_other_data && model.blocks < old.blocks;
        if (self.now.is_none() || loses_blocks) && std::mem::take(&mut inode.reserved) {
            let keys = location.place.prefix(Family::Reservations);
            self.plan.effects.released_blocks += reserved_blocks(self.plan.view().prefix(&keys))?;
            self.plan.batch.delete_prefix(keys);
        }
        if has_other_data {
            (inode.size_bytes, inode.blocks, inode.mapped) = (model.size_bytes, model.blocks, model.mapped);
            let room_bytes = self.room_bytes(entry);
            let mut payload = Payload::contents(&self.plan.view(), entry.content.clone(), model, room_bytes)?;
            erase_data(&mut self.plan.batch, &location.place, &old, self.plan.is_tight);
            payload.clone_ranges(&mut self.plan.batch, &location.place);
            payload.deliver(&mut self.plan.batch, &location.place);
        }
        self.plan.effects.stale.nodes.push(id);
        self.plan.save(id, &location, inode)
    }
}
