//! Resetting and merging. Each decides and edits within one turn of the writer, so no other change comes between.

use std::path::{Path, PathBuf};

use pandofs_store::Need;

use super::NOT_A_BRANCH;
use super::inspect::start_of;
use crate::change::{Plan, Terms};
use crate::reconcile::{self, Edit, Edits, Rules};
use crate::schema::Branch;
use crate::steps::trees::{Nested, apply, erase_start, keep_start};
use crate::{Error, NodeId, Result, Stale, Timestamp, Tree, View, Volume};

/// A reset with up to this many edits adds as little as a rollback does, and like that may work on a full volume.
const SMALL_RESET_EDITS: usize = 64;

/// How to merge.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct MergeOptions<'a> {
    /// The branch wins every conflict.
    pub force: bool,
    /// Do nothing if the target is not as the branch started.
    pub only_if_unchanged: bool,
    /// Whether to leave a path alone, with all that is below it.
    pub is_excluded: Option<&'a dyn Fn(&Path) -> bool>,
    /// Whether the branch then starts afresh. That is right if the target is its source and nothing is excluded.
    pub restarts: bool,
}

/// What came of a merge. Unless it is done, nothing has changed.
#[doc(hidden)]
#[derive(Debug)]
pub enum Merged {
    /// With what a cache must forget.
    Done(Stale),
    /// The paths that both sides have changed.
    Conflicts(Vec<PathBuf>),
    /// See [`MergeOptions::only_if_unchanged`].
    TargetChanged,
}

