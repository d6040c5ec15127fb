//! Sealing: writing frozen memtables as runs, and putting them in the tree's inbox.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::backlog::Backlog;
use super::health::Health;
use super::maintenance::Maintainer;
use super::pace::{Activity, Pace, Pacer};
use super::run_writer::RunWriter;
use super::settings::{Settings, Wakeups};
use super::versions::Versions;
use crate::error::Result;
use crate::memtable::{ENTRY_OVERHEAD_BYTES, Entry};
use crate::pool::in_parallel;
use crate::range::RangeRef;
use crate::read::Frozen;
use crate::space::Allocator;
use crate::tree::{Edge, Layer, Slice};
use crate::wakeup::Wakeup;

/// This far beyond the urgency at which merges start, they have fallen behind.
const TOLERATED_URGENCY: usize = 12;
const TOLERATED_INBOX_LAYERS: usize = 64;
/// How long a clone waits for a merge to end: about what merging one leaf takes.
const MERGE_PATIENCE: Duration = Duration::from_millis(20);

pub(crate) struct Sealer {
    settings: Settings,
    health: Arc<Health>,
    backlog: Arc<Backlog>,
    versions: Arc<Versions>,
    runs: Arc<RunWriter>,
    pacer: Arc<Pacer>,
    maintainer: Arc<Maintainer>,
    maintain: Arc<Wakeup>,
    /// Held during a seal. It has the activity at the last one.
    turn: Mutex<Activity>,
}

impl Sealer {
    pub(super) fn new(
        health: &Arc<Health>,
        backlog: &Arc<Backlog>,
        versions: &Arc<Versions>,
        runs: &Arc<RunWriter>,
        pacer: &Arc<Pacer>,
        maintainer: &Arc<Maintainer>,
        wakeups: &Wakeups,
    ) -> Self {
        Self {
            settings: pacer.settings(),
            health: health.clone(),
            backlog: backlog.clone(),
            versions: versions.clone(),
            runs: runs.clone(),
            pacer: pacer.clone(),
            maintainer: maintainer.clone(),
            maintain: wakeups.maintain.clone(),
            turn: Mutex::default(),
        }
    }

    /// Puts every batch so far in the tree.
    pub(crate) fn seal_all(&self) -> Result<()> {
        self.seal_frozen(self.versions.freeze()).map(drop)
    }

    /// Seals the frozen memtables up to batch `sequence`, oldest first. Returns whether there were any.
    pub(super) fn seal_frozen(&self, sequence: u64) -> Result<bool> {
        let mut sealed_any = false;
        while self.versions.oldest_frozen(sequence).is_some() {
            let mut turn = self.turn.lock();
            let Some(oldest) = self.versions.oldest_frozen(sequence) else { break };
            let activity = self.pacer.activity_since(&mut turn);
            let was_full = oldest.charged_bytes >= self.settings.memtable_bytes;
            if was_full {
                self.pacer.note_full_memtable(oldest.charged_bytes, activity);
            }
            self.health.guard(|| self.seal(&oldest, was_full))?;
            sealed_any = true;
            // Someone who needed only this memtable must not wait for the next.
            MutexGuard::unlock_fair(turn);
        }
        Ok(sealed_any)
    }

    /// Seals everything so that a clone can share it.
    pub(super) fn seal_for_clone(&self) -> Result<()> {
        self.seal_all()?;
        // Clones share more of what has reached the nodes, but that is not worth the wait for a long merge.
        self.maintainer.take_inbox_within(if self.settings.has_threads { MERGE_PATIENCE } else { Duration::MAX })
    }

    /// A merge serves every clone that is in the tree, but not one whose GOTO is still in a memtable. So large clones
    /// are sealed before anything is merged.
    pub(super) fn seal_large_clones(&self) -> Result<()> {
        let is_large = |target: &Edge| match target.node.height {
            0 => target.node.summary.backlog_bytes >= self.settings.shape.leaf_bytes / 8,
            _ => target.node.summary.urgency > 0,
        };
        if self.versions.has_unsealed_clone(is_large) { self.seal_all() } else { Ok(()) }
    }

