//! What a command may ask of a running mount.

use std::io;
use std::path::Path;
use std::sync::Arc;

use pandofs_volume::{NodeId, Stale, Volume};

use crate::cache::KernelCache;
use crate::mappings::{Frozen, Mappings};
use crate::mount_point::MountPoint;
use crate::mount_table::{self, Covering};
use crate::statistics::{RequestStatistics, Statistics};

/// A running mount, as a command's handler sees it.
pub struct Server {
    pub(crate) volume: Volume,
    pub(crate) mount_point: Arc<MountPoint>,
    pub(crate) cache: Arc<KernelCache>,
    pub(crate) mappings: Arc<Mappings>,
    pub(crate) statistics: Arc<Statistics>,
}

impl Server {
    /// The volume being served.
    pub fn volume(&self) -> &Volume {
        &self.volume
    }

    /// Brings into the volume what programs have stored through mappings of files in these trees. Call it before
    /// reading or syncing them.
    ///
    /// # Errors
    /// The volume has refused such a store, now or since the last call that covered its file.
    pub fn write_back(&self, trees: &[NodeId]) -> io::Result<()> {
        self.mappings.write_back(trees).map(drop)
    }

    /// Does the same, and stops those programs at their next store until the result is dropped. The volume then holds
    /// one instant of the tree. The files that they have stored to leave the kernel's cache.
    pub fn freeze(&self, tree: NodeId) -> io::Result<Frozen<'_>> {
        self.mappings.freeze(tree)
    }

    /// Drops from the kernel's caches what a change made directly on the volume has outdated. Call it before
    /// reporting the change as done.
    pub fn invalidate(&self, stale: &Stale) -> io::Result<()> {
        self.cache.invalidate(stale)
    }

    /// A mount at or below one of these paths of the volume, which removing that path would detach. The number is
    /// that of the path.
    pub fn mount_inside(&self, paths: &[impl AsRef<Path>]) -> Option<(usize, Covering)> {
        let mut coverings = mount_table::coverings(self.mount_point.device()?).into_iter();
        coverings.find_map(|mount| Some((paths.iter().position(|path| mount.path.starts_with(path))?, mount)))
    }

    /// The kinds of request seen since mounting.
    pub fn statistics(&self) -> Vec<RequestStatistics> {
        self.statistics.report()
    }
}
