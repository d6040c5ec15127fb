//! What a command may ask of a running mount.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use pandofs_volume::{GivesWay, Held, NodeId, Stale, Volume};
use parking_lot::{RwLock, RwLockReadGuard};

use crate::connection::{Common, Connection};
use crate::control::{Control, Session};
use crate::copies::{Copies, JobCopy, Wishes};
use crate::jobs::Job;
use crate::keeping::{Keeping, Kept};
use crate::mappings::Frozen;
use crate::mount_table::{self, Covering};
use crate::statistics::RequestStatistics;
use crate::{Guard, Options, device_at, remains, usage};

/// A write that finds the volume full waits this long for the kernel's caches, which may need a lock that it holds.
const GIVE_WAY_PATIENCE: Duration = Duration::from_secs(10);

/// A running mount, as a command's handler sees it.
pub struct Server {
    own: Weak<Server>,
    pub(crate) common: Common,
    pub(crate) main: Arc<Connection>,
    pub(crate) copies: Arc<Copies>,
    pub(crate) keeping: Keeping,
    /// Each [`NoNewJobs`] shares it, and a job has it alone for the moment in which it begins.
    job_starts: RwLock<()>,
}

/// No job begins until this is dropped.
#[must_use]
pub struct NoNewJobs<'a> {
    _shared: RwLockReadGuard<'a, ()>,
}

impl GivesWay for Server {
    fn give_way(&self) {
        let deadline = Instant::now() + GIVE_WAY_PATIENCE;
        self.copies.drop_spares(deadline);
        if self.main.cache.finish_dropping(Some(deadline)) {
            self.main.settle_forgets(deadline);
        }
        if self.volume().has_removed_trees() {
            remains::sweep(self);
            for connection in self.connections() {
                connection.cache.finish_dropping(Some(deadline));
                connection.settle_forgets(deadline);
            }
            self.volume().erase_trees_kept_by_links();
        }
    }
}

impl Server {
    /// Puts the parts of a mount together. It starts no thread.
    pub(crate) fn assemble(
        volume: Volume,
        options: Options,
        guard: &Guard,
        handler: impl Fn(Session, &Server) + Send + Sync + 'static,
        connect: impl FnOnce(&Common) -> io::Result<Connection>,
    ) -> io::Result<Arc<Self>> {
        // The server holds its connections, and those the way to its commands.
        let made = Arc::new(OnceLock::<Weak<Server>>::new());
        let handling = made.clone();
        let control = Control::new(move |session| {
            if let Some(server) = handling.wait().upgrade() {
                let _running = server.begin_change();
                handler(session, &server);
            }
        });
        let common = Common::new(volume, options, control, guard.watchlist.clone());
        let (main, keeping) = (Arc::new(connect(&common)?), Keeping::new()?);
        let copies = Arc::new(Copies::new(common.clone(), main.clone()));
        let job_starts = RwLock::default();
        let server = Arc::new_cyclic(|own| Self { own: own.clone(), common, main, copies, keeping, job_starts });
        server.volume().set_cache(made.get_or_init(|| server.own.clone()).clone());
        Ok(server)
    }

    /// The volume being served.
    pub fn volume(&self) -> &Volume {
        &self.common.volume
    }

    /// The mount's connection, and then those of running jobs, oldest first.
    pub(crate) fn connections(&self) -> Vec<Arc<Connection>> {
        [vec![self.main.clone()], self.copies.private_connections()].concat()
    }

    fn showing(&self, nodes: &[NodeId]) -> impl Iterator<Item = Arc<Connection>> {
        self.connections().into_iter().filter(|connection| nodes.iter().any(|node| connection.may_show(*node)))
    }

    /// Brings into the volume what programs have stored through mappings of files in these trees. Call it before
    /// reading or syncing them.
    ///
    /// # Errors
    /// The volume has refused such a store, now or since the last call that covered its file.
    pub fn write_back(&self, trees: &[NodeId]) -> io::Result<()> {
        self.showing(trees).try_for_each(|connection| connection.mappings.write_back(trees).map(drop))
    }

    /// Does the same, and stops those programs at their next store until the result is dropped. The volume then holds
    /// one instant of the trees. The files that they have stored to leave the kernel's cache.
    pub fn freeze(&self, trees: &[NodeId]) -> io::Result<Frozen> {
        let mut frozen = Frozen::default();
        self.showing(trees).try_for_each(|connection| connection.mappings.freeze(trees, &mut frozen)).map(|()| frozen)
    }

    /// Drops from the kernel's caches what a change made directly on the volume has outdated. Call it before
    /// reporting the change as done.
    pub fn invalidate(&self, stale: &Stale) -> io::Result<()> {
        self.copies.drop_orphans();
        // The mount's own connection comes last, since it may show any node, and each rename is followed only once.
        let connections = Vec::from_iter(self.showing(&stale.nodes));
        let outcomes = Vec::from_iter(connections.iter().rev().map(|connection| connection.invalidate(stale)));
        self.common.housekeeping.note_removals();
        outcomes.into_iter().collect()
    }

