//! The life of a mount.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use pandofs_volume::Volume;
use rustix::mount::UnmountFlags;

use crate::channel::Channel;
use crate::control::Control;
use crate::guard::Guard;
use crate::mount_point::MountPoint;
use crate::pool::Pool;
use crate::server::{Server, Shared};
use crate::{Error, Options, Result, Session, attach, eviction, handshake};

/// A mounted volume and the threads that serve it. Dropping it unmounts.
pub struct Mount {
    server: Server,
    pool: Arc<Pool>,
    serving: Option<JoinHandle<()>>,
    evicting: Option<JoinHandle<()>>,
}

impl Mount {
    /// Mounts `volume` on `directory`, and returns when it is usable.
    ///
    /// `handler` is called, on a thread of its own, for each command that [connects](crate::connect).
    pub fn new(
        volume: Volume,
        directory: &Path,
        options: Options,
        handler: impl Fn(Session) + Send + Sync + 'static,
    ) -> Result<Self> {
        let directory = fs::canonicalize(directory.join(".")).map_err(|error| Error::at(directory, error))?;
        let device = attach::attach(&directory, &options)?;
        let start = || {
            let channel = Channel::new(device)?;
            let kernel = handshake::shake_hands(&channel)?;
            Self::start(Server::new(volume, MountPoint::new(&directory)?, channel, kernel, Control::new(handler)))
        };
        let mut mount = start().inspect_err(|_| _ = attach::detach(&directory, UnmountFlags::DETACH))?;
        let server = mount.server.clone();
        let evicting = thread::Builder::new().name("evict".into()).spawn(move || eviction::run(&server.0))?;
        mount.server.0.eviction.start(evicting.thread());
        mount.evicting = Some(evicting);
        Ok(mount)
    }

    fn start(server: Server) -> io::Result<Self> {
        let mount_point = server.0.mount_point.clone();
        if let Err(error) = mount_point.widen_read_ahead() {
            tracing::debug!("cannot widen read-ahead: {error}");
        }
        let pool = Arc::new(Pool::new(server.clone())?);
        let running = Arc::clone(&pool);
        let serving = thread::Builder::new().name("watchdog".into()).spawn(move || {
            let _guard =
                Guard::start(&mount_point).inspect_err(|error| tracing::warn!("cannot start the guard: {error}"));
            running.run();
        })?;
        Ok(Self { server, pool, serving: Some(serving), evicting: None })
    }

    /// A means to end the mount from another thread.
    pub fn unmounter(&self) -> Unmounter {
        Unmounter(Arc::downgrade(&self.server.0))
    }

    /// Blocks until the mount has ended and every thread and handler has returned. The caller closes the volume.
    pub fn wait(mut self) -> Result<()> {
        let outcome = self.server.0.wait_for_end();
        self.join();
        Ok(outcome?)
    }

    /// Handlers and eviction may be waiting on the kernel, which may be waiting on the pool, so the pool stops last.
    fn join(&mut self) {
        self.server.0.control.close();
        self.server.0.eviction.stop();
        self.evicting.take().map(JoinHandle::join);
        self.pool.stop();
        self.serving.take().map(JoinHandle::join);
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.serving.is_some() {
            if let Err(error) = self.unmounter().stop() {
                tracing::error!("cannot unmount: {error}");
            }
            self.join();
        }
    }
}

/// Ends a [`Mount`]. It does not keep the mount or its volume alive.
#[derive(Clone)]
pub struct Unmounter(Weak<Shared>);

impl Unmounter {
    /// Writes back dirty pages, detaches the mount, and makes [`Mount::wait`] return even if that failed.
    /// Files that are still open give `ENOTCONN` from then on.
    pub fn stop(&self) -> Result<()> {
        let Some(server) = self.0.upgrade().map(Server) else { return Ok(()) };
        let drained = server.drain();
        let place = &server.0.mount_point;
        let detached = if place.is_current() { attach::detach(&place.directory, UnmountFlags::DETACH) } else { Ok(()) };
        server.0.end(Ok(()));
        detached.and(drained.map_err(Error::from))
    }
}