    fn seal(&self, frozen: &Frozen, was_full: bool) -> Result<()> {
        let Settings { shape, memtable_bytes, has_threads, cores, .. } = self.settings;
        // Parts leave more runs that are short of a leaf, so they are for when writers are about to wait.
        let is_behind = has_threads && self.backlog.bytes() > memtable_bytes * 5 / 4;
        let threads = if is_behind && frozen.charged_bytes >= 4 * shape.leaf_bytes { cores.min(3) } else { 1 };
        let leaves = frozen.memtable.points.leaves();
        let parts = equal_parts(&leaves, threads);
        let unreported_bytes = AtomicU64::new(frozen.charged_bytes);
        let sealed = in_parallel(&parts, threads, |part| self.seal_part(part, was_full, &unreported_bytes));

        let slices = sealed.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let layers: Vec<Layer> = slices.map(Layer::Slice).chain(frozen.memtable.range_layers(RangeRef::ALL)).collect();
        let header_bytes = |clone: &Edge| Allocator::clone_header_bytes(shape.leaf_bytes, 1, clone.prefix().len());
        self.runs.allocator().expect_headers(layers.iter().filter_map(Layer::goto).map(header_bytes).sum());
        // Whoever finds the memtable gone must find its promise gone too, or would take the store for full.
        self.runs.allocator().release(frozen.promised_bytes);
        self.versions.finish_seal(layers);
        self.backlog.remove(unreported_bytes.into_inner());
        self.maintain.notify();
        // Only now does a merge serve the memtable's clones too, and the clones that will be made of those.
        self.help_merging(was_full)
    }

    /// It reports after each run, so writers that outrun the device wait often and briefly.
    fn seal_part(&self, leaves: &[&[Entry]], was_full: bool, unreported_bytes: &AtomicU64) -> Result<Vec<Slice>> {
        self.runs.write_all(leaves.iter().copied().flatten().map(charge).sum(), None, |sink| {
            let mut run_bytes = 0;
            for &entries in leaves {
                // The records are scattered. Touching them all first lets the processor wait for all at once.
                let ends = entries.iter().flat_map(|entry| [entry.record.first(), entry.record.last()]);
                std::hint::black_box(ends.flatten().fold(0, |all, byte| all | byte));
                for entry in entries {
                    run_bytes += charge(entry);
                    if sink.add(entry.key(), entry.kind, entry.payload())? {
                        let before = unreported_bytes.update(Relaxed, Relaxed, |bytes| bytes.saturating_sub(run_bytes));
                        self.backlog.remove(std::mem::take(&mut run_bytes).min(before));
                        self.help_merging(was_full)?;
                    }
                }
            }
            Ok(())
        })
    }

    /// Back-pressure. The further merging is behind, the more of it is done for each run that is sealed. That slows
    /// writers by degrees, and bounds the layers that a query passes.
    ///
    /// A memtable that did not fill up is sealed for a commit or a clone, and someone waits for that. With threads, it
    /// pays only when merging is further behind than any flood leaves it.
    fn help_merging(&self, was_full: bool) -> Result<()> {
        let tree = self.versions.tree();
        let urgency = tree.tops().map(|top| top.node.summary.urgency).max().unwrap_or(0);
        let rounds_at = |pace: Pace| urgency.saturating_sub(pace.least_urgency() + TOLERATED_URGENCY).div_ceil(4);
        let (pace, rounds) = match rounds_at(Pace::Flood) {
            _ if !self.settings.has_threads => (Pace::Steady, rounds_at(Pace::Steady).min(8)),
            0 if was_full && !self.pacer.puts_off_merges() => (Pace::Steady, rounds_at(Pace::Steady).min(2)),
            rounds => (Pace::Flood, rounds.min(8)),
        };
        let rounds = rounds + usize::from(tree.inbox.len() > TOLERATED_INBOX_LAYERS);
        drop(tree);
        (0..rounds).try_for_each(|_| self.maintainer.merge(pace).map(drop))
    }
}

fn charge(entry: &Entry) -> u64 {
    (entry.record.len() + ENTRY_OVERHEAD_BYTES) as u64
}

/// Divides a memtable's leaves into about `count` parts that take as long as each other.
fn equal_parts<'a>(leaves: &'a [&'a [Entry]], count: usize) -> Vec<&'a [&'a [Entry]]> {
    if count == 1 {
        return vec![leaves];
    }
    let share_bytes = leaves.iter().copied().flatten().map(charge).sum::<u64>() / count as u64 + 1;
    let mut part_bytes = 0;
    let ends_part = |leaf: &&[Entry]| {
        part_bytes += leaf.iter().map(charge).sum::<u64>();
        let is_full = part_bytes >= share_bytes;
        part_bytes *= u64::from(!is_full);
        is_full
    };
    leaves.split_inclusive(ends_part).collect()
}
