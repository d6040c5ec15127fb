//! The life of a mount.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use pandofs_volume::{NodeId, Volume};
use rustix::mount::UnmountFlags;

use crate::channel::Channel;
use crate::connection::Connection;
use crate::mount_point::MountPoint;
use crate::{Error, Guard, MountEntry, Options, Result, Server, Session, attach, mounts};

/// A mounted volume and the threads that serve it. Dropping it unmounts.
pub struct Mount {
    pub(crate) server: Arc<Server>,
    pub(crate) guard: Arc<Guard>,
    housekeeping: Option<JoinHandle<()>>,
    /// Whether it has ended or been paused.
    is_over: bool,
}

impl Mount {
    /// Mounts `volume` on `directory`, and returns when it is usable.
    ///
    /// `handler` is called, on a thread of its own, for each command that [connects](crate::connect).
    pub fn new(
        volume: Volume,
        directory: &Path,
        options: Options,
        handler: impl Fn(Session, &Server) + Send + Sync + 'static,
    ) -> Result<Self> {
        let directory = fs::canonicalize(directory.join(".")).map_err(|error| Error::at(directory, error))?;
        let (guard, device) = (Guard::start(&directory)?, attach::attach(&directory, &options)?);
        let connect = |common: &_| Connection::new(common, Channel::new(device)?, MountPoint::at(&directory), None);
        let server = Server::assemble(volume, options, &guard, handler, connect)
            .inspect_err(|_| _ = attach::detach(&directory, UnmountFlags::DETACH))?;
        if server.common.options.has_limits {
            server.enforce_limits();
        }
        let mut mount = Self::of(server, guard);
        mount.server.main.start()?;
        mount.start_upkeep()?;
        Ok(mount)
    }

    pub(crate) fn of(server: Arc<Server>, guard: Arc<Guard>) -> Self {
        Self { server, guard, housekeeping: None, is_over: false }
    }

    /// Call it once requests are served.
    pub(crate) fn start_upkeep(&mut self) -> io::Result<()> {
        let (server, thread) = (self.server.clone(), thread::Builder::new().name("housekeeping".into()));
        self.guard.watchlist.serve(server.main.mount_point.device());
        self.housekeeping = Some(thread.spawn(move || server.common.housekeeping.run(&server))?);
        Ok(())
    }

    /// The first step of ending or pausing.
    pub(crate) fn stop_upkeep(&mut self) {
        self.is_over = true;
        self.server.common.housekeeping.stop();
        self.housekeeping.take().map(JoinHandle::join);
        self.server.copies.close();
    }

    /// The mount as commands see it, for work that no command asks for.
    pub fn server(&self) -> Arc<Server> {
        self.server.clone()
    }

    /// Where it is mounted now, if anywhere.
    pub fn directory(&self) -> Option<PathBuf> {
        let mount_point = &self.server.main.mount_point;
        let is_it = |mount: &MountEntry| Some(mount.device) == mount_point.device() && mount.root == Path::new("/");
        let moved = || mounts().into_iter().find(is_it).map(|mount| mount.directory);
        mount_point.current_directory().map(Into::into).or_else(moved)
    }

    /// Its guard, which can serve again after a [pause](Self::pause).
    pub fn guard(&self) -> Arc<Guard> {
        self.guard.clone()
    }

    /// A means to end the mount from another thread.
    pub fn unmounter(&self) -> Unmounter {
        Unmounter(Arc::downgrade(&self.server))
    }

    /// Has `listener` called when the mount ends, if it [has not](Self::has_ended) already.
    pub fn on_end(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.server.main.pool.ending.listen(Box::new(listener));
    }

    /// Whether [`wait`](Self::wait) has only the threads left to wait for.
    pub fn has_ended(&self) -> bool {
        self.server.main.pool.ending.has_come()
    }

    /// Blocks until the mount has ended and every thread and handler has returned. The caller closes the volume.
    pub fn wait(mut self) -> Result<()> {
        let outcome = self.server.main.pool.ending.wait();
        self.join();
        Ok(outcome?)
    }

    /// Handlers and housekeeping may be waiting on the kernel, which may be waiting on the pool, so that stops last.
    fn join(&mut self) {
        self.server.common.control.close();
        self.server.keeping.close(&self.server);
        self.stop_upkeep();
        self.server.main.close();
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if !self.is_over {
            if let Err(error) = self.unmounter().stop() {
                tracing::error!("cannot unmount: {error}");
            }
            self.join();
        }
    }
}

/// Ends a [`Mount`]. It does not keep the mount or its volume alive.
#[derive(Clone)]
pub struct Unmounter(Weak<Server>);

impl Unmounter {
    /// Writes back dirty pages, detaches the mount, and makes [`Mount::wait`] return even if that failed.
    /// Files that are still open give `ENOTCONN` from then on.
    pub fn stop(&self) -> Result<()> {
        let Some(server) = self.0.upgrade() else { return Ok(()) };
        let (written, place) = (server.write_back(&[NodeId::ROOT]), server.main.mount_point.current_directory());
        let detached = place.map_or(Ok(()), |directory| attach::detach(directory, UnmountFlags::DETACH));
        server.main.pool.ending.end(Ok(()));
        detached.and(written.map_err(Error::from))
    }
}