impl Volume {
    /// Makes a directory the same as `model`, or a branch the same as its start, in place. A branch that is reset to
    /// a model starts afresh from there.
    ///
    /// `may_displace` is asked about each path that is to be removed or replaced, and may refuse the whole change.
    #[doc(hidden)]
    pub fn reset(
        &self,
        tree: NodeId,
        model: Option<NodeId>,
        may_displace: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<Stale> {
        let steps = &mut |plan: &mut Plan| {
            if model.is_some_and(|model| model != tree && plan.is_within(model, tree)) {
                return Err(Error::Invalid(
                    "it holds what it is to be reset to; roll back with `pandofs clone --replace`",
                ));
            }
            let view = View::new(plan.view(), self.cancel().clone());
            let target = writable_tree(plan, &view, tree)?;
            let branch = Branch::load(view.store(), target.root().inode.number)?;
            let (model, now) =
                (model.map(|model| tree_of(plan, &view, model).map(|it| (model, it))), self.clock().now());
            let model = match (model.transpose()?, branch) {
                (Some((id, model)), Some(branch)) => {
                    let nested =
                        if id != tree && plan.is_within(tree, id) { Nested::LeaveOutEarlier } else { Nested::Keep };
                    let branch = restart(plan, &target, branch, (&model, nested), now)?;
                    // It may lie inside its model, of which only the new start leaves it out.
                    plan.see_own_writes()?;
                    let view = View::new(plan.view(), self.cancel().clone());
                    let trees = [tree_of(plan, &view, tree)?, start_of(&view, &branch)?];
                    return finish_reset(plan, tree, trees.each_ref(), may_displace, now);
                }
                (Some((id, _)), None) if id != tree && plan.is_within(tree, id) => {
                    return Err(Error::Invalid("it lies inside what it is to be reset to, and is no branch"));
                }
                (Some((_, model)), None) => model,
                (None, branch) => start_of(&view, &branch.ok_or(NOT_A_BRANCH)?)?,
            };
            finish_reset(plan, tree, [&target, &model], may_displace, now)
        };
        Ok(self.carry_out(Terms::default(), steps)?.stale)
    }

    /// Applies to `target` what a branch has changed since its start. See [`reset`](Volume::reset) for `may_displace`.
    #[doc(hidden)]
    pub fn merge(
        &self,
        (branch, target): (NodeId, NodeId),
        options: MergeOptions,
        may_displace: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<Merged> {
        let steps = &mut |plan: &mut Plan| {
            if plan.is_within(target, branch) {
                return Err(Error::Invalid("a branch cannot be merged into itself"));
            }
            let view = View::new(plan.view(), self.cancel().clone());
            let (ours, theirs) = (tree_of(plan, &view, branch)?, writable_tree(plan, &view, target)?);
            let record = Branch::load(view.store(), ours.root().inode.number)?.ok_or(NOT_A_BRANCH)?;
            let (start, now) = (start_of(&view, &record)?, self.clock().now());
            if options.only_if_unchanged && reconcile::has_changed(&start, &theirs)? {
                return Ok((Some(Merged::TargetChanged), None));
            }
            let rules = Rules { force: options.force, is_excluded: options.is_excluded };
            let edits = match reconcile::merge([&start, &ours, &theirs], rules)? {
                Ok(edits) => edits,
                Err(conflicts) => return Ok((Some(Merged::Conflicts(conflicts)), None)),
            };
            let own = ours.place().relative_to(theirs.place()).map(|place| place.relative_path());
            require_displaceable(&edits, &|path| match own.as_ref().is_some_and(|own| own.starts_with(path)) {
                true => Err(Error::Invalid("the branch has removed the directory that it lies in; move it first")),
                false => may_displace(path),
            })?;
            if options.restarts {
                restart(plan, &ours, record, (&ours, Nested::Keep), now)?;
            }
            apply(plan, target, &edits, now)?;
            plan.batch.allow_only(Need::Ordinary);
            Ok((None, None))
        };
        let outcome = self.carry_out(Terms::default(), steps)?;
        Ok(outcome.value.unwrap_or(Merged::Done(outcome.stale)))
    }
}

fn finish_reset(
    plan: &mut Plan,
    root: NodeId,
    [target, model]: [&Tree; 2],
    may_displace: &dyn Fn(&Path) -> Result<()>,
    now: Timestamp,
) -> Result<((), Option<NodeId>)> {
    let edits = reconcile::reset(target, model)?;
    require_displaceable(&edits, may_displace)?;
    apply(plan, root, &edits, now)?;
    let only_removes =
        edits.edits.values().all(|edit| !matches!(edit, Edit::Copy(_) | Edit::Rewrite { has_other_data: true, .. }));
    let is_small = plan.is_tight && (only_removes || edits.edits.len() <= SMALL_RESET_EDITS);
    plan.batch.allow_only(if is_small { Need::TreeRemoval } else { Need::Ordinary });
    Ok(((), None))
}

fn require_displaceable(edits: &Edits, may_displace: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
    let replaced = edits.edits.iter().filter(|(_, edit)| !matches!(edit, Edit::Rewrite { .. })).map(|(path, _)| path);
    replaced.chain(edits.links.iter().map(|(name, _)| name)).try_for_each(|path| may_displace(path))
}

/// Gives the branch at `root` a clone of `model` as its start.
fn restart(
    plan: &mut Plan,
    root: &Tree,
    old: Branch,
    (model, nested): (&Tree, Nested),
    now: Timestamp,
) -> Result<Branch> {
    erase_start(plan, old.start)?;
    let branch = Branch { start: keep_start(plan, (model.place(), model.root().inode), nested)?, started: now, ..old };
    plan.batch.put(Branch::key(root.root().inode.number), branch.encode());
    Ok(branch)
}

/// A directory as a tree in which only nested snapshots count as read-only.
fn tree_of(plan: &mut Plan, view: &View, directory: NodeId) -> Result<Tree> {
    let (location, mut inode) = (plan.locate(directory)?, plan.file(directory)?.inode.clone());
    inode.require_directory()?;
    inode.snapshot_root = false;
    if location.removed { Err(Error::NotFound) } else { Ok(Tree::new(view.clone(), location.place, inode, None)) }
}

fn writable_tree(plan: &mut Plan, view: &View, directory: NodeId) -> Result<Tree> {
    if plan.file(directory)?.read_only { Err(Error::Snapshot) } else { tree_of(plan, view, directory) }
}
