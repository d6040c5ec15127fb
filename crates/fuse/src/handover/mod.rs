//! Pausing a mount, and serving it again in this process or another.
//!
//! The kernel notices none of this. Its requests queue up on connections that stay open, and it keeps its caches,
//! handles and locks. So all that the server knows of those must be carried over.

mod descriptors;
mod saved;
#[cfg(test)]
mod version_1;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use pandofs_volume::{NodeId, Volume};

pub(crate) use self::descriptors::{Descriptors, Shared};
pub use self::saved::SavedMount;
pub(crate) use self::saved::{Kernel, LimitedFile, Refusal, SavedConnection, SavedCopy, SavedFile, SavedJob, ShownBy};
use crate::connection::Connection;
use crate::copies::Copy;
use crate::jobs::Job;
use crate::keeping::Kept;
use crate::mount_point::MountPoint;
use crate::{Guard, Mount, Options, Result, Server, Session, remains};

/// How long requests are first held up for those under way to be answered. Each further attempt has twice as long.
const FIRST_HOLD: Duration = Duration::from_millis(50);
const HOLD_MAX: Duration = Duration::from_secs(2);

/// A mount that nobody serves. Programs wait until it is [resumed](Self::resume), and fail if it is dropped first.
pub struct Paused {
    /// What its server knew.
    pub saved: SavedMount,
    descriptors: Descriptors,
}

/// A mount that is ready to be served again. It has done nothing yet, so it can still be dropped for another.
pub struct Resuming {
    server: Arc<Server>,
    guard: Arc<Guard>,
    jobs: Vec<(Arc<Job>, Vec<Arc<Copy>>)>,
}

impl Mount {
    /// Waits until no command is running, and makes new ones wait until the mount has been paused and resumed.
    /// Returns false, and holds none up, if there was no such moment.
    pub fn hold_commands(&self, patience: Duration) -> bool {
        self.server.common.control.hold(Instant::now() + patience)
    }

    /// Stops serving, with every request that was taken answered. [Hold the commands](Self::hold_commands) first.
    ///
    /// It also returns when requests began to wait. Spare trees are given up.
    pub fn pause(mut self) -> (Paused, Instant) {
        let server = self.server.clone();
        // All this may wait on the kernel, so requests are still served.
        let jobs = server.keeping.pause();
        self.stop_upkeep();
        // The next server will not know which names the kernel has cached as absent.
        remains::sweep(&server);
        let connections = server.connections();
        for connection in &connections {
            connection.cache.finish_dropping(None);
            connection.primer.stop();
        }
        if let Err(error) = server.volume().prepare_to_suspend() {
            tracing::debug!("cannot prepare the volume: {error}");
        }
        let since = stop_serving(&connections);
        self.guard.watchlist.serve(None);

        let mut descriptors = Descriptors::default();
        let main = server.main.save(&mut descriptors);
        let jobs = jobs.into_iter().map(|kept| kept.save(&mut descriptors)).collect();
        (Paused { saved: SavedMount { main, jobs, numbers: server.common.numbers.save() }, descriptors }, since)
    }
}

/// A request under way may be waiting for others, such as a write for its pages to be written back. So an attempt that
/// takes too long lets those through.
fn stop_serving(connections: &[Arc<Connection>]) -> Instant {
    let mut hold = FIRST_HOLD;
    loop {
        let since = Instant::now();
        if let Some(held) = connections.iter().map(|it| it.pool.hold(since + hold)).collect::<Option<Vec<_>>>() {
            connections.iter().for_each(|connection| connection.pool.stop());
            drop(held);
            connections.iter().for_each(|connection| connection.join());
            return since;
        }
        thread::sleep(hold);
        hold = HOLD_MAX.min(2 * hold);
    }
}

impl Paused {
    /// Puts together what another process has sent.
    pub fn new(saved: SavedMount, received: Vec<OwnedFd>) -> Self {
        let mut descriptors = Descriptors::default();
        received.into_iter().for_each(|descriptor| _ = descriptors.add(Arc::new(descriptor)));
        Self { saved, descriptors }
    }

    /// What to send besides the saved state, in this order.
    pub fn descriptors(&self) -> impl ExactSizeIterator<Item = BorrowedFd<'_>> {
        self.descriptors.all()
    }

    /// `volume` must have the nodes that were in use at the pause. The rest is as for [`Mount::new`].
    pub fn resume(
        &self,
        volume: Volume,
        directory: &Path,
        options: Options,
        guard: Arc<Guard>,
        handler: impl Fn(Session, &Server) + Send + Sync + 'static,
    ) -> Result<Resuming> {
        let Self { saved, descriptors } = self;
        let server = Server::assemble(volume, options, &guard, handler, |common| {
            Connection::restore(common, &saved.main, MountPoint::at(directory), None, descriptors)
        })?;
        server.common.numbers.restore(&saved.numbers);
        let restore = |job: &SavedJob| {
            let copies = job.copies.iter().map(|copy| server.copies.restore(copy, descriptors));
            let (copies, line) = (copies.collect::<io::Result<Vec<_>>>()?, descriptors.get(job.line)?);
            let trees = job.trees.iter().map(|&(base, copy)| (NodeId(base), NodeId(copy))).collect();
            Ok((server.common.jobs.begin(trees, job.process, line), copies))
        };
        let jobs = saved.jobs.iter().map(restore).collect::<io::Result<_>>()?;
        Ok(Resuming { server, guard, jobs })
    }
}

impl Resuming {
    /// Answers the requests that have queued up, and goes on from there.
    pub fn start(self) -> Result<Mount> {
        let Self { server, guard, jobs } = self;
        let mut mount = Mount::of(server.clone(), guard);
        server.connections().iter().try_for_each(|connection| connection.serve())?;
        mount.start_upkeep()?;
        for (job, copies) in jobs {
            let copies = copies.into_iter().map(|copy| server.copies.hand_out(copy)).collect();
            server.keeping.keep(server.clone(), Kept { job, copies })?;
        }
        Ok(mount)
    }
}
