//! Which users may run tree commands below which directories. The volume only stores it.

use crate::nodes::ancestry;
use crate::schema::Grant;
use crate::steps::names::give_pointer;
use crate::steps::room::allow_metadata;
use crate::{NodeId, Result, Volume};

impl Volume {
    /// Records or withdraws a grant. It follows its directory through renames, and is not cloned with it.
    #[doc(hidden)]
    pub fn set_grant(&self, directory: NodeId, user: u32, is_granted: bool) -> Result<()> {
        self.change(None, |plan| {
            plan.file(directory)?.inode.require_directory()?;
            let key = Grant::key(give_pointer(plan, directory)?, user);
            if is_granted {
                plan.batch.put(key, [])
            } else {
                plan.batch.delete(key)
            };
            allow_metadata(plan);
            Ok(())
        })
    }

    /// The nearest directory, from a node upwards, that has a grant for `user`.
    #[doc(hidden)]
    pub fn granted_directory(&self, node: NodeId, user: u32) -> Result<Option<NodeId>> {
        let nodes = self.files().nodes.lock();
        let above = ancestry(node, |id| nodes.file(id)).filter(|(_, file)| file.inode.is_tracked());
        let (above, view) = (Vec::from_iter(above.map(|(id, file)| (id, file.inode.number))), self.files().view());
        drop(nodes);
        for (id, number) in above {
            if view.get(Grant::key(number, user))?.is_some() {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}
