//! Stores through shared mappings, which reach the server only when the kernel writes their pages back.

mod freezer;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use pandofs_volume::{Kind, NodeId, Volume};
use parking_lot::Mutex;

use self::freezer::Freezer;
pub use self::freezer::Frozen;
use crate::channel::Channel;
use crate::handles::OpenFiles;
use crate::handover::Refusal;
use crate::mount_point::MountPoint;
use crate::traffic::Traffic;

/// Files whose pages were refused are remembered up to this many. The rest count as the root of their tree.
const REFUSALS_MAX: usize = 1024;

pub(crate) struct Mappings {
    volume: Volume,
    channel: Arc<Channel>,
    mount_point: Arc<MountPoint>,
    traffic: Arc<Traffic>,
    /// Whether files are opened unseen, so that any may be mapped. Those that are stored to then count as open.
    skips_open: bool,
    pub(crate) open_files: OpenFiles,
    freezer: Arc<Freezer>,
    /// The files with refused pages that no command has been told of.
    refusals: Mutex<HashMap<NodeId, Refusal>>,
}

impl Mappings {
    pub(crate) fn new(
        volume: Volume,
        channel: Arc<Channel>,
        mount_point: Arc<MountPoint>,
        traffic: Arc<Traffic>,
        skips_open: bool,
    ) -> Self {
        let (open_files, freezer, refusals) = Default::default();
        Self { volume, channel, mount_point, traffic, skips_open, open_files, freezer, refusals }
    }

    pub(crate) fn may_be_mapped(&self, file: NodeId) -> bool {
        self.skips_open || self.open_files.is_mappable(file)
    }

    /// Call it when a job's copy goes. What was refused there concerns nobody else.
    pub(crate) fn forget_refusals_in(&self, copy: NodeId) {
        self.refusals.lock().retain(|_, refusal| refusal.copy != Some(copy.0));
    }

    /// Call it when the kernel has written pages back, with the error number if they were refused.
    pub(crate) fn note_written_back(&self, node: NodeId, refusal: Option<i32>) {
        if self.skips_open && !self.open_files.is_open(node) {
            self.open_files.open(node, libc::O_RDWR, false);
        }
        self.open_files.note_mapped(node);
        refusal.inspect(|errno| self.note_refusal(node, *errno));
    }

    fn note_refusal(&self, file: NodeId, errno: i32) {
        let (top, doors) = (self.volume.path_from_top(file).0, &self.mount_point.doors);
        let copy = doors.of(top).map(|door| door.tree);
        // A file that has no name in memory may yet have one in any copy.
        if top != NodeId::ROOT {
            doors.spoil(copy);
        }
        let mut refusals = self.refusals.lock();
        let node = if refusals.len() < REFUSALS_MAX { file } else { copy.unwrap_or(NodeId::ROOT) };
        refusals.insert(node, Refusal { errno, copy: copy.map(|copy| copy.0) });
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
        files.retain(|&file| self.may_lie_in(file, trees));
        for &file in &files {
            self.flush(file).or_else(|_| self.channel.drop_pages(file, 0..u64::MAX))?;
        }
        if !files.is_empty() {
            self.traffic.settle(&self.channel);
        }
        self.report_refusals(trees)?;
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
        self.report_refusals(trees)
    }

    /// Closing a file makes the kernel write its dirty pages back, and unlike dropping them leaves them cached.
    fn flush(&self, node: NodeId) -> io::Result<()> {
        let place = self.mount_point.reach(&self.volume, node)?;
        // Without this flag, a lease on the file would hold the server up.
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK).open(format!("/proc/self/fd/{}", place.as_raw_fd())).map(drop)
    }

    /// A file with several names has no one parent, and neither has one that the volume has forgotten.
    fn may_lie_in(&self, file: NodeId, trees: &[NodeId]) -> bool {
        if self.volume.attributes(file).is_ok_and(|attributes| attributes.links == 0) {
            return false;
        }
        let mut top = file;
        self.volume.ancestry(file).inspect(|node| top = *node).any(|node| trees.contains(&node))
            || self.volume.attributes(top).map_or(true, |top| top.kind != Kind::Directory)
    }

    pub(crate) fn save_refusals(&self) -> Vec<(u64, Refusal)> {
        self.refusals.lock().iter().map(|(file, refusal)| (file.0, *refusal)).collect()
    }

    pub(crate) fn restore_refusals(&self, saved: &[(u64, Refusal)]) {
        self.refusals.lock().extend(saved.iter().map(|&(file, refusal)| (NodeId(file), refusal)));
    }

    fn report_refusals(&self, trees: &[NodeId]) -> io::Result<()> {
        let mut refusals = self.refusals.lock();
        let is_near = |copy| trees.iter().any(|tree| self.volume.path_from_top(*tree).0 == NodeId(copy));
        let concerns =
            |&file: &NodeId, refusal: &mut Refusal| refusal.copy.is_none_or(is_near) && self.may_lie_in(file, trees);
        let Some((node, Refusal { errno, .. })) = refusals.extract_if(concerns).last() else { return Ok(()) };
        let path = self.volume.path_of(node).ok().filter(|_| node != NodeId::ROOT);
        let file = path.map_or_else(|| "a file".into(), |path| format!("{path:?}"));
        let cause = io::Error::from_raw_os_error(errno);
        let message = format!("what a program stored through its mapping of {file} did not reach the volume: {cause}");
        Err(io::Error::new(cause.kind(), message))
    }
}
