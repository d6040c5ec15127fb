//! Cloning and removing whole trees, and telling what that would free.

use std::path::{Path, PathBuf};

use super::held::{Held, Target};
use crate::change::{Plan, Terms};
use crate::schema::{Mark, Place};
use crate::steps::removal::remove_entry;
use crate::steps::trees::{Arrival, Displace, Nested, arrive, clone_node, keep_clones};
use crate::{Error, NodeId, NodePath, Result, Stale, View, Volume};

/// How to clone. By default the clone is writable, and its destination must not exist.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CloneOptions {
    read_only: bool,
    replace: bool,
    fills_empty_directory: bool,
}

impl CloneOptions {
    /// The default.
    pub const fn new() -> CloneOptions {
        CloneOptions { read_only: false, replace: false, fills_empty_directory: false }
    }

    /// Whether to make a snapshot, which nothing can change.
    pub const fn read_only(self, read_only: bool) -> CloneOptions {
        CloneOptions { read_only, ..self }
    }

    /// Whether to swap out the destination if it exists.
    pub const fn replace(self, replace: bool) -> CloneOptions {
        CloneOptions { replace, ..self }
    }

    /// Lets a directory take the place of an empty, writable one even without `replace`.
    #[doc(hidden)]
    pub const fn fill_empty_directory(self) -> CloneOptions {
        CloneOptions { fills_empty_directory: true, ..self }
    }
}

impl Volume {
    /// Clones a file or a directory with all its metadata, at a cost that grows only with the clones that it keeps.
    ///
    /// Links within the source stay linked; links to the outside are cut. A destination inside the source leaves out
    /// the source's earlier clones. Replacing a directory by something inside it keeps them and every other snapshot
    /// in it, with their nodes.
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
        self.clone_tree_at(&NodePath::from_root(source), &NodePath::from_root(destination), options)
    }

    /// [`clone_tree`](Volume::clone_tree) for paths that start at nodes.
    #[doc(hidden)]
    pub fn clone_tree_at(&self, source: &NodePath, destination: &NodePath, options: CloneOptions) -> Result<Stale> {
        self.clone_marked(source, destination, options, |_, _| Ok(()))
    }

    /// The same, where `amend` may add to the clone's mark.
    pub(super) fn clone_marked(
        &self,
        source: &NodePath,
        destination: &NodePath,
        options: CloneOptions,
        amend: impl Fn(&mut Plan, &mut Mark) -> Result<()>,
    ) -> Result<Stale> {
        let (source, target) = (Held::path(self, source.node, &source.below)?, Target::find(self, destination)?);
        self.change_tree(Terms::default(), |plan| {
            let slot = target.slot(plan)?;
            let replaced = slot.as_ref().map_or(Ok(Some(NodeId::ROOT)), |slot| plan.child(slot))?;
            let may_fill = options.fills_empty_directory
                && plan.file(source.id)?.inode.is_directory()
                && replaced != Some(source.id);
            if replaced.is_some() && !options.replace && !(may_fill && slot.is_some()) {
                return Err(Error::Exists);
            }
            let is_inside = slot.as_ref().is_some_and(|slot| plan.is_within(slot.parent, source.id));
            let rolled_back = replaced.filter(|old| *old != source.id && plan.is_within(source.id, *old));
            let mut mark = self.mark_for_clone(plan, source.id, options.read_only)?;
            amend(plan, &mut mark)?;
            // The source may lie in what it replaces, so the clone is then made out of the way first.
            let to = match &slot {
                Some(slot) if replaced.is_none() => plan.place_of(slot)?,
                _ => Place::hidden(plan.serial()),
            };
            let nested = if is_inside { Nested::LeaveOutEarlier } else { Nested::Keep };
            let (id, payload) = clone_node(plan, source.id, nested, &to)?;
            let displace = if options.replace { Displace::Anything } else { Displace::EmptyDirectory };
            arrive(plan, Arrival { id, payload, mark: Some(mark) }, slot.as_ref(), displace)?;
            rolled_back.map_or(Ok(()), |old| keep_clones(plan, old, id))
        })
    }

    pub(super) fn mark_for_clone(&self, plan: &mut Plan, source: NodeId, read_only: bool) -> Result<Mark> {
        let origin = self.files().nodes.lock().visible_place(source).unwrap_or_default();
        let origin_inode = plan.file(source)?.inode.number.inode();
        Ok(Mark { origin, origin_inode, ..self.new_mark(plan, read_only, None)? })
    }

    /// The mark of a clone that is made now, but for its origin.
    pub(super) fn new_mark(&self, plan: &mut Plan, read_only: bool, identity: Option<u128>) -> Result<Mark> {
        let identity = read_only.then(|| identity.map_or_else(|| self.clock().identity(plan.serial()), Ok));
        let (created, epoch) = (plan.stamp.unwrap_or_default(), Some(self.files().store.epoch()));
        Ok(Mark { created, identity: identity.transpose()?, epoch, ..Mark::default() })
    }

    pub(super) fn change_tree(&self, terms: Terms, mut steps: impl FnMut(&mut Plan) -> Result<()>) -> Result<Stale> {
        Ok(self.carry_out(Terms { stamp: self.stamp(), ..terms }, &mut |plan| Ok((steps(plan)?, None)))?.stale)
    }

    /// Removes a file or a whole tree at once, also a snapshot or something damaged, and also from a full volume.
    ///
    /// Nodes in it stay usable, and its space returns when the last of them is forgotten.
    ///
    /// # Errors
    /// [`Error::Invalid`] for the root, [`Error::Snapshot`] for a part of a snapshot, or [`Error::Immutable`] if it is
    /// no clone and it or its directory is protected.
    pub fn remove_tree(&self, path: impl AsRef<Path>) -> Result<Stale> {
        self.remove_tree_at(&NodePath::from_root(path))
    }

    /// [`remove_tree`](Volume::remove_tree) for a path that starts at a node.
    #[doc(hidden)]
    pub fn remove_tree_at(&self, path: &NodePath) -> Result<Stale> {
        let (target, is_migrating) = (Target::find(self, path)?, self.migration_refusal().is_some());
        let stale = self.change_tree(Terms { removes_trees: true, is_tight: is_migrating, stamp: None }, |plan| {
            let slot = target.slot(plan)?.ok_or(Error::Invalid("the root of a volume cannot be removed"))?;
            remove_entry(plan, &slot)
        })?;
        drop(target);
        self.resume_migration().map(|()| stale)
    }

    /// The volume as it is now, and where some paths lead from its root then.
    #[doc(hidden)]
    pub fn view_at(&self, paths: &[NodePath]) -> Result<(View, Vec<PathBuf>)> {
        let nodes = self.files().nodes.lock();
        let from_root = |path: &NodePath| {
            let start = nodes.visible_place(path.node).and_then(|place| place.visible_path()).ok_or(Error::NotFound)?;
            Ok(start.iter().chain(path.below.strip_prefix("/").unwrap_or(&path.below)).collect())
        };
        Ok((self.view(), paths.iter().map(from_root).collect::<Result<_>>()?))
    }

    /// How much space removing all these paths would free, once no stage and nothing removed shares it.
    pub fn exclusive_bytes(&self, paths: &[impl AsRef<Path>]) -> Result<u64> {
        self.seal()?;
        self.view().exclusive_bytes(paths)
    }

    /// Puts what is in memory on the device, so that a view from here on can tell what it takes there.
    #[doc(hidden)]
    pub fn seal(&self) -> Result<()> {
        Ok(self.files().store.seal()?)
    }
}
