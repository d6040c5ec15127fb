//! What all parts of a running store share and none of them changes.

use std::sync::Arc;

use crate::durable::superblock::Superblock;
use crate::options::{Compression, Options, Shape};
use crate::wakeup::Wakeup;

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub shape: Shape,
    pub compression: Compression,
    /// A memtable that holds this much is frozen.
    pub memtable_bytes: u64,
    pub has_threads: bool,
    pub cores: usize,
}

impl Settings {
    pub(super) fn new(superblock: &Superblock, options: &Options) -> Self {
        let shape = superblock.shape;
        // Three memtables can exist at once, and together they should not outweigh half the cache.
        let by_default = (options.cache_bytes / 8).clamp(shape.leaf_bytes, 8 * shape.leaf_bytes);
        Self {
            shape,
            compression: options.compression.unwrap_or(superblock.compression),
            memtable_bytes: options.table_bytes.map_or(by_default, |bytes| bytes.max(1) as u64),
            has_threads: options.background,
            cores: rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize),
        }
    }
}

/// One for each background thread.
#[derive(Clone, Default)]
pub(super) struct Wakeups {
    pub seal: Arc<Wakeup>,
    pub maintain: Arc<Wakeup>,
    pub commit: Arc<Wakeup>,
}
