//! Stores through shared mappings, which reach the server only when the kernel writes their pages back.

mod freezer;
mod refusals;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use pandofs_volume::{Kind, NodeId, Volume};

use self::freezer::Freezer;
pub use self::freezer::Frozen;
use self::refusals::Refusals;
use crate::channel::Channel;
use crate::handles::OpenFiles;
use crate::mount_point::MountPoint;
use crate::traffic::Traffic;

pub(crate) struct Mappings {
    volume: Volume,
    channel: Arc<Channel>,
    mount_point: Arc<MountPoint>,
    traffic: Arc<Traffic>,
    /// Whether files are opened unseen, so that any may be mapped. Those that are stored to then count as open.
    skips_open: bool,
    pub(crate) open_files: OpenFiles,
    freezer: Arc<Freezer>,
    pub(crate) refusals: Refusals,
}

impl Mappings {
    pub(crate) fn new(
        volume: Volume,
        channel: Arc<Channel>,
        mount_point: Arc<MountPoint>,
        traffic: Arc<Traffic>,
        skips_open: bool,
    ) -> Self {
        let (open_files, freezer) = Default::default();
        let refusals = Refusals::new(volume.clone());
        Self { volume, channel, mount_point, traffic, skips_open, open_files, freezer, refusals }
    }

    pub(crate) fn may_be_mapped(&self, file: NodeId) -> bool {
        self.skips_open || self.open_files.is_mappable(file)
    }

    /// Call it when the kernel has written pages back, with the error number if they were refused.
    pub(crate) fn note_written_back(&self, node: NodeId, refusal: Option<i32>) {
        if self.skips_open && !self.open_files.is_open(node) {
            self.open_files.open(node, libc::O_RDWR, false);
        }
        self.open_files.note_mapped(node);
        refusal.inspect(|errno| self.refusals.note(node, *errno, &self.mount_point.doors));
    }

    /// Call it before filling pages of the kernel's cache. It waits while the file is frozen.
    pub(crate) fn admit_read(&self, node: NodeId, bytes: Range<u64>) {
        self.freezer.admit_read(node, bytes, &self.traffic.waiting);
    }

    /// Has the dirty pages of a range written back, and drops all its pages. A serving thread may call it.
    pub(crate) fn drop_pages(&self, node: NodeId, bytes: Range<u64>) -> io::Result<()> {
        let _waiting = self.traffic.waiting.enter();
        self.channel.drop_pages(node, bytes)?;
        // Kernels before 6.16 write back copies of pages, and do not wait for those that were already on their way.
        self.traffic.settle(&self.channel);
        Ok(())
    }

    /// Returns the files in `trees` that programs are known to store to.
    pub(crate) fn write_back(&self, trees: &[NodeId]) -> io::Result<Vec<NodeId>> {
        if self.skips_open {
            // This starts the writing, and does not wait for it.
            rustix::fs::syncfs(self.mount_point.open_directory(&self.volume, NodeId::ROOT)?)?;
            self.traffic.settle(&self.channel);
        }
        let mut files = self.open_files.mappable();
        files.retain(|&file| may_lie_in(&self.volume, file, trees));
        for &file in &files {
            self.flush(file).or_else(|_| self.channel.drop_pages(file, 0..u64::MAX))?;
        }
        if !files.is_empty() {
            self.traffic.settle(&self.channel);
        }
        self.refusals.report(trees)?;
        files.retain(|&file| self.open_files.is_mapped(file));
        Ok(files)
    }

    pub(crate) fn freeze(&self, trees: &[NodeId], frozen: &mut Frozen) -> io::Result<()> {
        let mut files = self.write_back(trees)?;
        if files.is_empty() {
            return Ok(());
        }
        // A program may be on its way through files that it has not stored to before.
        loop {
            let known = std::mem::replace(&mut files, self.write_back(trees)?);
            if files.iter().all(|file| known.binary_search(file).is_ok()) {
                break;
            }
        }
        self.freezer.freeze(&files, &self.channel, frozen)?;
        self.traffic.settle(&self.channel);
        self.refusals.report(trees)
    }

    /// Closing a file makes the kernel write its dirty pages back, and unlike dropping them leaves them cached.
    fn flush(&self, node: NodeId) -> io::Result<()> {
        let place = self.mount_point.reach(&self.volume, node)?;
        // Without this flag, a lease on the file would hold the server up.
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK).open(format!("/proc/self/fd/{}", place.as_raw_fd())).map(drop)
    }
}

/// A file with several names has no one parent, and neither has one that the volume has forgotten.
fn may_lie_in(volume: &Volume, file: NodeId, trees: &[NodeId]) -> bool {
    if volume.attributes(file).is_ok_and(|attributes| attributes.links == 0) {
        return false;
    }
    let mut top = file;
    volume.ancestry(file).inspect(|node| top = *node).any(|node| trees.contains(&node))
        || volume.attributes(top).map_or(true, |top| top.kind != Kind::Directory)
}
