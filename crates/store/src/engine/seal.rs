//! Sealing: writing frozen tables as runs, and putting them in the tree's inbox.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::pace::Pace;
use super::{Engine, Intake, State};
use crate::error::Result;
use crate::pool::in_parallel;
use crate::range::RangeRef;
use crate::read::Frozen;
use crate::table::{ENTRY_OVERHEAD_BYTES, Entry};
use crate::tree::{Layer, Slice, Tree};

/// This far beyond the urgency at which merges start, they have fallen behind.
const TOLERATED_URGENCY: usize = 12;
const TOLERATED_INBOX_LAYERS: usize = 64;

impl State {
    /// Starts a new table, unless the active one has had no batch. Returns whether it did.
    pub(super) fn freeze(&mut self) -> bool {
        let version = &self.version;
        if self.sequence == version.frozen.first().map_or(version.sealed_sequence, |newest| newest.sequence) {
            return false;
        }
        let table = self.take_table();
        let Intake { charged_bytes, promised_bytes, .. } = std::mem::take(&mut self.intake);
        let frozen = Frozen { table, sequence: self.sequence, charged_bytes, promised_bytes };
        Arc::make_mut(&mut self.version).frozen.insert(0, frozen);
        self.unlogged.resume_after(self.sequence);
        true
    }
}

impl Engine {
    /// Puts every batch so far in the tree.
    pub(crate) fn seal_all(&self) -> Result<()> {
        let mut state = self.state.write();
        state.freeze();
        let sequence = state.sequence;
        drop(state);
        self.seal_frozen(sequence).map(drop)
    }

    /// Seals the frozen tables up to batch `sequence`, oldest first. Returns whether there were any.
    pub(super) fn seal_frozen(&self, sequence: u64) -> Result<bool> {
        let mut sealed_any = false;
        while self.state.read().version.sealed_sequence < sequence {
            let mut sealer = self.sealer.lock();
            let oldest = self.state.read().version.frozen.last().cloned();
            let Some(oldest) = oldest.filter(|oldest| oldest.sequence <= sequence) else { break };
            let activity = self.activity_since(&mut sealer);
            let was_full = oldest.charged_bytes >= self.table_bytes;
            if self.has_threads && was_full {
                self.is_flooded.store(self.is_unread(oldest.charged_bytes, activity), Relaxed);
            }
            self.guarded(|| self.seal(&oldest, was_full))?;
            sealed_any = true;
            // Someone who needed only this table must not wait for the next.
            parking_lot::MutexGuard::unlock_fair(sealer);
        }
        Ok(sealed_any)
    }

    fn seal(&self, frozen: &Frozen, was_full: bool) -> Result<()> {
        // Parts leave more runs that are short of a leaf, so they are for when writers are about to wait.
        let is_behind = self.has_threads && self.unsealed_bytes.load(Relaxed) > self.table_bytes * 5 / 4;
        let threads =
            if is_behind && frozen.charged_bytes >= 4 * self.shape.leaf_bytes { self.cores.min(3) } else { 1 };
        let leaves = frozen.table.points.leaves();
        let parts: Vec<_> = equal_parts(&leaves, threads);
        let unreported_bytes = AtomicU64::new(frozen.charged_bytes);
        let sealed = in_parallel(&parts, threads, |part| self.seal_part(part, was_full, &unreported_bytes));

        let slices = sealed.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let mut inbox: Vec<Layer> = slices.map(Layer::Slice).collect();
        inbox.extend(frozen.table.range_layers(RangeRef::ALL));
        self.publish(|version| {
            inbox.extend_from_slice(&version.tree.inbox);
            version.tree = Arc::new(Tree { inbox, root: version.tree.root.clone() });
            version.frozen.pop();
            version.sealed_sequence = frozen.sequence;
        });
        self.allocator.release(frozen.promised_bytes);
        self.report_sealed(unreported_bytes.into_inner());
        self.bells.maintain.ring();
        // Only now does a merge serve the table's clones too, and the clones that will be made of those.
        self.help_merging(was_full)
    }

    fn seal_part(&self, leaves: &[&[Entry]], was_full: bool, unreported_bytes: &AtomicU64) -> Result<Vec<Slice>> {
        self.emit(leaves.iter().copied().flatten().map(charge).sum(), None, |sink| {
            let mut run_bytes = 0;
            for &entries in leaves {
                // The records are scattered. Touching them all first lets the processor wait for all at once.
                let ends = entries.iter().flat_map(|entry| [entry.record.first(), entry.record.last()]);
                std::hint::black_box(ends.flatten().fold(0, |all, byte| all | byte));
                for entry in entries {
                    run_bytes += charge(entry);
                    if sink.add(entry.key(), entry.kind, entry.payload())? {
                        let before = unreported_bytes.update(Relaxed, Relaxed, |bytes| bytes.saturating_sub(run_bytes));
                        self.report_sealed(std::mem::take(&mut run_bytes).min(before));
                        self.help_merging(was_full)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn report_sealed(&self, bytes: u64) {
        self.unsealed_bytes.fetch_sub(bytes, Relaxed);
        self.wake_writers();
    }

    /// Back-pressure. The further merging is behind, the more of it is done for each run that is sealed. That slows
    /// writers by degrees, and bounds the layers that a query passes.
    ///
    /// A table that did not fill up is sealed for a commit or a clone, and someone waits for that. With threads, it
    /// pays only when merging is further behind than any flood leaves it.
    fn help_merging(&self, was_full: bool) -> Result<()> {
        let tree = self.tree();
        let urgency = tree.tops().map(|top| top.node.summary.urgency).max().unwrap_or(0);
        let rounds_at = |pace: Pace| urgency.saturating_sub(pace.least_urgency() + TOLERATED_URGENCY).div_ceil(4);
        let (pace, rounds) = match rounds_at(Pace::Flood) {
            _ if !self.has_threads => (Pace::Steady, rounds_at(Pace::Steady).min(8)),
            0 if was_full && !self.puts_off_merges() => (Pace::Steady, rounds_at(Pace::Steady).min(2)),
            rounds => (Pace::Flood, rounds.min(8)),
        };
        let rounds = rounds + usize::from(tree.inbox.len() > TOLERATED_INBOX_LAYERS);
        drop(tree);
        (0..rounds).try_for_each(|_| self.maintain(pace).map(drop))
    }
}

fn charge(entry: &Entry) -> u64 {
    (entry.record.len() + ENTRY_OVERHEAD_BYTES) as u64
}

/// Divides a table's leaves into about `count` parts that take as long as each other.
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
