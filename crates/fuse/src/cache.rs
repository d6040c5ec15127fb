//! Telling the kernel of changes that did not pass through it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use pandofs_volume::{NAME_BYTES_MAX, NodeId, Stale, Volume};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, StatxFlags};
use rustix::io::Errno;

use crate::channel::Channel;
use crate::connection::Common;
use crate::handover::Kernel;
use crate::mount_point::MountPoint;
use crate::remains::Remains;
use crate::renames::Renames;
use crate::resizes::Resizes;

/// When the kernel has forgotten this many nodes, it is taken to be at work on the tree that it was told to drop.
const FIRST_NODES: usize = 256;
const PROGRESS_POLL: Duration = Duration::from_micros(100);
const UNSYNCED_LOOKUP: AtFlags = AtFlags::SYMLINK_NOFOLLOW.union(AtFlags::STATX_DONT_SYNC);

pub(crate) struct KernelCache {
    volume: Volume,
    kernel: Kernel,
    channel: Arc<Channel>,
    mount_point: Arc<MountPoint>,
    pub(crate) renames: Arc<Renames>,
    pub(crate) resizes: Resizes,
    pub(crate) remains: Remains,
    /// Threads that wait while the kernel drops removed trees.
    dropping: Mutex<Vec<JoinHandle<io::Result<()>>>>,
}

impl KernelCache {
    pub(crate) fn new(common: &Common, kernel: Kernel, channel: Arc<Channel>, mount_point: Arc<MountPoint>) -> Self {
        let (volume, renames) = (common.volume.clone(), common.renames.clone());
        let (remains, (resizes, dropping)) = (Remains::new(volume.clone()), Default::default());
        Self { volume, kernel, channel, mount_point, renames, resizes, remains, dropping }
    }

    pub(crate) fn invalidate(&self, stale: &Stale) -> io::Result<()> {
        // Names go first: that waits out any listing in progress, which could otherwise cache old entries again.
        // It waits out a rename too, after which the entry may have another name.
        let (mut entries, mut outcome) = (stale.entries.clone(), Ok(()));
        let mut parents = BTreeSet::new();
        while let Some(entry) = entries.pop() {
            if parents.insert(entry.0)
                && let Err(error) = self.wait_for_lookups(entry.0)
            {
                tracing::debug!("cannot wait for lookups in a directory: {error}");
            }
            outcome = outcome.and(match stale.has_cached_tree && entries.is_empty() && self.kernel.expires_names {
                true => self.begin_dropping(entry.0, &entry.1),
                false => self.channel.drop_entry(entry.0, &entry.1),
            });
            entries.extend(self.renames.take_destinations(&entry));
        }
        for &node in &stale.nodes {
            outcome = outcome.and(self.channel.drop_pages(node, 0..u64::MAX));
        }
        // One that is in use stays cached below the replaced tree, until a lookup of its new name moves it.
        for (node, (directory, name)) in &stale.rescued {
            if self.volume.parent(*node).is_ok() && self.mount_point.reach(&self.volume, *node).is_err() {
                self.remains.note_absent(*directory, name);
            }
        }
        outcome
    }

    /// Hides a name at once, and leaves the kernel to drop what lies below it, which takes a second for a large tree.
    ///
    /// A notification keeps the parent locked all that time. A lookup of the expired name drops as much and locks nothing,
    /// but it would keep the mount busy, unless the server may make a mount of its own for it.
    ///
    /// It waits until the drop has begun. Otherwise that could hit the name's next owner, and detach a mount on it.
    fn begin_dropping(&self, parent: NodeId, name: &OsStr) -> io::Result<()> {
        self.channel.expire_entry(parent, name)?;
        let (channel, name, nodes) = (self.channel.clone(), name.to_owned(), self.volume.live_nodes());
        let own_mount = self.mount_point.mount_apart(&self.volume, parent);
        let thread = thread::Builder::new().name("drop".into()).spawn(move || {
            let look_up = |mount| rustix::fs::statx(mount, &name, UNSYNCED_LOOKUP, StatxFlags::empty());
            match own_mount.map(look_up) {
                Ok(Ok(_) | Err(Errno::NOENT)) => Ok(()),
                _ => channel.drop_entry(parent, &name),
            }
        })?;
        while !thread.is_finished() && self.volume.live_nodes() + FIRST_NODES > nodes {
            thread::sleep(PROGRESS_POLL);
        }
        self.keep_track_of(thread);
        Ok(())
    }

    /// Leaves it to another thread to drop some names, since that waits for their directories' locks.
    pub(crate) fn begin_dropping_each(&self, entries: Vec<(NodeId, OsString)>) -> io::Result<()> {
        if !entries.is_empty() {
            let channel = self.channel.clone();
            let drop_each = move || entries.iter().try_for_each(|(parent, name)| channel.drop_entry(*parent, name));
            self.keep_track_of(thread::Builder::new().name("drop".into()).spawn(drop_each)?);
        }
        Ok(())
    }

    fn keep_track_of(&self, thread: JoinHandle<io::Result<()>>) {
        let mut dropping = self.dropping.lock();
        dropping.retain(|thread| !thread.is_finished());
        dropping.push(thread);
    }

    pub(crate) fn is_dropping(&self) -> bool {
        self.dropping.lock().iter().any(|thread| !thread.is_finished())
    }

    /// Waits for the kernel to drop the trees that have been removed. Returns whether it was at work on any.
    pub(crate) fn finish_dropping(&self, deadline: Option<Instant>) -> bool {
        while self.is_dropping() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            thread::sleep(10 * PROGRESS_POLL);
        }
        self.dropping.lock().extract_if(.., |thread| thread.is_finished()).count() > 0
    }

    /// Makes the kernel ask for the length of an open file whose attributes have been dropped.
    pub(crate) fn refresh_length(&self, file: NodeId) {
        self.resizes.note(file);
        if self.mount_point.reach(&self.volume, file).is_ok_and(|place| rustix::fs::fstat(place).is_ok()) {
            self.resizes.settle(file);
        }
    }

    /// Waits until the kernel has cached the answers to all lookups and listings now under way in a directory.
    ///
    /// Recent kernels invalidate a name without waiting for these, and would then cache an outdated answer for good.
    /// They hold the directory's lock, so this takes it too, by trying to remove a name too long to exist.
    fn wait_for_lookups(&self, directory: NodeId) -> io::Result<()> {
        let directory = self.mount_point.reach(&self.volume, directory)?;
        let _too_long = rustix::fs::unlinkat(&directory, "-".repeat(NAME_BYTES_MAX + 1), AtFlags::empty());
        Ok(())
    }
}
