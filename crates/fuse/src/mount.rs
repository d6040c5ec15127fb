//! The life of a mount: its parts are put together here.

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use pandofs_volume::{NodeId, Volume};
use rustix::mount::UnmountFlags;

use crate::channel::Channel;
use crate::connection::{Common, Connection};
use crate::control::{Control, Session};
use crate::guard::{Guard, Watchlist};
use crate::housekeeping::Housekeeping;
use crate::jobs::Jobs;
use crate::mount_point::MountPoint;
use crate::numbers::InodeNumbers;
use crate::server::Server;
use crate::{Error, Options, Result, attach};

/// A mounted volume and the threads that serve it. Dropping it unmounts.
pub struct Mount {
    server: Arc<Server>,
    threads: Option<Threads>,
}

#[derive(Default)]
struct Threads {
    housekeeping: Option<JoinHandle<()>>,
    /// It keeps the guard until the sender is dropped.
    guarding: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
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
        let device = attach::attach(&directory, &options)?;
        let server = Channel::new(device)
            .and_then(|channel| Self::assemble(volume, channel, &directory, options, handler))
            .inspect_err(|_| _ = attach::detach(&directory, UnmountFlags::DETACH))?;
        let mut mount = Self { server, threads: Some(Threads::default()) };
        mount.start(&directory)?;
        Ok(mount)
    }

    fn assemble(
        volume: Volume,
        channel: Channel,
        directory: &Path,
        options: Options,
        handler: impl Fn(Session, &Server) + Send + Sync + 'static,
    ) -> io::Result<Arc<Server>> {
        // The server holds its connections, and those the way to its commands.
        let made = Arc::new(OnceLock::<Weak<Server>>::new());
        let handling = made.clone();
        let control = Control::new(move |session| {
            if let Some(server) = handling.wait().upgrade() {
                let _running = server.begin_change();
                handler(session, &server);
            }
        });
        let common = Common {
            control: Arc::new(control),
            numbers: Arc::new(InodeNumbers::new(volume.clone(), options.inode32)),
            jobs: Arc::new(Jobs::new(volume.clone())),
            housekeeping: Arc::new(Housekeeping::new(volume.clone(), options.nodes_max)),
            renames: Arc::default(),
            statistics: Arc::default(),
            watchlist: Arc::new(Watchlist::new()?),
            options: Arc::new(options),
            volume,
        };
        let main = Connection::new(&common, channel, MountPoint::at(directory), None)?;
        let server = Server::new(common, main);
        made.get_or_init(|| Arc::downgrade(&server));
        Ok(server)
    }

    fn start(&mut self, directory: &Path) -> io::Result<()> {
        let (threads, named) =
            (self.threads.get_or_insert_default(), |name: &str| thread::Builder::new().name(name.into()));
        let (device, server) = (self.server.main.start()?, self.server.clone());
        threads.housekeeping = Some(named("housekeeping").spawn(move || server.common.housekeeping.run(&server))?);

        let (keep, released) = mpsc::channel();
        let (directory, watchlist) = (directory.to_owned(), self.server.common.watchlist.clone());
        let guarding = named("guard").spawn(move || match Guard::start(&directory, device, &watchlist) {
            Ok(_guard) => _ = released.recv(),
            Err(error) => tracing::warn!("cannot start the guard: {error}"),
        })?;
        threads.guarding = Some((keep, guarding));
        Ok(())
    }

    /// The mount as commands see it, for work that no command asks for.
    pub fn server(&self) -> Arc<Server> {
        self.server.clone()
    }

    /// A means to end the mount from another thread.
    pub fn unmounter(&self) -> Unmounter {
        Unmounter(Arc::downgrade(&self.server))
    }

    /// Blocks until the mount has ended and every thread and handler has returned. The caller closes the volume.
    pub fn wait(mut self) -> Result<()> {
        let outcome = self.server.main.pool.ending.wait();
        self.join();
        Ok(outcome?)
    }

    /// Handlers and housekeeping may be waiting on the kernel, which may be waiting on the pool, so that stops last.
    fn join(&mut self) {
        let Some(threads) = self.threads.take() else { return };
        self.server.common.control.close();
        self.server.common.housekeeping.stop();
        threads.housekeeping.map(JoinHandle::join);
        self.server.copies.close();
        self.server.main.close();
        if let Some((keep, guarding)) = threads.guarding {
            drop(keep);
            let _ = guarding.join();
        }
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.threads.is_some() {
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
