//! What a command may ask of a running mount.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use pandofs_volume::{NodeId, Stale, Volume};

use crate::cache::KernelCache;
use crate::jobs::{Job, Jobs};
use crate::limits::Limits;
use crate::listings::Listings;
use crate::mappings::{Frozen, Mappings};
use crate::mount_point::MountPoint;
use crate::mount_table::{self, Covering};
use crate::statistics::{RequestStatistics, Statistics};
use crate::usage;

/// A running mount, as a command's handler sees it.
pub struct Server {
    pub(crate) volume: Volume,
    pub(crate) mount_point: Arc<MountPoint>,
    pub(crate) cache: Arc<KernelCache>,
    pub(crate) mappings: Arc<Mappings>,
    pub(crate) listings: Arc<Listings>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) statistics: Arc<Statistics>,
}

/// A job, which lasts until this is dropped.
pub struct RunningJob<'a> {
    server: &'a Server,
    /// The job.
    pub job: Arc<Job>,
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        let Self { server, job } = self;
        server.jobs.finish(job);
        if job.is_hidden {
            let mut stale = Stale::default();
            stale.entries.extend(job.trees.iter().map(|(base, _)| (*base, job.door.clone().into())));
            if let Err(error) = server.cache.invalidate(&stale) {
                tracing::warn!("a job's copy stays in the kernel's cache: {error}");
            }
        }
    }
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
    /// one instant of the trees. The files that they have stored to leave the kernel's cache.
    pub fn freeze(&self, trees: &[NodeId]) -> io::Result<Frozen<'_>> {
        self.mappings.freeze(trees)
    }

    /// Drops from the kernel's caches what a change made directly on the volume has outdated. Call it before
    /// reporting the change as done.
    pub fn invalidate(&self, stale: &Stale) -> io::Result<()> {
        stale.nodes.iter().for_each(|node| self.limits.forget_totals_above(*node));
        self.cache.invalidate(stale)
    }

    /// Makes a change that may rewrite files in place, and does what [`invalidate`](Self::invalidate) does for it.
    pub fn rewrite<E: From<io::Error>>(&self, change: impl FnOnce() -> Result<Stale, E>) -> Result<(), E> {
        let _resizing = self.cache.resizes.begin();
        let stale = change()?;
        let invalidated = self.invalidate(&stale);
        let open = stale.nodes.iter().filter(|node| self.mappings.open_files.is_open(**node));
        open.for_each(|file| self.cache.refresh_length(*file));
        Ok(invalidated?)
    }

    /// Keep the result from before a change that is not a command's until that has been invalidated.
    pub fn begin_change(&self) -> impl Sized {
        self.cache.renames.begin_command()
    }

    /// Call it before making a branch that has a limit.
    pub fn enforce_limits(&self) {
        self.limits.enable();
    }

    /// Starts a job that will mount each copy over its base. The caller keeps those nodes in use meanwhile. If they are
    /// hidden, the copies can be opened under the job's [`door`](Job::door). The job is to end when `line` closes.
    pub fn begin_job(
        &self,
        trees: &[(NodeId, NodeId)],
        is_hidden: bool,
        process: u32,
        line: Arc<UnixStream>,
    ) -> io::Result<RunningJob<'_>> {
        Ok(RunningJob { server: self, job: self.jobs.begin(trees, is_hidden, process, line)? })
    }

    /// The jobs whose base or copy lies at or below a directory.
    pub fn jobs_within(&self, tree: NodeId) -> Vec<Arc<Job>> {
        self.jobs.within(tree)
    }

    /// Whether a file is open, and only for reading. It makes no call on the volume.
    pub fn is_only_read(&self, file: NodeId) -> bool {
        self.mappings.open_files.is_only_read(file)
    }

    /// Whether a node lies in a job's copy that will be thrown away.
    pub fn is_thrown_away(&self, node: NodeId) -> bool {
        self.jobs.hides(node)
    }

    /// Whether a process has something open, mounted or as its directory at or below a path of the volume.
    pub fn is_in_use(&self, tree: &Path) -> bool {
        let open = self.mappings.open_files.all().into_iter().chain(self.listings.open_directories());
        self.mount_point.device().is_none_or(|device| usage::is_in_use(&self.volume, device, tree, open))
    }

    /// What is mounted on the volume's files and directories, at least as far as that concerns `trees`. Removing or
    /// replacing one would detach that.
    ///
    /// A mount keeps its mount point in the kernel's cache, so other namespaces are searched only if something in the
    /// trees is cached. For a mount on the very root of a tree, that is as rmdir(2) has it.
    pub fn coverings(&self, trees: &[NodeId]) -> Vec<Covering> {
        let may_be_inside = trees.iter().any(|tree| self.volume.has_nodes_inside(*tree));
        let search = if may_be_inside { mount_table::coverings } else { mount_table::own_coverings };
        self.mount_point.device().map(search).unwrap_or_default()
    }

    /// The kinds of request seen since mounting.
    pub fn statistics(&self) -> Vec<RequestStatistics> {
        self.statistics.report()
    }
}
