//! Bounds the server's memory. The volume keeps a node for each inode that the kernel caches, and a kernel with
//! memory to spare never lets one go, so past a limit it is asked to.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use pandofs_volume::{NodeId, Stale};

use crate::server::Shared;

/// About 200 MB of nodes.
const NODES_MAX: usize = 600_000;
const BATCH_NODES: usize = 16_384;
const CHECK_EVERY_REQUESTS: u64 = 2048;

#[derive(Default)]
pub(crate) struct Eviction {
    thread: OnceLock<Thread>,
    stopping: AtomicBool,
}

impl Eviction {
    pub(crate) fn note_request(&self, number: u64) {
        if number.is_multiple_of(CHECK_EVERY_REQUESTS) {
            self.wake();
        }
    }

    pub(crate) fn start(&self, thread: &Thread) {
        self.thread.get_or_init(|| thread.clone());
    }

    pub(crate) fn stop(&self) {
        self.stopping.store(true, Ordering::SeqCst);
        self.wake();
    }

    fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }
}

/// The body of the eviction thread.
pub(crate) fn run(shared: &Shared) {
    let mut cursor = 0;
    while !shared.eviction.stopping.load(Ordering::SeqCst) {
        let before = shared.volume.live_nodes();
        if before > NODES_MAX {
            if let Err(error) = evict(shared, &shared.volume.surplus_nodes(&mut cursor, BATCH_NODES)) {
                tracing::warn!("cannot shrink the kernel's cache of names: {error}");
            }
            shared.settle();
        }
        if before <= NODES_MAX || shared.volume.live_nodes() >= before {
            thread::park();
        }
    }
}

fn evict(Shared { volume, channel, .. }: &Shared, surplus: &Stale) -> io::Result<()> {
    let found = surplus.entries.iter().filter_map(|(parent, name)| volume.lookup(*parent, name).ok());
    let files = found.map(|file| file.node()).inspect(|&node| volume.forget(node, 1));
    let nodes: Vec<NodeId> = files.chain(surplus.nodes.iter().copied()).collect();
    // Dropping by name also hits files in use, which then show as deleted in /proc, so it is the second choice.
    channel
        .drop_unused(&nodes)
        .or_else(|_| surplus.entries.iter().try_for_each(|(parent, name)| channel.drop_entry(*parent, name)))
}
