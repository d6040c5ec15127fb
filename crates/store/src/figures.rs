//! What a store tells about itself.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::engine::Engine;
use crate::options::Compression;
use crate::range::{Range, union};
use crate::read::View;
use crate::tree::{Census, Edge, Layer, Reshaper};

/// How full a store is. The log and the reserves are in none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Space {
    /// Used and free together.
    pub total_bytes: u64,
    /// What is stored, and what is set aside for writes that are still in memory.
    pub used_bytes: u64,
    /// What writes can still take, as far as the host has it too.
    pub free_bytes: u64,
}

/// What a store is, and the shape of its tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The version of the format on the device.
    pub format_version: u32,
    /// Chosen at random when the store was made.
    pub id: u128,
    /// See [`Options::label`](crate::Options::label). Empty if it has none.
    pub label: String,
    /// How new blocks are compressed.
    pub compression: Compression,
    /// The levels of nodes above the leaves.
    pub height: u64,
    /// Nodes, leaves included. One that clones share counts once.
    pub nodes: u64,
    /// Leaves.
    pub leaves: u64,
    /// Runs.
    pub runs: u64,
    /// The most layers that a query passes.
    pub max_layers: u64,
    /// See [`Options::leaf_bytes`](crate::Options::leaf_bytes).
    pub leaf_bytes: u64,
    /// See [`Options::fanout`](crate::Options::fanout).
    pub fanout: u64,
    /// The part of the used space that is known to hold nothing visible.
    pub reclaiming_bytes: u64,
    /// Why the store has turned read-only, if it has.
    pub failure: Option<String>,
}

/// What a store has done since it was opened.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Blocks that queries found in the cache.
    pub cache_hits: u64,
    /// Blocks that they did not.
    pub cache_misses: u64,
    /// What the cache holds now.
    pub cache_bytes: u64,
    /// Read requests to the device.
    pub reads: u64,
    /// Bytes read from it.
    pub read_bytes: u64,
    /// Write requests to the device.
    pub writes: u64,
    /// Bytes written to it.
    pub written_bytes: u64,
    /// Flushes of the device.
    pub flushes: u64,
    /// The bytes of the batches. Written bytes over these is the write amplification.
    pub accepted_bytes: u64,
    /// Merges.
    pub merges: u64,
    /// What waits to be sealed or merged now.
    pub backlog_bytes: u64,
    /// Reads of runs that failed or failed their checksum, whether or not parity made up for it.
    pub damaged_reads: u64,
    /// The time since writes last became durable, or else since opening.
    pub commit_age: Duration,
    /// The batches that are not durable yet.
    pub uncommitted_batches: u64,
}

pub(crate) fn space(engine: &Engine) -> Space {
    let (used_bytes, free_bytes) = engine.allocator.used_and_free_bytes();
    Space { total_bytes: used_bytes + free_bytes, used_bytes, free_bytes }
}

pub(crate) fn info(engine: &Engine) -> Info {
    let (root, (superblock, manifest_bytes)) = (visible_tree(&engine.versions.view()), engine.committer.describe());
    let census = Census::of(root.as_ref());
    let needed_bytes = census.visible_device_bytes(&engine.context.reader) + manifest_bytes;
    Info {
        format_version: superblock.version,
        id: superblock.id,
        label: superblock.label,
        compression: engine.settings.compression,
        height: root.as_ref().map_or(0, |root| root.node.height as u64),
        nodes: census.len() as u64,
        leaves: census.leaves() as u64,
        runs: census.runs() as u64,
        max_layers: root.as_ref().map_or(0, |root| root.node.summary.path_layers as u64),
        leaf_bytes: superblock.shape.leaf_bytes,
        fanout: superblock.shape.fanout as u64,
        reclaiming_bytes: engine.allocator.leased_bytes().saturating_sub(needed_bytes),
        failure: engine.health.failure().cloned(),
    }
}

pub(crate) fn stats(engine: &Engine) -> Stats {
    let (reader, traffic) = (&engine.context.reader, &engine.context.reader.disk.traffic);
    let (commit_age, uncommitted_batches) = engine.committer.lag();
    Stats {
        cache_hits: reader.hits.load(Relaxed),
        cache_misses: reader.misses.load(Relaxed),
        cache_bytes: reader.cached_bytes(),
        reads: traffic.reads.load(Relaxed),
        read_bytes: traffic.read_bytes.load(Relaxed),
        writes: traffic.writes.load(Relaxed),
        written_bytes: traffic.written_bytes.load(Relaxed),
        flushes: traffic.flushes.load(Relaxed),
        accepted_bytes: engine.pacer.accepted_bytes(),
        merges: engine.maintainer.merges(),
        backlog_bytes: engine.versions.tree().summary().backlog_bytes.saturating_add(engine.backlog.bytes()),
        damaged_reads: reader.faults.load(Relaxed),
        commit_age,
        uncommitted_batches,
    }
}

impl View {
    /// The device bytes that only keys with these prefixes can see. What has not been sealed does not count.
    #[doc(hidden)]
    pub fn exclusive_bytes(&self, prefixes: &[impl AsRef<[u8]>]) -> u64 {
        let hidden = union(prefixes.iter().map(|prefix| Range::prefix(prefix.as_ref())).collect());
        if hidden.is_empty() {
            return 0;
        }
        let (all, context) = (visible_tree(self), &self.version.context);
        let reshaper = Reshaper::blind(context.shape);
        let rest = reshaper.settle(reshaper.cover(vec![Layer::Erase(hidden)], all.clone()));
        let mut census = Census::of(all.as_ref());
        let all_bytes = census.visible_device_bytes(&context.reader);
        census.follow(rest.as_ref(), |_| {});
        all_bytes.saturating_sub(census.visible_device_bytes(&context.reader))
    }
}

/// The tree as it will be when every range message has arrived.
fn visible_tree(view: &View) -> Option<Edge> {
    view.subgraph(&Range::prefix(&[]))
}
