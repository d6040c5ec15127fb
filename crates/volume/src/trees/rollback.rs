//! Replacing a directory by something inside it, without losing the snapshots that it holds.

use super::cloning::{Nested, outermost_clones};
use super::publish::Displace;
use crate::live::{Held, Observed, Slot};
use crate::schema::{Mark, marks_below};
use crate::{Error, Kind, NodeId, Result, Volume};

const IN_THE_WAY_OF_A_CLONE: Error = Error::Invalid(
    "it holds a snapshot or clone that must be kept, in a directory whose name is a file in the source; \
     move that snapshot or clone elsewhere first",
);

impl Volume {
    /// Gives the directory that is about to replace `old` the clones of `old` that lie in it, and the other snapshots
    /// there that it lacks. A snapshot of `old` has none of the first kind, itself included, and none that was made
    /// after it. A rollback would otherwise destroy them all.
    pub(super) fn carry_over_clones(&self, old: NodeId, new: NodeId) -> Result<()> {
        let table = self.shared.table.lock();
        let Observed { view, place, inode } = table.observe(old, &self.shared.store)?;
        let Observed { place: new_place, inode: new_inode, .. } = table.observe(new, &self.shared.store)?;
        drop(table);
        if !new_inode.is_directory() {
            return Ok(());
        }
        let number = inode.number;
        let marks = marks_below(&view, &place).collect::<Result<Vec<_>>>()?;
        for (relative, mark) in outermost_clones(&marks, &place, number) {
            let mut mark = mark.clone();
            if mark.is_clone_of(&place, number) {
                mark.origin_number = new_inode.number;
            } else if let Some(Mark::Clone(kept)) = Mark::load(&view, &new_place.join(&relative))?
                && kept.identity == mark.identity
            {
                continue;
            }
            let names: Vec<&[u8]> = relative.names().collect();
            let (mut from, mut into) = (self.hold_names(old, &[])?, self.hold_names(new, &[])?);
            for name in &names[..names.len() - 1] {
                from = self.hold_names(from.id, &[name])?;
                into = self.hold_or_imitate(Slot::new(into.id, name), from.id)?;
            }
            let clone = self.clone_hidden(self.hold_names(from.id, &[relative.name()])?.id, Nested::Keep)?;
            self.transact(None, |transaction| {
                transaction.put_in_place(clone.id, &Slot::new(into.id, relative.name()), Displace::Nothing)?;
                transaction.put_mark(clone.id, mark)
            })?;
        }
        Ok(())
    }

    /// Holds an entry, or makes it as an empty directory with the attributes of `model`.
    fn hold_or_imitate(&self, slot: Slot, model: NodeId) -> Result<Held<'_>> {
        if let Some(found) = self.hold(slot.parent, &slot.name)? {
            let is_directory = self.attributes(found.id)?.kind == Kind::Directory;
            return if is_directory { Ok(found) } else { Err(IN_THE_WAY_OF_A_CLONE) };
        }
        let made = self.transact_for_node(None, |transaction| {
            let mut inode = transaction.inode(model)?.clone();
            (inode.links, inode.clone_root, inode.snapshot_root) = (2, false, false);
            transaction.create(slot, inode)
        })?;
        Ok(Held::adopt(self, made.node()))
    }
}
