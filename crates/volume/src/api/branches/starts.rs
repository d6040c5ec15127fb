//! Moving a branch's starts, which say how far it has been merged into each tree.
//!
//! At each path, the branch was last merged either into its source or into a given other target. That decides what a
//! reset means for the target. If the target's merge came last, the reset discards what the target has received, and
//! the next merge must not take that back. If the source's came last, the target is still due what the source got.
//! The trees alone cannot tell which it was, so every merge keeps up to date the start that a reset would leave.

use std::collections::BTreeSet;
use std::path::Path;

use super::inspect::start_at;
use crate::change::Plan;
use crate::links::Graph;
use crate::schema::{Branch, Number, Target};
use crate::steps::trees::{Nested, erase_start, keep_edited_start, keep_start};
use crate::{Result, Timestamp, Tree, View, reconcile};

/// A merge that is being planned.
pub(super) struct Merging<'a> {
    pub(super) view: &'a View,
    pub(super) branch: &'a Tree,
    pub(super) is_excluded: Option<&'a dyn Fn(&Path) -> bool>,
    pub(super) now: Timestamp,
}

impl Merging<'_> {
    /// Records a merge into the source, or into an `other` tree. It forgets the targets that have gone.
    pub(super) fn record(&self, plan: &mut Plan, old: &Branch, other: Option<Number>) -> Result<()> {
        let (view, graph) = (plan.files().view(), Graph::default());
        let mut new = Branch { targets: Vec::new(), ..old.clone() };
        for target in old.targets.iter().filter(|target| Some(target.tree) != other) {
            if target.tree == Target::ANY_OTHER || !graph.is_dead(&view, target.tree)? {
                new.targets.push(*target);
            }
        }
        let start = match self.keep_with_excluded(plan, self.branch, old.start_for(other))? {
            Some(start) => start,
            None => keep_start(plan, (self.branch.place(), self.branch.root().inode), Nested::Keep)?,
        };
        if let Some(tree) = other {
            let start_after_reset = self.with_excluded(plan, old.start, old.target(tree).start_after_reset)?;
            new.targets.push(Target { tree, start, start_after_reset });
        } else {
            for target in &mut new.targets {
                target.start_after_reset = self.with_excluded(plan, target.start, target.start_after_reset)?;
            }
            if new.targets.iter().all(|target| target.tree != Target::ANY_OTHER) {
                new.targets.push(old.target(Target::ANY_OTHER));
            }
            (new.start, new.started) = (start, self.now);
        }
        replace_record(plan, self.branch, old, &new)
    }

    /// A start that is like `start`, except that the excluded paths stay as they are in `earlier`.
    fn with_excluded(&self, plan: &mut Plan, start: u64, earlier: u64) -> Result<u64> {
        if start == earlier {
            return Ok(start);
        }
        Ok(self.keep_with_excluded(plan, &start_at(self.view, start)?, earlier)?.unwrap_or(start))
    }

    /// The same for any tree. It keeps nothing if that would be the tree as it is.
    fn keep_with_excluded(&self, plan: &mut Plan, tree: &Tree, earlier: u64) -> Result<Option<u64>> {
        let Some(is_excluded) = self.is_excluded else { return Ok(None) };
        let earlier = start_at(self.view, earlier)?;
        let edits = reconcile::reset_only(tree, &earlier, is_excluded)?;
        (!edits.is_empty()).then(|| keep_edited_start(plan, tree, &edits, self.now)).transpose()
    }
}

/// Records a reset of a branch to its own start.
pub(super) fn record_reset(plan: &mut Plan, branch: &Tree, old: &Branch) -> Result<()> {
    let targets = Vec::from_iter(old.targets.iter().map(|old| Target { start: old.start_after_reset, ..*old }));
    if targets == old.targets { Ok(()) } else { replace_record(plan, branch, old, &Branch { targets, ..old.clone() }) }
}

/// Stores a branch's new record, and erases the starts that only the old one had.
pub(super) fn replace_record(plan: &mut Plan, branch: &Tree, old: &Branch, new: &Branch) -> Result<()> {
    let kept = BTreeSet::from_iter(new.starts());
    old.starts().filter(|start| !kept.contains(start)).try_for_each(|start| erase_start(plan, start))?;
    plan.batch.put(Branch::key(branch.root().inode.number), new.encode());
    Ok(())
}
