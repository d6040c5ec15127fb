//! Cloning within a stage and between stages.

use std::path::Path;
use std::sync::Arc;

use super::Stage;
use crate::live::{Home, Slot};
use crate::trees::cloning::Nested;
use crate::trees::publish::Displace;
use crate::{Error, NodeId, Result};

impl Stage {
    /// Starts another stage with a clone of this one.
    #[doc(hidden)]
    pub fn fork(&self) -> Result<Stage> {
        Ok(Stage::new(&self.volume, self.volume.clone_hidden(self.root, Nested::Flatten)?))
    }

    /// Clones a path of this stage to `path`, in place of whatever is there.
    #[doc(hidden)]
    pub fn clone_within(&mut self, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        self.graft(self.root, source.as_ref(), path.as_ref())
    }

    /// Clones a path of another stage of the same volume to `path`, in place of whatever is there.
    #[doc(hidden)]
    pub fn clone_from_stage(&mut self, other: &Stage, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        if !Arc::ptr_eq(&self.volume.shared, &other.volume.shared) {
            return Err(Error::Invalid("the two stages belong to different volumes"));
        }
        self.graft(other.root, source.as_ref(), path.as_ref())
    }

    fn graft(&mut self, source_root: NodeId, source: &Path, path: &Path) -> Result<()> {
        let volume = self.volume.clone();
        let source = volume.hold_path(source_root, source)?;
        let Some((parent, name)) = volume.hold_parent(self.root, path)? else {
            self.set_root(volume.clone_hidden(source.id, Nested::Flatten)?.keep());
            return Ok(());
        };
        let slot = Slot::new(parent.id, name);
        if volume.hold(parent.id, name)?.is_none() && volume.clones_in_one_batch(source.id)? {
            let home = Home::Named(slot);
            return volume
                .transact(None, |transaction| transaction.clone_node(source.id, home, Nested::Flatten).map(drop));
        }
        let clone = volume.clone_hidden(source.id, Nested::Flatten)?;
        volume.transact(None, |transaction| transaction.put_in_place(clone.id, &slot, Displace::Anything).map(drop))
    }
}
