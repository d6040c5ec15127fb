//! The life of a mount.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use pandofs_volume::Volume;
use rustix::mount::UnmountFlags;

use crate::channel::Channel;
use crate::control::Control;
use crate::pool::Pool;
use crate::protocol::TRANSFER_BYTES_MAX;
use crate::server::{Server, Shared};
use crate::{Error, Options, Result, Session, attach, eviction, handshake};

/// A mounted volume and the threads that serve it. Dropping it unmounts.
pub struct Mount {
    server: Server,
    unmounter: Unmounter,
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
            Self::start(Server::new(volume, channel, kernel, Control::new(handler)), &directory)
        };
        let mut mount = start().inspect_err(|_| _ = attach::detach(&directory, UnmountFlags::DETACH))?;
        let server = mount.server.clone();
        let evicting = thread::Builder::new().name("evict".into()).spawn(move || eviction::run(&server.0))?;
        mount.server.0.eviction.start(evicting.thread());
        mount.evicting = Some(evicting);
        Ok(mount)
    }

    fn start(server: Server, directory: &Path) -> io::Result<Self> {
        let device_number = attach::device_number(directory)?;
        widen_read_ahead(device_number);
        let unmounter = Unmounter { shared: Arc::downgrade(&server.0), directory: directory.into(), device_number };
        let pool = Arc::new(Pool::new(server.clone())?);
        let running = Arc::clone(&pool);
        let serving = thread::Builder::new().name("watchdog".into()).spawn(move || running.run())?;
        Ok(Self { server, unmounter, pool, serving: Some(serving), evicting: None })
    }

    /// A means to end the mount from another thread.
    pub fn unmounter(&self) -> Unmounter {
        self.unmounter.clone()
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
            if let Err(error) = self.unmounter.stop() {
                tracing::error!("cannot unmount: {error}");
            }
            self.join();
        }
    }
}

/// Ends a [`Mount`]. It does not keep the mount or its volume alive.
#[derive(Clone)]
pub struct Unmounter {
    shared: Weak<Shared>,
    directory: PathBuf,
    device_number: (u32, u32),
}

impl Unmounter {
    /// Writes back dirty pages, detaches the mount, and makes [`Mount::wait`] return even if that failed.
    /// Files that are still open give `ENOTCONN` from then on.
    pub fn stop(&self) -> Result<()> {
        let Some(server) = self.shared.upgrade().map(Server) else { return Ok(()) };
        let drained = server.drain();
        // Something else may have been mounted there since.
        let is_ours = attach::device_number(&self.directory).is_ok_and(|number| number == self.device_number);
        let detached = if is_ours { attach::detach(&self.directory, UnmountFlags::DETACH) } else { Ok(()) };
        server.0.end(Ok(()));
        detached.and(drained.map_err(Error::from))
    }
}

/// Lets read-ahead on this mount fill a whole request. Only root may; others keep the kernel's 128 KiB.
fn widen_read_ahead((major, minor): (u32, u32)) {
    let setting = format!("/sys/class/bdi/{major}:{minor}/read_ahead_kb");
    if let Err(error) = fs::write(&setting, (TRANSFER_BYTES_MAX / 1024).to_string()) {
        tracing::debug!("{setting}: {error}");
    }
}
