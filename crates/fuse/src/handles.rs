//! The open files, and which of their handles bypass the page cache.
//!
//! A write that bypasses the page cache saves a copy of the data, and the request in which the kernel looks for
//! capabilities to remove. But the kernel lets other callers use the pages that it covers meanwhile. A reader would
//! find the new size with an old page, and an old page that a mapping has dirtied would be written back over the new
//! bytes. So a file never has a handle that uses the page cache beside one whose writes bypass it, and
//! [`PageReads`] keeps mappings right, which use it whatever their handle does.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::Arc;

use pandofs_volume::NodeId;
use parking_lot::{Mutex, MutexGuard};

use crate::handover::SavedFile;

/// How a file was opened. The kernel keeps it, as a number.
#[derive(Clone, Copy)]
pub(crate) struct Handle(pub(crate) u64);

impl Handle {
    const READS: u64 = 1 << 0;
    const WRITES: u64 = 1 << 1;
    const DIRECT: u64 = 1 << 2;

    fn has(self, bits: u64) -> bool {
        self.0 & bits == bits
    }

    pub(crate) fn writes(self) -> bool {
        self.has(Self::WRITES)
    }

    /// Whether its reads and writes bypass the page cache.
    pub(crate) fn is_direct(self) -> bool {
        self.has(Self::DIRECT)
    }
}

#[derive(Default)]
pub(crate) struct OpenFiles(Mutex<HashMap<NodeId, OpenFile>>);

/// A file's handles, counted by kind. A direct one that only reads matters to no other, and is left out.
#[derive(Default)]
struct OpenFile {
    cached: u64,
    direct_writers: u64,
    writers: u64,
    /// Open for both reading and writing. Only these can have pages dirtied through a mapping, since the kernel
    /// releases a file after its last mapping has been written back.
    mappable: u64,
    /// Whether pages have been written back since the file became mappable.
    is_mapped: bool,
    /// It is there while there are direct writers.
    page_reads: Option<Arc<PageReads>>,
}

impl OpenFile {
    fn count(&mut self, handle: Handle, change: fn(&mut u64)) {
        if !handle.is_direct() {
            change(&mut self.cached);
        } else if handle.has(Handle::WRITES) {
            change(&mut self.direct_writers);
        }
        if handle.writes() {
            change(&mut self.writers);
        }
        if handle.has(Handle::READS | Handle::WRITES) {
            change(&mut self.mappable);
        }
        self.is_mapped &= self.mappable > 0;
        self.page_reads = (self.direct_writers > 0).then(|| self.page_reads.take().unwrap_or_default());
    }
}

impl OpenFiles {
    /// Makes a handle for the `flags` of an `open`.
    pub(crate) fn open(&self, node: NodeId, flags: i32, allows_direct: bool) -> Handle {
        let access = match flags & libc::O_ACCMODE {
            libc::O_RDWR => Handle::READS | Handle::WRITES,
            libc::O_WRONLY => Handle::WRITES,
            _ => Handle::READS,
        };
        let mut files = self.0.lock();
        let file = files.entry(node).or_default();
        let is_direct = file.direct_writers > 0 || (allows_direct && access == Handle::WRITES && file.cached == 0);
        let handle = Handle(if is_direct { access | Handle::DIRECT } else { access });
        file.count(handle, |count| *count += 1);
        handle
    }

    pub(crate) fn release(&self, node: NodeId, handle: Handle) {
        if let Entry::Occupied(mut file) = self.0.lock().entry(node) {
            file.get_mut().count(handle, |count| *count -= 1);
            if file.get().cached + file.get().direct_writers == 0 {
                file.remove();
            }
        }
    }

    pub(crate) fn forget(&self, node: NodeId) {
        self.0.lock().remove(&node);
    }

    pub(crate) fn is_open(&self, node: NodeId) -> bool {
        self.0.lock().contains_key(&node)
    }

    pub(crate) fn is_only_read(&self, node: NodeId) -> bool {
        self.0.lock().get(&node).is_some_and(|file| file.writers == 0)
    }

    pub(crate) fn is_mappable(&self, node: NodeId) -> bool {
        self.0.lock().get(&node).is_some_and(|file| file.mappable > 0)
    }

    pub(crate) fn all(&self) -> Vec<NodeId> {
        self.0.lock().keys().copied().collect()
    }

    /// In the order of their numbers.
    pub(crate) fn mappable(&self) -> Vec<NodeId> {
        let mut nodes: Vec<_> =
            self.0.lock().iter().filter(|(_, file)| file.mappable > 0).map(|(&node, _)| node).collect();
        nodes.sort_unstable();
        nodes
    }

    pub(crate) fn note_mapped(&self, node: NodeId) {
        self.0.lock().entry(node).and_modify(|file| file.is_mapped = true);
    }

    /// Whether a program is known to store to the file through a mapping.
    pub(crate) fn is_mapped(&self, node: NodeId) -> bool {
        self.0.lock().get(&node).is_some_and(|file| file.is_mapped)
    }

    pub(crate) fn save(&self) -> Vec<SavedFile> {
        let save = |(node, file): (&NodeId, &OpenFile)| {
            let OpenFile { cached, direct_writers, writers, mappable, is_mapped, ref page_reads } = *file;
            let page_reads = page_reads.as_ref().map(|reads| *reads.0.lock());
            SavedFile { node: node.0, cached, direct_writers, writers, mappable, is_mapped, page_reads }
        };
        self.0.lock().iter().map(save).collect()
    }

    pub(crate) fn restore(&self, saved: &[SavedFile]) {
        self.0.lock().extend(saved.iter().map(|file| {
            let SavedFile { node, cached, direct_writers, writers, mappable, is_mapped, page_reads } = *file;
            let page_reads = page_reads.map(|reads| Arc::new(PageReads(reads.into())));
            (NodeId(node), OpenFile { cached, direct_writers, writers, mappable, is_mapped, page_reads })
        }));
    }

    /// `None` means that the file has no direct writer.
    pub(crate) fn page_reads(&self, node: NodeId) -> Option<Arc<PageReads>> {
        self.0.lock().get(&node)?.page_reads.clone()
    }
}

/// Counts the reads that fill the page cache of a file that has direct writers.
///
/// The kernel drops the pages of a direct write before it sends the request, but a mapping can fetch them again
/// before that is served.
#[derive(Default)]
pub(crate) struct PageReads(Mutex<u64>);

impl PageReads {
    /// Call it before reading.
    pub(crate) fn note(&self) {
        *self.0.lock() += 1;
    }

    /// Calls `write` at a moment when nothing has been fetched since the pages that it covers were dropped.
    pub(crate) fn exclude<T>(
        &self,
        drop_pages: impl Fn() -> io::Result<()>,
        write: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let (mut reads, mut reads_before_dropping) = (self.0.lock(), 0);
        while *reads != reads_before_dropping {
            reads_before_dropping = *reads;
            // Dropping waits for reads that are under way.
            MutexGuard::unlocked(&mut reads, &drop_pages)?;
        }
        Ok(write())
    }
}
