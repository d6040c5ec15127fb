//! One connection to the kernel, and the threads that serve it.
//!
//! The mount has one. A job's copy may have a *private* one, on which the kernel skips `open`.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use pandofs_volume::{NodeId, Stale, Volume};
use parking_lot::Mutex;

use crate::channel::Channel;
use crate::control::Control;
use crate::guard::{Watched, Watchlist};
use crate::handover::{Descriptors, Kernel, SavedConnection};
use crate::housekeeping::Housekeeping;
use crate::jobs::Jobs;
use crate::mount_point::{MountPoint, widen_read_ahead};
use crate::numbers::InodeNumbers;
use crate::pool::Pool;
use crate::renames::Renames;
use crate::requests::Context;
use crate::statistics::Statistics;
use crate::{Options, attach, handshake, primer};

/// What all connections of a server share.
#[derive(Clone)]
pub(crate) struct Common {
    pub(crate) volume: Volume,
    pub(crate) options: Arc<Options>,
    pub(crate) control: Arc<Control>,
    pub(crate) numbers: Arc<InodeNumbers>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) renames: Arc<Renames>,
    pub(crate) housekeeping: Arc<Housekeeping>,
    pub(crate) statistics: Arc<Statistics>,
    pub(crate) watchlist: Arc<Watchlist>,
}

impl Common {
    pub(crate) fn new(volume: Volume, options: Options, control: Control, watchlist: Arc<Watchlist>) -> Self {
        Self {
            control: Arc::new(control),
            numbers: Arc::new(InodeNumbers::new(volume.clone(), options.inode32)),
            jobs: Arc::new(Jobs::new(volume.clone())),
            housekeeping: Arc::new(Housekeeping::new(volume.clone(), options.nodes_max)),
            renames: Arc::default(),
            statistics: Arc::default(),
            options: Arc::new(options),
            watchlist,
            volume,
        }
    }
}

pub(crate) struct Connection {
    context: Arc<Context>,
    pub(crate) pool: Arc<Pool>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    watched: Mutex<Option<Watched>>,
}

impl std::ops::Deref for Connection {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Connection {
    /// Answers the kernel's first request. With `only`, it is the private connection of that tree.
    pub(crate) fn new(
        common: &Common,
        channel: Channel,
        mount_point: MountPoint,
        only: Option<NodeId>,
    ) -> io::Result<Self> {
        Self::assemble(common, handshake::shake_hands(&channel)?, channel, mount_point, only)
    }

    fn assemble(
        common: &Common,
        kernel: Kernel,
        channel: Channel,
        mount_point: MountPoint,
        only: Option<NodeId>,
    ) -> io::Result<Self> {
        let context = Arc::new(Context::new(common, kernel, channel, mount_point, only));
        let pool = Arc::new(Pool::new(context.clone(), common.housekeeping.clone(), common.statistics.clone())?);
        Ok(Self { context, pool, threads: Mutex::default(), watched: Mutex::default() })
    }

    /// Call it when no request is being served.
    pub(crate) fn save(&self, descriptors: &mut Descriptors) -> SavedConnection {
        SavedConnection {
            channel: descriptors.add(self.channel.0.clone()),
            device: self.mount_point.device().unwrap_or_default(),
            kernel: self.kernel,
            open_files: self.mappings.open_files.save(),
            open_directories: self.listings.save(),
            refusals: self.mappings.refusals.save(),
            resized: self.cache.resizes.save(),
            limited_files: self.limits.save(),
            loans: self.private.as_ref().map(|private| private.loans.save()).unwrap_or_default(),
        }
    }

    pub(crate) fn restore(
        common: &Common,
        saved: &SavedConnection,
        mount_point: MountPoint,
        only: Option<NodeId>,
        descriptors: &Descriptors,
    ) -> io::Result<Self> {
        let channel = Channel(descriptors.get(saved.channel)?);
        let connection = Self::assemble(common, saved.kernel, channel, mount_point.known_as(saved.device), only)?;
        connection.mappings.open_files.restore(&saved.open_files);
        connection.listings.restore(&saved.open_directories);
        connection.mappings.refusals.restore(&saved.refusals);
        saved.resized.iter().for_each(|&file| connection.cache.resizes.note(NodeId(file)));
        saved.limited_files.as_ref().inspect(|files| connection.limits.restore(files));
        if let Some(private) = &connection.private {
            private.loans.restore(&saved.loans);
            *connection.watched.lock() = Some(common.watchlist.watch(saved.device)?);
        }
        Ok(connection)
    }

    /// Even after a failure it must be [closed](Self::close).
    pub(crate) fn serve(&self) -> io::Result<()> {
        let pool = self.pool.clone();
        let (mut threads, named) = (self.threads.lock(), |name: &str| thread::Builder::new().name(name.into()));
        for (number, context) in std::iter::repeat_n(self.context.clone(), primer::THREADS).enumerate() {
            threads.push(named("primer").spawn(move || context.primer.run(number))?);
        }
        threads.push(named("watchdog").spawn(move || pool.run())?);
        Ok(())
    }

    /// Serves a new connection, and returns its device number.
    pub(crate) fn start(&self) -> io::Result<u64> {
        self.serve()?;
        let device = self.mount_point.identify()?;
        if let Err(error) = widen_read_ahead(device) {
            tracing::debug!("cannot widen read-ahead: {error}");
        }
        Ok(device)
    }

    /// Makes a private connection, and serves it.
    pub(crate) fn private(common: &Common, tree: NodeId) -> io::Result<Self> {
        let channel = Channel::new(attach::open_device()?.into())?;
        let mount_point = MountPoint::holding(Arc::new(attach::mount_nowhere(&channel, &common.options)?));
        let connection = Self::new(common, channel, mount_point, Some(tree))?;
        let watched = connection.start().and_then(|device| common.watchlist.watch(device));
        *connection.watched.lock() = Some(watched.inspect_err(|_| connection.close())?);
        Ok(connection)
    }

    /// Another mount of a private connection, attached nowhere.
    pub(crate) fn new_mount(&self, options: &Options) -> io::Result<OwnedFd> {
        attach::mount_nowhere(&*self.channel, options)
    }

    pub(crate) fn invalidate(&self, stale: &Stale) -> io::Result<()> {
        stale.nodes.iter().for_each(|node| self.limits.forget_totals_above(*node));
        self.cache.invalidate(stale)
    }

    /// Waits until the nodes that the kernel has dropped are forgotten. A serving thread may call it.
    pub(crate) fn settle_forgets(&self, deadline: Instant) {
        let _waiting = self.traffic.waiting.enter();
        self.traffic.settle_forgets(&self.channel, deadline);
    }

    /// The first steps may wait on the kernel, which may be waiting on the pool, so that stops last.
    pub(crate) fn close(&self) {
        self.primer.stop();
        self.watched.lock().take();
        drop(self.mount_point.let_go());
        self.pool.stop();
        self.join();
        self.private.as_ref().inspect(|private| private.loans.write_off(&self.volume));
    }

    /// Waits for the threads, once the primer and the pool have been stopped.
    pub(crate) fn join(&self) {
        self.threads.lock().drain(..).for_each(|thread| _ = thread.join());
    }
}