    /// Makes a change that may rewrite files in place, and does what [`invalidate`](Self::invalidate) does for it.
    pub fn rewrite<E: From<io::Error>>(&self, change: impl FnOnce() -> Result<Stale, E>) -> Result<(), E> {
        let _resizing = self.main.cache.resizes.begin();
        let stale = change()?;
        let invalidated = self.invalidate(&stale);
        let open = stale.nodes.iter().filter(|node| self.main.mappings.open_files.is_open(**node));
        open.for_each(|file| self.main.cache.refresh_length(*file));
        Ok(invalidated?)
    }

    /// Waits until the kernel has dropped the trees that were removed. Until then, unmounting would not end the mount.
    pub fn finish_dropping(&self) {
        self.main.cache.finish_dropping(None);
    }

    /// Keep the result from before a change that is not a command's until that has been invalidated.
    pub fn begin_change(&self) -> impl Sized {
        self.common.renames.begin_command()
    }

    /// Call it before making a branch that has a limit.
    pub fn enforce_limits(&self) {
        self.main.limits.enable();
    }

    /// Copies each base out of sight, all at one instant, for a job that will throw its copies away.
    pub fn copy_for_job<E>(&self, bases: &[NodeId], wishes: &[Wishes]) -> Result<Vec<JobCopy>, E>
    where
        E: From<io::Error> + From<pandofs_volume::Error>,
    {
        let frozen = self.freeze(bases)?;
        let clones = self.copies.clone_bases(bases, wishes.first().and_then(|wishes| wishes.limit_bytes))?;
        drop(frozen);
        let provide = |((base, clone), wishes): ((&NodeId, _), _)| self.copies.provide(*base, clone, wishes);
        Ok(bases.iter().zip(clones).zip(wishes).map(provide).collect::<io::Result<_>>()?)
    }

    /// Keeps a job that will mount each copy over its base, until `line` closes or is [finished](crate::finish_job).
    ///
    /// `trees` are those bases and copies. Any that are to be thrown away come as `copies` too.
    pub fn keep_job(
        &self,
        trees: Vec<(Held, Held)>,
        copies: Vec<JobCopy>,
        process: u32,
        line: Arc<UnixStream>,
    ) -> io::Result<()> {
        let server = self.own.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let trees = trees.into_iter().map(|(base, copy)| (base.keep(), copy.keep())).collect();
        let job = {
            let _starting = self.job_starts.write();
            self.common.jobs.begin(trees, process, line)
        };
        self.keeping.keep(server, Kept { job, copies })
    }

    /// Keep the result from before asking for the [jobs within](Self::jobs_within) a tree until its removal or
    /// replacement has been invalidated. A job that began in between would lose its mount, and see the real directory.
    ///
    /// A thread may have only one at a time, and must take it before it [freezes](Self::freeze) anything.
    pub fn hold_job_starts(&self) -> NoNewJobs<'_> {
        NoNewJobs { _shared: self.job_starts.read() }
    }

    /// Whether a clone of `source` may be put in a directory. Where `open` is skipped, nothing could protect a snapshot.
    pub fn may_take(&self, directory: NodeId, source: NodeId, as_snapshot: bool) -> bool {
        let skips_open = self.showing(&[directory]).any(|connection| connection.skips_open());
        !skips_open || (!as_snapshot && self.copies.is_plain(source))
    }

    /// The jobs whose base or copy lies at or below a directory.
    pub fn jobs_within(&self, tree: NodeId) -> Vec<Arc<Job>> {
        self.common.jobs.within(tree)
    }

    /// Whether a path leads into the mount.
    pub fn shows(&self, path: &Path) -> io::Result<bool> {
        Ok(Some(device_at(rustix::fs::CWD, path)?) == self.main.mount_point.device())
    }

    /// Whether a file is open, and only for reading. It makes no call on the volume.
    pub fn is_only_read(&self, file: NodeId) -> bool {
        self.main.mappings.open_files.is_only_read(file)
    }

    /// Whether a node lies in a job's copy that will be thrown away.
    pub fn is_thrown_away(&self, node: NodeId) -> bool {
        self.common.jobs.hides(node)
    }

    /// Whether a process has something open, mounted or as its directory at or below a path of the volume.
    pub fn is_in_use(&self, tree: &Path) -> bool {
        let open = self.main.mappings.open_files.all().into_iter().chain(self.main.listings.open_directories());
        self.main.mount_point.device().is_none_or(|device| usage::is_in_use(self.volume(), device, tree, open))
    }

    /// What is mounted on the volume's files and directories, at least as far as that concerns `trees`. Removing or
    /// replacing one would detach that.
    ///
    /// A mount keeps its mount point in the kernel's cache, so other namespaces are searched only if something in the
    /// trees is cached. For a mount on the very root of a tree, that is as rmdir(2) has it.
    pub fn coverings(&self, trees: &[NodeId]) -> Vec<Covering> {
        let may_be_inside = trees.iter().any(|tree| self.volume().has_nodes_inside(*tree));
        let search = if may_be_inside { mount_table::coverings } else { mount_table::own_coverings };
        self.main.mount_point.device().map(search).unwrap_or_default()
    }

    /// The kinds of request seen since mounting.
    pub fn statistics(&self) -> Vec<RequestStatistics> {
        self.common.statistics.report()
    }
}
