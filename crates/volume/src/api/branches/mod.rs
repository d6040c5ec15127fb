//! Branches: clones of directories that remember where they started.

mod grants;
mod in_place;
mod inspect;
mod merge;
mod renew;
mod reset;
mod starts;
mod terms;

pub use in_place::Occupants;
pub use inspect::BranchInfo;
pub use merge::{MergeOptions, Merged};
pub use renew::Renewed;

use super::held::{Held, Target};
use crate::change::{Plan, Terms};
use crate::nodes::{Home, Slot};
use crate::schema::{Branch, BranchTerms, Number, Place};
use crate::steps::names::{give_pointer, put_down};
use crate::steps::payload::Payload;
use crate::steps::trees::{Arrival, Displace, Nested, arrive, clone_node, keep_start};
use crate::{Error, NodeId, NodePath, Result, Stale, Volume};

const NOT_A_BRANCH: Error = Error::Invalid("it is not a branch; make one with `pandofs branch`");
const OUT_OF_SIGHT: Error =
    Error::Invalid("it or its source has been removed, or lies in a job's copy that will be thrown away");
/// All the labels of a branch are read whenever it is.
const LABEL_BYTES_MAX: usize = 64 << 10;

/// A clone that has its keys and no home yet.
struct Draft {
    id: NodeId,
    payload: Payload,
    /// Absent unless it is to be a branch.
    start: Option<u64>,
}

impl Volume {
    /// Makes a branch of each source at its destination, all at one instant. A destination may be an empty directory.
    #[doc(hidden)]
    pub fn branch(&self, pairs: &[(NodePath, NodePath)], terms: &BranchTerms) -> Result<Stale> {
        let find =
            |(source, to): &(NodePath, _)| Ok((Held::path(self, source.node, &source.below)?, Target::find(self, to)?));
        let pairs = pairs.iter().map(find).collect::<Result<Vec<_>>>()?;
        self.change_tree(Terms::default(), |plan| {
            let mut drafts = Vec::new();
            for (source, target) in &pairs {
                let slot = target.slot(plan)?.ok_or(Error::Exists)?;
                if !plan.locate(source.id)?.place.is_visible() || !plan.place_of(&slot)?.is_visible() {
                    return Err(OUT_OF_SIGHT);
                }
                // One clone's keys must not lie in the source of the next.
                let direct = (pairs.len() == 1 && plan.child(&slot)?.is_none()).then_some(&slot);
                let nested =
                    if plan.is_within(slot.parent, source.id) { Nested::LeaveOutEarlier } else { Nested::Keep };
                drafts.push((draft(plan, source.id, nested, direct, true)?, source.id, slot));
            }
            for (Draft { id, payload, start }, source, slot) in drafts {
                let mark = Some(self.mark_for_clone(plan, source, false)?);
                arrive(plan, Arrival { id, payload, mark }, Some(&slot), Displace::EmptyDirectory)?;
                start.map_or(Ok(()), |start| self.record(plan, id, source, start, terms))?;
            }
            Ok(())
        })
    }

    /// Clones directories out of sight, all at one instant, and counts one use of each clone. They take all calls on
    /// nodes, and go with their last use or with the process. With `terms` they are branches.
    #[doc(hidden)]
    pub fn clone_out_of_sight(&self, sources: &[NodeId], terms: Option<&BranchTerms>) -> Result<Vec<NodeId>> {
        let steps = &mut |plan: &mut Plan| {
            let drafts = sources.iter().map(|source| draft(plan, *source, Nested::Keep, None, terms.is_some()));
            let mut ids = Vec::new();
            for (Draft { id, payload, start }, source) in drafts.collect::<Result<Vec<_>>>()?.into_iter().zip(sources) {
                let hidden = plan.serial();
                put_down(plan, id, payload, Home::Hidden(hidden))?;
                start.zip(terms).map_or(Ok(()), |(start, terms)| self.record(plan, id, *source, start, terms))?;
                ids.push(id);
            }
            plan.effects.handed_out.extend(&ids);
            Ok((ids, None))
        };
        Ok(self.carry_out(Terms::default(), steps)?.value)
    }

    fn record(&self, plan: &mut Plan, root: NodeId, source: NodeId, start: u64, terms: &BranchTerms) -> Result<()> {
        let (root, origin) = (give_pointer(plan, root)?, plan.locate(source)?.place);
        let branch = Branch {
            start,
            targets: Vec::new(),
            started: self.clock().now(),
            source: give_pointer(plan, source)?,
            origin,
            terms: terms.clone(),
        };
        put_record(plan, root, &branch)
    }
}

fn put_record(plan: &mut Plan, root: Number, branch: &Branch) -> Result<()> {
    if branch.terms.labels.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>() > LABEL_BYTES_MAX {
        return Err(Error::Invalid("the labels of a branch may take 64 KiB in all"));
    }
    plan.batch.put(Branch::key(root), branch.encode());
    Ok(())
}

/// Clones a directory as it is stored, straight to a free name if it is given one.
fn draft(plan: &mut Plan, source: NodeId, nested: Nested, slot: Option<&Slot>, is_branch: bool) -> Result<Draft> {
    let (place, inode) = (plan.locate(source)?.place, plan.file(source)?.inode.clone());
    inode.require_directory()?;
    let start = is_branch.then(|| keep_start(plan, (&place, inode), nested)).transpose()?;
    let to = match slot {
        Some(slot) => plan.place_of(slot)?,
        None => Place::hidden(plan.serial()),
    };
    clone_node(plan, source, nested, &to).map(|(id, payload)| Draft { id, payload, start })
}
