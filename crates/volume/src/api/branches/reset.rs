//! Resetting. It decides and edits within one turn of the writer, so no other change comes between.

use pandofs_store::Need;

use super::NOT_A_BRANCH;
use super::in_place::{Occupants, tree_of, writable_tree};
use super::inspect::start_at;
use super::starts::{record_reset, replace_record};
use crate::change::{Plan, Terms};
use crate::schema::Branch;
use crate::steps::trees::{Nested, apply, keep_start};
use crate::{Error, NodeId, Result, Stale, Tree, View, Volume, reconcile};

impl Volume {
    /// Makes a directory the same as `model`, or a branch the same as its start, in place. A branch that is reset to
    /// a model starts afresh from there.
    #[doc(hidden)]
    pub fn reset(&self, tree: NodeId, model: Option<NodeId>, occupants: Occupants) -> Result<Stale> {
        let steps = &mut |plan: &mut Plan| {
            let [target, model] = self.trees_to_reset(plan, tree, model)?;
            let edits = reconcile::reset(&target, &model, occupants.is_only_read)?;
            edits.displaced().try_for_each(occupants.may_displace)?;
            apply(plan, tree, &edits, self.clock().now())?;
            // On a full volume it copies no data, and so may reach as far as a rollback.
            plan.batch.allow_only(if plan.is_tight { Need::TreeRemoval } else { Need::Ordinary });
            Ok(((), None))
        };
        Ok(self.carry_out(Terms::default(), steps)?.stale)
    }

    /// The tree, and what it is to become.
    fn trees_to_reset(&self, plan: &mut Plan, tree: NodeId, model: Option<NodeId>) -> Result<[Tree; 2]> {
        let view = View::new(plan.view(), self.cancel().clone());
        let target = writable_tree(plan, &view, tree)?;
        let branch = Branch::load(view.store(), target.root().inode.number)?;
        let Some(model) = model else {
            let branch = branch.ok_or(NOT_A_BRANCH)?;
            record_reset(plan, &target, &branch)?;
            return Ok([target, start_at(&view, branch.start)?]);
        };
        // As with a removal, only what is no clone can be protected.
        if !target.root().inode.clone_root {
            target.root().inode.require_unprotected()?;
        }
        if model != tree && plan.is_within(model, tree) {
            return Err(Error::Invalid("it holds what it is to be reset to; roll back with `pandofs clone --replace`"));
        }
        let (is_inside, model) = (model != tree && plan.is_within(tree, model), tree_of(plan, &view, model)?);
        let Some(old) = branch else {
            let refusal = Error::Invalid("it lies inside what it is to be reset to, and is no branch");
            return if is_inside { Err(refusal) } else { Ok([target, model]) };
        };
        let start = self.start_afresh(plan, (&target, old), &model, is_inside)?;
        if !is_inside {
            return Ok([target, model]);
        }
        // Only the new start leaves the branch itself out.
        plan.see_own_writes()?;
        let view = View::new(plan.view(), self.cancel().clone());
        Ok([tree_of(plan, &view, tree)?, start_at(&view, start)?])
    }

    /// Gives a branch the model as its start, and returns that start's id. `is_inside` says that it lies in the model.
    pub(super) fn start_afresh(
        &self,
        plan: &mut Plan,
        (tree, old): (&Tree, Branch),
        model: &Tree,
        is_inside: bool,
    ) -> Result<u64> {
        let nested = if is_inside { Nested::LeaveOutEarlier } else { Nested::Keep };
        let start = keep_start(plan, (model.place(), model.root().inode), nested)?;
        let branch = Branch { start, targets: Vec::new(), started: self.clock().now(), ..old.clone() };
        replace_record(plan, tree, &old, &branch)?;
        Ok(start)
    }
}
