//! Work on whole trees: cloning, replacing, removing and staging them.

mod clone;
mod publish;
mod stage;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use publish::Publish;
pub use stage::{Metadata, Stage};

use self::clone::{Nested, outermost_clones};
use self::publish::Displace;
use crate::error::unless_damaged;
use crate::live::{Held, Home, InnerLinks, Slot, erase};
use crate::schema::{CloneMark, Family, Inode, Mark, Number, Place, marks_below};
use crate::{Error, Kind, NodeId, Result, StoreError, Timestamp, Volume};

const IN_THE_WAY_OF_A_CLONE: Error = Error::Invalid(
    "it holds a snapshot or clone that must be kept, in a directory whose name is a file in the source; \
     move that snapshot or clone elsewhere first",
);

/// How to clone.
#[derive(Clone, Copy, Debug, Default)]
pub struct CloneOptions {
    /// Makes a snapshot, which nothing can change.
    pub read_only: bool,
    /// Swaps out the destination if it exists.
    pub replace: bool,
}

/// What a cache above the volume, such as the kernel's, must drop after a call on a whole tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stale {
    /// Names, each with its directory, that now lead somewhere else, or nowhere, or somewhere for the first time.
    pub entries: Vec<(NodeId, OsString)>,
    /// Nodes whose attributes or listing changed.
    pub nodes: Vec<NodeId>,
}

impl Stale {
    fn of(slot: &Slot, mut nodes: Vec<NodeId>) -> Stale {
        nodes.push(slot.parent);
        Stale { entries: vec![(slot.parent, OsStr::from_bytes(&slot.name).to_owned())], nodes }
    }

    /// Adds what another call has outdated.
    pub fn add(&mut self, more: Stale) {
        self.entries.extend(more.entries);
        self.nodes.extend(more.nodes);
    }
}

