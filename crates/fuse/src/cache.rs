//! Telling the kernel of changes that did not pass through it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use pandofs_volume::{NAME_BYTES_MAX, NodeId, Stale, Volume};
use rustix::fs::AtFlags;

use crate::channel::Channel;
use crate::mount_point::MountPoint;
use crate::renames::Renames;
use crate::resizes::Resizes;

pub(crate) struct KernelCache {
    volume: Volume,
    channel: Arc<Channel>,
    mount_point: Arc<MountPoint>,
    pub(crate) renames: Renames,
    pub(crate) resizes: Resizes,
}

impl KernelCache {
    pub(crate) fn new(volume: Volume, channel: Arc<Channel>, mount_point: Arc<MountPoint>) -> Self {
        Self { volume, channel, mount_point, renames: Renames::default(), resizes: Resizes::default() }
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
            outcome = outcome.and(self.channel.drop_entry(entry.0, &entry.1));
            entries.extend(self.renames.take_destinations(&entry));
        }
        for &node in &stale.nodes {
            outcome = outcome.and(self.channel.drop_pages(node, 0..u64::MAX));
        }
        outcome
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
