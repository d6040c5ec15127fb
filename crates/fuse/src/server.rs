//! What the threads of one mount share, and what a command may ask of them.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pandofs_volume::{Stale, Volume};
use parking_lot::{Condvar, Mutex};
use rustix::event::Timespec;

use crate::channel::Channel;
use crate::control::Control;
use crate::eviction::Eviction;
use crate::handles::OpenFiles;
use crate::handshake::Kernel;
use crate::interest::Interest;
use crate::listings::Listings;
use crate::mount_point::MountPoint;
use crate::preload::Preload;
use crate::renames::Renames;
use crate::statistics::{RequestStatistics, Statistics};

/// A running mount, as a command's handler sees it. A clone kept past the handler keeps the volume open.
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) volume: Volume,
    pub(crate) mount_point: MountPoint,
    pub(crate) channel: Channel,
    pub(crate) kernel: Kernel,
    pub(crate) control: Control,
    pub(crate) eviction: Eviction,
    pub(crate) open_files: OpenFiles,
    pub(crate) listings: Listings,
    pub(crate) interest: Interest,
    pub(crate) preload: Preload,
    pub(crate) renames: Renames,
    pub(crate) statistics: Statistics,
    /// Requests being served that the kernel sent without waiting: written-back pages and forgotten nodes.
    pub(crate) unawaited: AtomicUsize,
    /// Serving threads that wait for the kernel to drop pages, which takes reads and writes that others must serve.
    pub(crate) waiting_for_pages: AtomicUsize,
    outcome: Mutex<Option<io::Result<()>>>,
    ended: Condvar,
}

impl Server {
    pub(crate) fn new(
        volume: Volume,
        mount_point: MountPoint,
        channel: Channel,
        kernel: Kernel,
        control: Control,
    ) -> Self {
        Self(Arc::new(Shared {
            volume,
            mount_point,
            channel,
            kernel,
            control,
            eviction: Eviction::default(),
            open_files: OpenFiles::default(),
            listings: Listings::default(),
            interest: Interest::default(),
            preload: Preload::default(),
            renames: Renames::default(),
            statistics: Statistics::default(),
            unawaited: 0.into(),
            waiting_for_pages: 0.into(),
            outcome: None.into(),
            ended: Condvar::new(),
        }))
    }

    /// The volume being served.
    pub fn volume(&self) -> &Volume {
        &self.0.volume
    }

    /// Brings the volume up to date with the kernel. Call it before cloning, reading or syncing a tree.
    ///
    /// It writes back every page that was dirtied through a mapping before the call. The price is that files open
    /// for both reading and writing leave the kernel's page cache.
    pub fn drain(&self) -> io::Result<()> {
        for node in self.0.open_files.mappable() {
            self.0.channel.drop_pages(node, 0..u64::MAX)?;
        }
        self.0.settle();
        Ok(())
    }

    /// Drops from the kernel's caches what a change made directly on the volume has outdated. Call it before
    /// reporting the change as done.
    pub fn invalidate(&self, stale: &Stale) -> io::Result<()> {
        // Names go first: that waits out any listing in progress, which could otherwise cache old entries again.
        // It waits out a rename too, after which the entry may have another name.
        let (mut entries, mut outcome) = (stale.entries.clone(), Ok(()));
        let mut parents = BTreeSet::new();
        while let Some(entry) = entries.pop() {
            if parents.insert(entry.0)
                && let Ok(path) = self.0.volume.path_of(entry.0)
                && let Err(error) = self.0.mount_point.wait_for_lookups(entry.0, &path)
            {
                tracing::debug!("cannot wait for lookups in {}: {error}", path.display());
            }
            outcome = outcome.and(self.0.channel.drop_entry(entry.0, &entry.1));
            entries.extend(self.0.renames.take_destinations(&entry));
        }
        for &node in &stale.nodes {
            outcome = outcome.and(self.0.channel.drop_pages(node, 0..u64::MAX));
        }
        outcome
    }

    /// The kinds of request seen since mounting.
    pub fn statistics(&self) -> Vec<RequestStatistics> {
        self.0.statistics.report()
    }
}

impl Shared {
    /// Waits for a moment at which no request is queued and none that the kernel sent on its own is being served.
    /// A mount that never has such a moment has long since served the older ones when the patience runs out.
    pub(crate) fn settle(&self) {
        const PATIENCE: Duration = Duration::from_millis(100);
        let start = Instant::now();
        while (self.channel.has_request(Timespec::default()) || self.unawaited.load(Ordering::SeqCst) > 0)
            && start.elapsed() < PATIENCE
        {
            std::thread::sleep(Duration::from_micros(20));
        }
    }

    /// Says that the mount is over. The first outcome counts.
    pub(crate) fn end(&self, outcome: io::Result<()>) {
        self.outcome.lock().get_or_insert(outcome);
        self.ended.notify_all();
    }

    pub(crate) fn wait_for_end(&self) -> io::Result<()> {
        let mut outcome = self.outcome.lock();
        self.ended.wait_while(&mut outcome, |outcome| outcome.is_none());
        outcome.replace(Ok(())).unwrap_or(Ok(()))
    }
}
