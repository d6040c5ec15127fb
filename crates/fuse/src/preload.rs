//! Putting small files in the kernel's page cache before they are read.
//!
//! That saves each a request. For a program that reads a directory's files in order, a thread also runs ahead, and
//! fetches the next files while the program works on this one.
//!
//! Storing pages would race with every change to a file, and wait for every read of it. So it is done only to files
//! that have been neither opened nor truncated since a listing made their nodes, and those requests wait for it.

use std::collections::{HashMap, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pandofs_volume::{Kind, Listed, NodeId, Volume};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::channel::Channel;
use crate::protocol::{MESSAGE_BYTES_MAX, Reply, TRANSFER_BYTES_MAX};

/// The kernel's own read-ahead serves larger files as well.
const FILE_BYTES_MAX: u64 = TRANSFER_BYTES_MAX as u64;
/// Up to this size, the kernel would read all of a file for a look at its start.
const UNASKED_BYTES_MAX: u64 = 16 << 10;
/// How many listed files are sure to be remembered; up to twice as many are.
const GENERATION_FILES: usize = 100_000;
/// How far ahead of a reader files are stored, whichever comes first.
const AHEAD_FILES: usize = 32;
const AHEAD_BYTES: u64 = 4 << 20;
/// After this many files were opened in the order of their listing, more are expected to be.
const CONVINCING_STREAK: u32 = 3;

pub(crate) struct Preload {
    volume: Volume,
    channel: Arc<Channel>,
    files: Mutex<Files>,
    stored: Condvar,
    wanted: Condvar,
    is_running_ahead: AtomicBool,
}

#[derive(Default)]
struct Files {
    young: HashMap<NodeId, File>,
    old: HashMap<NodeId, File>,
    /// The last entry that was listed, after its directory, if it is one of these files.
    last_listed: Option<(NodeId, NodeId)>,
    streak: u32,
    /// For the thread that runs ahead.
    wanted: VecDeque<NodeId>,
    being_stored: Vec<NodeId>,
    is_stopped: bool,
}

struct File {
    size_bytes: u64,
    /// The entry after it. Nothing follows past a directory, whose files a walk would read first.
    next: Option<NodeId>,
    /// Whether it is another's `next`, and that one has not been opened.
    is_early: bool,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Listed,
    Wanted,
    Stored,
}

impl Files {
    fn get(&mut self, node: NodeId) -> Option<&mut File> {
        self.young.get_mut(&node).or_else(|| self.old.get_mut(&node))
    }

    /// Notes that a file is opened for reading, and decides which others will be.
    fn follow(&mut self, opened: &File) {
        self.streak = match opened {
            // The threads of one program overtake each other, but stay among the files that were expected.
            File { is_early: true, progress: Progress::Listed, .. } => self.streak / 2,
            File { next: Some(_), .. } => (self.streak + 1).min(4 * CONVINCING_STREAK),
            File { next: None, .. } => self.streak,
        };
        if let Some(next) = opened.next.and_then(|next| self.get(next)) {
            next.is_early = false;
        }
        let mut next = opened.next.filter(|_| self.streak > CONVINCING_STREAK);
        let mut ahead_bytes = 0;
        for _ in 0..AHEAD_FILES {
            let Some((node, file)) = next.and_then(|node| Some((node, self.get(node)?))) else { return };
            ahead_bytes += file.size_bytes;
            next = file.next.filter(|_| ahead_bytes < AHEAD_BYTES);
            if file.progress == Progress::Listed {
                file.progress = Progress::Wanted;
                self.wanted.push_back(node);
            }
        }
    }
}

impl Preload {
    pub(crate) fn new(volume: Volume, channel: Arc<Channel>) -> Self {
        let (files, stored, wanted, is_running_ahead) = Default::default();
        Self { volume, channel, files, stored, wanted, is_running_ahead }
    }

    /// Call it for each listed entry. Give those whose node the kernel gets, before any request can find that node.
    pub(crate) fn note_listed(&self, directory: NodeId, listed: Option<&Listed>) {
        let files = &mut *self.files.lock();
        let previous = files.last_listed.take().filter(|(parent, _)| *parent == directory);
        let Some(Listed { is_new: true, attributes, .. }) = listed else { return };
        let (node, size_bytes) = (attributes.node(), attributes.size_bytes);
        if attributes.kind != Kind::File || size_bytes > FILE_BYTES_MAX {
            return;
        }
        let is_early = previous.and_then(|(_, node)| files.get(node)).map(|file| file.next = Some(node)).is_some();
        if files.young.len() == GENERATION_FILES {
            std::mem::swap(&mut files.young, &mut files.old);
            files.young.clear();
        }
        files.old.remove(&node);
        files.young.insert(node, File { size_bytes, next: None, is_early, progress: Progress::Listed });
        files.last_listed = Some((directory, node));
    }

    /// Call it before a file is truncated, or opened for anything but cached reads.
    pub(crate) fn give_up(&self, node: NodeId) {
        self.take(&mut self.files.lock(), node);
    }

    fn take(&self, files: &mut MutexGuard<Files>, node: NodeId) -> Option<File> {
        self.stored.wait_while(files, |files| files.being_stored.contains(&node));
        files.young.remove(&node).or_else(|| files.old.remove(&node))
    }

    /// Whether [`Preload::run_ahead`] is taking a processor now.
    pub(crate) fn is_running_ahead(&self) -> bool {
        self.is_running_ahead.load(Ordering::Relaxed)
    }

    /// Makes [`Preload::run_ahead`] return.
    pub(crate) fn stop(&self) {
        self.files.lock().is_stopped = true;
        self.wanted.notify_all();
    }

    /// Call it before a file is opened for cached reads. `scratch` is left empty.
    pub(crate) fn before_reading(&self, node: NodeId, scratch: &mut Reply) {
        let mut files = self.files.lock();
        let Some(file) = self.take(&mut files, node) else { return };
        files.follow(&file);
        if !files.wanted.is_empty() {
            self.wanted.notify_one();
        }
        if file.progress != Progress::Stored
            && (files.streak > CONVINCING_STREAK || file.size_bytes <= UNASKED_BYTES_MAX)
        {
            self.store(files, node, file.size_bytes, scratch);
        }
    }

    /// Stores the files that are expected to be read, until [`Preload::stop`].
    pub(crate) fn run_ahead(&self) {
        let mut scratch = Reply::with_capacity(MESSAGE_BYTES_MAX);
        loop {
            let mut files = self.files.lock();
            self.wanted.wait_while(&mut files, |files| {
                self.is_running_ahead.store(!files.wanted.is_empty(), Ordering::Relaxed);
                files.wanted.is_empty() && !files.is_stopped
            });
            let Some(node) = files.wanted.pop_front().filter(|_| !files.is_stopped) else { return };
            if let Some(file) = files.get(node).filter(|file| file.progress == Progress::Wanted) {
                file.progress = Progress::Stored;
                let size_bytes = file.size_bytes;
                // A panic has been reported, and a read of the file will meet it again.
                let _ = panic::catch_unwind(AssertUnwindSafe(|| self.store(files, node, size_bytes, &mut scratch)));
            }
        }
    }

    fn store(&self, mut files: MutexGuard<Files>, node: NodeId, size_bytes: u64, scratch: &mut Reply) {
        /// Lets those who wait for the file go on, also after a panic.
        struct Storing<'a>(&'a Preload, NodeId, &'a mut Reply);

        impl Drop for Storing<'_> {
            fn drop(&mut self) {
                self.2.clear();
                // A node that was forgotten and listed again meanwhile can be there twice.
                let being_stored = &mut self.0.files.lock().being_stored;
                being_stored.iter().position(|node| *node == self.1).map(|at| being_stored.swap_remove(at));
                self.0.stored.notify_all();
            }
        }

        if size_bytes == 0 {
            return;
        }
        files.being_stored.push(node);
        drop(files);
        let storing = Storing(self, node, scratch);
        // Whoever reads the file will meet any failure again, and be told of it.
        let _ = self.channel.store_pages(node, size_bytes as usize, storing.2, |bytes| {
            self.volume.read(node, 0, bytes).is_ok_and(|read_bytes| read_bytes == bytes.len())
        });
    }
}
