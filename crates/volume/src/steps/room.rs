//! How far into the store's reserve a change may reach.
//!
//! Removing what a snapshot keeps frees nothing, and `rm -r` may do so a million times. So a removal first gets only a
//! share of the reserve that nothing else depends on. When that is gone, it may go deeper if it frees something.

use pandofs_store::Need;

use crate::change::Plan;
use crate::error::unless_damaged;
use crate::links::exclusive_bytes;
use crate::schema::Place;
use crate::{NodeId, Result};

/// For a change that removes all or some of what a node holds. It must come before the node is moved.
pub(crate) fn allow_removal(plan: &mut Plan, id: NodeId, place: &Place, usual: Need) -> Result<()> {
    plan.batch.allow(usual);
    if plan.is_tight {
        let (inode, body) = plan.peek(id, |file| (file.inode.clone(), file.body()))?;
        plan.files().store.seal()?;
        let view = plan.files().view();
        let freed = unless_damaged(exclusive_bytes(&view, &[(place, &inode, body)]))?;
        if freed != Some(0) || view.exclusive_bytes(&[place.record_key()]) > 0 {
            plan.batch.allow(Need::Removal);
        }
    }
    Ok(())
}

/// For a small change that adds no data. These have a share of their own.
pub(crate) fn allow_metadata(plan: &mut Plan) {
    if plan.is_tight {
        plan.batch.allow(Need::Metadata);
    }
}
