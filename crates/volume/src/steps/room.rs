//! How far into the store's reserve a change may reach.
//!
//! Removing what a snapshot keeps frees nothing, and `rm -r` may do so a million times. So a removal first gets only a
//! share of the reserve that nothing else depends on. When that is gone, it may go deeper if it frees something.

use pandofs_store::{Need, View};

use crate::change::Plan;
use crate::error::unless_damaged;
use crate::links::exclusive_bytes;
use crate::schema::{Body, Inode, Place};
use crate::{BLOCK_BYTES, NodeId, Result};

/// This is several times what a removal leaves on the device. One that frees as much may use the last of the reserve.
const AMPLE_BYTES: u64 = 64 << 10;

/// For a change that removes all or some of what a node holds. It must come before the node is moved.
pub(crate) fn allow_removal(plan: &mut Plan, id: NodeId, place: &Place, usual: Need) -> Result<()> {
    plan.batch.allow(usual);
    if plan.is_tight {
        let (inode, body) = plan.peek(id, |file| (file.inode.clone(), file.body()))?;
        let (files, doomed) = (plan.files(), (place, &inode, body));
        // A seal takes two sectors, which is more than a small file frees. So it comes only if it may change the answer.
        let need = match earned_need(&files.view(), doomed)? {
            None => files.store.seal().map_err(Into::into).and_then(|()| earned_need(&files.view(), doomed))?,
            need => need,
        };
        plan.batch.allow(need.unwrap_or(usual));
    }
    Ok(())
}

/// `None` if the removal would cost more than it frees. What has not been sealed does not count.
fn earned_need(view: &View, doomed: (&Place, &Inode, Option<Body>)) -> Result<Option<Need>> {
    Ok(match unless_damaged(exclusive_bytes(view, &[doomed]))? {
        Some(AMPLE_BYTES..) => Some(Need::CloneRemoval),
        Some(BLOCK_BYTES..) | None => Some(Need::Removal),
        Some(1..) if !doomed.1.is_directory() => Some(Need::Removal),
        Some(_) => view.ledger().holds_alone(&doomed.0.record_key()).then_some(Need::Removal),
    })
}

/// For a small change that adds no data. These have a share of their own.
pub(crate) fn allow_metadata(plan: &mut Plan) {
    if plan.is_tight {
        plan.batch.allow(Need::Metadata);
    }
}
