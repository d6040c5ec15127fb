//! How hard background work is pressed. That depends on what the callers are doing, since they need the same
//! processors and the same device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::settings::Settings;
use super::versions::Versions;
use crate::read::Context;
use crate::space::Allocator;

/// Queries for no more than this, within a commit or a round of merges, are not worth making way for.
const STRAY_BLOCKS: u64 = 32;
/// A flood may put off the merging of this many leaves' worth, or of half the tree if that is more.
const PUT_OFF_LEAVES: u64 = 256;
/// How many layers beyond the limit a key may pass in a flood. A reader that comes then has about fifty filters to
/// ask, which still takes less time than one read of the device.
const FLOOD_EXCESS_LAYERS: usize = 44;
/// Callers that have done nothing for this long have stopped.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Writes pour in and nobody reads. Merges are for readers, and one that waits takes in more at the same cost.
    Flood,
    /// Callers are at work.
    Steady,
    /// Nothing else goes on, or a caller waits for the result.
    Hurried,
}

impl Pace {
    /// The urgency at which a merge is started. It is one more than the layers that a key passes beyond the limit.
    pub(super) fn least_urgency(self) -> usize {
        1 + if self == Self::Flood { FLOOD_EXCESS_LAYERS } else { 0 }
    }
}

/// What callers have done so far, or between two moments.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    pub accepted_bytes: u64,
    queried_blocks: u64,
}

impl Activity {
    pub(super) fn is_quiet(self) -> bool {
        self.accepted_bytes == 0 && self.queried_blocks <= STRAY_BLOCKS
    }
}

pub(crate) struct Pacer {
    settings: Settings,
    context: Arc<Context>,
    versions: Arc<Versions>,
    allocator: Arc<Allocator>,
    accepted_bytes: AtomicU64,
    is_flooded: AtomicBool,
}

impl Pacer {
    pub(super) fn new(
        settings: Settings,
        context: &Arc<Context>,
        versions: &Arc<Versions>,
        allocator: &Arc<Allocator>,
    ) -> Self {
        let (context, versions, allocator) = (context.clone(), versions.clone(), allocator.clone());
        let (accepted_bytes, is_flooded) = Default::default();
        Self { settings, context, versions, allocator, accepted_bytes, is_flooded }
    }

    pub(super) fn settings(&self) -> Settings {
        self.settings
    }

    pub(crate) fn accepted_bytes(&self) -> u64 {
        self.accepted_bytes.load(Relaxed)
    }

    pub(super) fn note_accepted(&self, bytes: u64) {
        self.accepted_bytes.fetch_add(bytes, Relaxed);
    }

    /// What callers have done since `last`, which is brought up to date.
    pub(super) fn activity_since(&self, last: &mut Activity) -> Activity {
        let reader = &self.context.reader;
        let queried_blocks = reader.hits.load(Relaxed) + reader.misses.load(Relaxed);
        let then = std::mem::replace(last, Activity { accepted_bytes: self.accepted_bytes(), queried_blocks });
        Activity {
            accepted_bytes: last.accepted_bytes - then.accepted_bytes,
            queried_blocks: last.queried_blocks - then.queried_blocks,
        }
    }

    /// Whether the queries of `activity` are few beside writes of `written_bytes`.
    fn is_unread(&self, written_bytes: u64, activity: Activity) -> bool {
        activity.queried_blocks * self.settings.shape.block_bytes as u64 <= written_bytes / 8
    }

    /// Notes that a memtable of this size filled up during `activity`, which may start a flood or end one.
    pub(super) fn note_full_memtable(&self, bytes: u64, activity: Activity) {
        self.is_flooded.store(self.settings.has_threads && self.is_unread(bytes, activity), Relaxed);
    }

    /// Notes the activity between two commits. Returns whether that has ended a flood.
    pub(super) fn note_interval(&self, activity: Activity) -> bool {
        let bytes = activity.accepted_bytes;
        let goes_on = bytes >= self.settings.memtable_bytes / 4 && self.is_unread(bytes, activity);
        !goes_on && self.is_flooded.swap(false, Relaxed)
    }

    pub(super) fn is_flooded(&self) -> bool {
        self.is_flooded.load(Relaxed)
    }

    /// What waits to be merged may be overwritten data, which takes space. So even in a flood only so much may wait.
    pub(super) fn puts_off_merges(&self) -> bool {
        let has_room = || {
            let summary = self.versions.tree().summary();
            let limit_bytes = (PUT_OFF_LEAVES * self.settings.shape.leaf_bytes).max(summary.size.bytes / 2);
            summary.backlog_bytes <= limit_bytes.min(self.allocator.used_and_free_bytes().1)
        };
        self.is_flooded() && has_room()
    }

    /// How many merges run at once. Each waits for the device about as long as it computes.
    pub(super) fn merge_threads(&self, pace: Pace) -> usize {
        let cores = self.settings.cores;
        match pace {
            _ if !self.settings.has_threads => 1,
            Pace::Steady => (cores / 4).clamp(1, 4),
            Pace::Flood => (cores / 2).clamp(2, 4),
            Pace::Hurried => (cores + 1).min(6),
        }
    }
}

/// Follows what callers do, for a thread that looks at no fixed times.
pub(super) struct Watch {
    seen: Activity,
    last_write: Instant,
    last_call: Instant,
}

impl Watch {
    pub(super) fn new() -> Self {
        Self { seen: Activity::default(), last_write: Instant::now(), last_call: Instant::now() }
    }

    pub(super) fn pace(&mut self, pacer: &Pacer) -> Pace {
        let activity = pacer.activity_since(&mut self.seen);
        if activity.accepted_bytes > 0 {
            self.last_write = Instant::now();
        }
        if !activity.is_quiet() {
            self.last_call = Instant::now();
        }
        match self.last_call.elapsed() < PAUSE {
            _ if pacer.puts_off_merges() => Pace::Flood,
            true => Pace::Steady,
            false => Pace::Hurried,
        }
    }

    pub(super) fn sees_writes(&self) -> bool {
        self.last_write.elapsed() < PAUSE
    }
}