impl Volume {
    /// Clones a file or a directory with all its metadata, at a cost that grows only with its hard links and clones.
    ///
    /// Links within the source stay linked; links to the outside are cut. A destination inside the source leaves out
    /// the source's earlier clones, and replacing a directory by something inside it keeps them and every
    /// other snapshot in it.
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
        let publish = Publish { replace: options.replace, read_only: options.read_only, identity: None };
        self.publish(clone.id, slot, Displace::anything_if(options.replace), publish, Some(origin))
    }

    /// What a clone's mark will say of its source.
    fn origin(&self, source: NodeId) -> Result<CloneMark> {
        let table = self.shared.table.lock();
        let origin = table.visible_place(source).unwrap_or_default();
        Ok(CloneMark { origin, origin_number: table.node(source)?.inode.number, ..CloneMark::default() })
    }

    fn clone_hidden(&self, source: NodeId, nested: Nested) -> Result<Held<'_>> {
        let clone = self.transact_for_node(None, |transaction| {
            let hidden = transaction.serials.take();
            transaction.clone_node(source, Home::Hidden(hidden), nested)
        })?;
        Ok(Held::adopt(self, clone.node()))
    }

    /// Gives the directory that is about to replace `old` the clones of `old` that lie in it, and the other snapshots
    /// there that it lacks. A snapshot of `old` has none of the first kind, itself included, and none that was made
    /// after it. A rollback would otherwise destroy them all.
    fn carry_over_clones(&self, old: NodeId, new: NodeId) -> Result<()> {
        let (place, number, new_place, new_number, view) = {
            let table = self.shared.table.lock();
            let (old_inode, new_inode) = (&table.node(old)?.inode, &table.node(new)?.inode);
            if !new_inode.is_directory() {
                return Ok(());
            }
            let (place, new_place) = (table.locate(old)?.place, table.locate(new)?.place);
            (place, old_inode.number, new_place, new_inode.number, self.shared.store.view())
        };
        let marks = marks_below(&view, &place).collect::<Result<Vec<_>>>()?;
        for (relative, mark) in outermost_clones(&marks, &place, number) {
            let mut mark = mark.clone();
            if mark.is_clone_of(&place, number) {
                mark.origin_number = new_number;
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

    /// Removes a file or a whole tree at once, also a snapshot or something damaged, and also from a full volume.
    ///
    /// Nodes in it stay usable, and its space returns when the last of them is forgotten. If a full volume has no room
    /// to change all the files that are hard-linked from both inside and outside, such names are removed first.
    pub fn remove_tree(&self, path: impl AsRef<Path>) -> Result<Stale> {
        let parent = self.hold_parent(NodeId::ROOT, path.as_ref())?;
        let (parent, name) = parent.ok_or(Error::Invalid("the root of a volume cannot be removed"))?;
        let (slot, mut stale) = (Slot::new(parent.id, name), Stale::default());
        let mut removed = self.remove_below(slot.clone(), self.stamp());
        if let Err(Error::Store(StoreError::Full)) = removed {
            self.remove_links_below(&slot, &mut stale)?;
            removed = self.remove_below(slot, self.stamp());
        }
        removed.map(|last| stale.add(last)).map(|()| stale)
    }

    /// Removes the names of hard-linked files from a tree, one by one. Those in snapshots have no name outside.
    fn remove_links_below(&self, slot: &Slot, stale: &mut Stale) -> Result<()> {
        let tree = self.hold(slot.parent, &slot.name)?.ok_or(Error::NotFound)?;
        let place = self.shared.table.lock().locate(tree.id)?.place;
        // A view that stayed would hold on to the space that the removals need.
        let marks = marks_below(&self.shared.store.view(), &place).collect::<Result<Vec<_>>>()?;
        for (name, _) in marks.iter().filter(|(_, mark)| matches!(mark, Mark::Link(_))) {
            let directory = name.parent().relative_to(&place).unwrap_or_default();
            let directory = self.hold_names(tree.id, &directory.names().collect::<Vec<_>>())?;
            match self.remove_below(Slot::new(directory.id, name.name()), self.stamp()) {
                Err(Error::Snapshot | Error::NotFound) => {}
                removed => stale.add(removed?),
            }
        }
        Ok(())
    }

    fn remove_below(&self, slot: Slot, stamp: Option<Timestamp>) -> Result<Stale> {
        let held = unless_damaged(self.hold(slot.parent, &slot.name))?.flatten();
        held.iter().try_for_each(|held| self.prefetch_links(held.id))?;
        self.transact(stamp, |transaction| {
            transaction.require_writable_directory(slot.parent)?;
            transaction.batch.use_reserve();
            let changed = match unless_damaged(transaction.child(&slot))? {
                Some(id) => transaction.remove_tree(&slot, id.ok_or(Error::NotFound)?)?,
                None => {
                    // Its record cannot be read, so all that it might have goes.
                    let place = transaction.place_of(&slot)?;
                    let changed = transaction.cut_links(&place, &place, InnerLinks::Erase)?;
                    transaction.batch.delete(place.record_key()).delete_prefix(place.prefix(Family::Index));
                    let any = Inode::blank(Kind::Directory, 0, Timestamp::default());
                    erase(&mut transaction.batch, &place, &any);
                    transaction.table.directory_mut(slot.parent)?.unseen = None;
                    changed
                }
            };
            Ok(Stale::of(&slot, changed))
        })
    }

    /// How much space removing all these paths would free.
    pub fn exclusive_bytes(&self, paths: &[impl AsRef<Path>]) -> Result<u64> {
        let view = self.view();
        let mut prefixes = Vec::new();
        let mut names = BTreeMap::<u64, BTreeSet<_>>::new();
        for path in paths {
            let tree = view.tree(path)?;
            prefixes.extend([Family::Data, Family::Metadata].map(|family| tree.place().prefix(family)));
            for marked in marks_below(view.store(), tree.place()) {
                if let (place, Mark::Link(link)) = marked? {
                    names.entry(link).or_default().insert(place);
                }
            }
        }
        for (link, names) in names {
            let place = Place::linked(link);
            if Inode::load(view.store(), &place, Number::ZERO)?.links as usize <= names.len() {
                prefixes.push(place.prefix(Family::Data));
            }
        }
        Ok(self.shared.store.exclusive_bytes(&prefixes.iter().map(Vec::as_slice).collect::<Vec<_>>())?)
    }
}
