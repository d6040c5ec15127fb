//! The life of a mount: its parts are put together here.

use std::path::Path;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use pandofs_volume::{NodeId, Volume};
use rustix::mount::UnmountFlags;

use crate::cache::KernelCache;
use crate::channel::Channel;
use crate::control::{Control, Session};
use crate::guard::Guard;
use crate::housekeeping::Housekeeping;
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::mappings::Mappings;
use crate::mount_point::{MountPoint, widen_read_ahead};
use crate::numbers::InodeNumbers;
use crate::pool::Pool;
use crate::preload::Preload;
use crate::requests::Context;
use crate::server::Server;
use crate::traffic::Traffic;
use crate::{Error, Options, Result, attach, handshake};

/// A mounted volume and the threads that serve it. Dropping it unmounts.
pub struct Mount {
    server: Arc<Server>,
    pool: Arc<Pool>,
    control: Arc<Control>,
    housekeeping: Arc<Housekeeping>,
    threads: Option<Threads>,
}

#[derive(Default)]
struct Threads {
    serving: Option<JoinHandle<()>>,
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
        let mut mount = Channel::new(device)
            .and_then(|channel| Self::assemble(volume, channel, &directory, &options, handler))
            .inspect_err(|_| _ = attach::detach(&directory, UnmountFlags::DETACH))?;
        mount.start()?;
        Ok(mount)
    }

    fn assemble(
        volume: Volume,
        channel: Channel,
        directory: &Path,
        options: &Options,
        handler: impl Fn(Session, &Server) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let kernel = handshake::shake_hands(&channel)?;
        let (channel, traffic) = (Arc::new(channel), Arc::<Traffic>::default());
        let mount_point = Arc::new(MountPoint::new(directory));
        let cache = Arc::new(KernelCache::new(volume.clone(), channel.clone(), mount_point.clone()));
        let mappings = Arc::new(Mappings::new(volume.clone(), channel.clone(), mount_point.clone(), traffic.clone()));
        let housekeeping =
            Housekeeping::new(volume.clone(), channel.clone(), mount_point.clone(), traffic.clone(), options.nodes_max);
        let housekeeping = Arc::new(housekeeping);
        let server = Arc::new(Server {
            volume: volume.clone(),
            mount_point,
            cache: cache.clone(),
            mappings: mappings.clone(),
            listings: Arc::default(),
            jobs: Arc::new(Jobs::new(volume.clone())),
            limits: Arc::new(Limits::new(volume.clone())),
            statistics: Arc::default(),
        });
        let handling = server.clone();
        let control = Arc::new(Control::new(move |session| {
            let _running = handling.begin_change();
            handler(session, &handling);
        }));
        let context = Context {
            kernel,
            numbers: InodeNumbers::new(volume.clone(), options.inode32),
            preload: Preload::new(volume.clone(), channel.clone()),
            listings: server.listings.clone(),
            jobs: server.jobs.clone(),
            limits: server.limits.clone(),
            interest: Default::default(),
            control: control.clone(),
            volume,
            channel,
            traffic,
            cache,
            mappings,
        };
        let pool = Arc::new(Pool::new(context, housekeeping.clone(), server.statistics.clone())?);
        Ok(Self { server, pool, control, housekeeping, threads: Some(Threads::default()) })
    }

    fn start(&mut self) -> io::Result<()> {
        let (threads, named) =
            (self.threads.get_or_insert_default(), |name: &str| thread::Builder::new().name(name.into()));
        let (pool, housekeeping) = (self.pool.clone(), self.housekeeping.clone());
        threads.serving = Some(named("watchdog").spawn(move || pool.run())?);
        threads.housekeeping = Some(named("housekeeping").spawn(move || housekeeping.run())?);

        let (device, directory) = (self.server.mount_point.identify()?, self.server.mount_point.directory.clone());
        if let Err(error) = widen_read_ahead(device) {
            tracing::debug!("cannot widen read-ahead: {error}");
        }
        let (keep, released) = mpsc::channel();
        let guarding = named("guard").spawn(move || match Guard::start(&directory, device) {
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
        Unmounter(Arc::downgrade(&self.server), Arc::downgrade(&self.pool))
    }

    /// Blocks until the mount has ended and every thread and handler has returned. The caller closes the volume.
    pub fn wait(mut self) -> Result<()> {
        let outcome = self.pool.ending.wait();
        self.join();
        Ok(outcome?)
    }

    /// Handlers and housekeeping may be waiting on the kernel, which may be waiting on the pool, so that stops last.
    fn join(&mut self) {
        let Some(threads) = self.threads.take() else { return };
        self.control.close();
        self.housekeeping.stop();
        threads.housekeeping.map(JoinHandle::join);
        self.pool.stop();
        threads.serving.map(JoinHandle::join);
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
pub struct Unmounter(Weak<Server>, Weak<Pool>);

impl Unmounter {
    /// Writes back dirty pages, detaches the mount, and makes [`Mount::wait`] return even if that failed.
    /// Files that are still open give `ENOTCONN` from then on.
    pub fn stop(&self) -> Result<()> {
        let (Some(server), Some(pool)) = (self.0.upgrade(), self.1.upgrade()) else { return Ok(()) };
        let (written, place) = (server.write_back(&[NodeId::ROOT]), server.mount_point.clone());
        let detached = if place.is_current() { attach::detach(&place.directory, UnmountFlags::DETACH) } else { Ok(()) };
        pool.ending.end(Ok(()));
        detached.and(written.map_err(Error::from))
    }
}
