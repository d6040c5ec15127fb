//! Merging. It decides and edits within one turn of the writer, so no other change comes between.

use std::path::{Path, PathBuf};

use pandofs_store::Need;

use super::NOT_A_BRANCH;
use super::in_place::{Occupants, tree_of, writable_tree};
use super::inspect::start_at;
use super::starts::Merging;
use crate::change::{Plan, Terms};
use crate::reconcile::{self, Rules};
use crate::schema::Branch;
use crate::steps::names::give_pointer;
use crate::steps::trees::apply;
use crate::{Error, NodeId, Result, Stale, View, Volume};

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
    /// Whether the target is another tree than the branch's source.
    pub is_into_other: bool,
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
    /// Applies to `target` what a branch has changed since it was last merged there, or else since its start.
    #[doc(hidden)]
    pub fn merge(
        &self,
        (branch, target): (NodeId, NodeId),
        options: MergeOptions,
        occupants: Occupants,
    ) -> Result<Merged> {
        let steps = &mut |plan: &mut Plan| {
            if plan.is_within(target, branch) {
                return Err(Error::Invalid("a branch cannot be merged into itself"));
            }
            let view = View::new(plan.view(), self.cancel().clone());
            let (ours, theirs) = (tree_of(plan, &view, branch)?, writable_tree(plan, &view, target)?);
            let record = Branch::load(view.store(), ours.root().inode.number)?.ok_or(NOT_A_BRANCH)?;
            let other = options.is_into_other.then(|| theirs.root().inode.number);
            let (start, now) = (start_at(&view, record.start_for(other))?, self.clock().now());
            if options.only_if_unchanged && reconcile::has_changed(&start, &theirs)? {
                return Ok((Some(Merged::TargetChanged), None));
            }
            let rules = Rules { force: options.force, is_excluded: options.is_excluded };
            let edits = match reconcile::merge([&start, &ours, &theirs], rules, occupants.is_only_read)? {
                Ok(edits) => edits,
                Err(conflicts) => return Ok((Some(Merged::Conflicts(conflicts)), None)),
            };
            let own = ours.place().relative_to(theirs.place()).map(|place| place.relative_path());
            if edits.displaced().any(|path| own.as_ref().is_some_and(|own| own.starts_with(path))) {
                return Err(Error::Invalid("the branch has removed the directory that it lies in; move it first"));
            }
            edits.displaced().try_for_each(occupants.may_displace)?;

            let merging = Merging { view: &view, branch: &ours, is_excluded: options.is_excluded, now };
            merging.record(plan, &record, other)?;
            apply(plan, target, &edits, now)?;
            other.map(|_| give_pointer(plan, target)).transpose()?;
            plan.batch.allow_only(Need::Ordinary);
            Ok((None, None))
        };
        let outcome = self.carry_out(Terms::default(), steps)?;
        Ok(outcome.value.unwrap_or(Merged::Done(outcome.stale)))
    }
}
