//! Finding room for a write. Space is reclaimed before anything is refused, and removals may reach into the reserve.

use std::sync::Arc;

use super::committer::Committer;
use super::maintenance::{Effort, Maintainer};
use super::pace::Pace;
use super::sealer::Sealer;
use super::settings::Settings;
use super::versions::Versions;
use crate::device::SECTOR;
use crate::durable::manifest::Manifest;
use crate::error::Result;
use crate::space::{Allocator, Need, Promise};

/// Each range delete adds headers for which nothing was promised, so only this many gather before a seal.
const GATHERED_RANGES: usize = 32;

pub(crate) struct Admission {
    leaf_bytes: u64,
    allocator: Arc<Allocator>,
    versions: Arc<Versions>,
    maintainer: Arc<Maintainer>,
    sealer: Arc<Sealer>,
    committer: Arc<Committer>,
}

impl Admission {
    pub(super) fn new(
        settings: Settings,
        allocator: &Arc<Allocator>,
        versions: &Arc<Versions>,
        maintainer: &Arc<Maintainer>,
        sealer: &Arc<Sealer>,
        committer: &Arc<Committer>,
    ) -> Self {
        Self {
            leaf_bytes: settings.shape.leaf_bytes,
            allocator: allocator.clone(),
            versions: versions.clone(),
            maintainer: maintainer.clone(),
            sealer: sealer.clone(),
            committer: committer.clone(),
        }
    }

    /// The most that `bytes` of a memtable take as runs, with their indexes and parity.
    pub(crate) fn sealed_bytes(&self, bytes: u64) -> u64 {
        bytes + bytes / 16 + bytes * 4 * SECTOR / self.leaf_bytes
    }

    /// Promises `bytes`. It reaches deeper than a shared removal may only when reclaiming has not made room.
    pub(crate) fn make_room(&self, bytes: u64, need: Need) -> Result<Promise<'_>> {
        let promise = |need| self.allocator.promise(bytes, need);
        let first_need = need.min(Need::SharedRemoval);
        if let Ok(promise) = promise(first_need) {
            return Ok(promise);
        }
        // While a memtable is being sealed it counts twice: as its promise, and as the runs written so far.
        self.sealer.seal_frozen(self.versions.sequence())?;
        // Even a tiny run takes two sectors, so within the reserve deletes gather before they are sealed.
        let uses_reserve = need != Need::Ordinary;
        let is_deep = uses_reserve || self.allocator.promise(0, Need::SharedRemoval).is_err();
        // A range delete may free much once it is sealed, so none waits while an ordinary write is refused.
        let most_ranges = if uses_reserve { GATHERED_RANGES } else { 0 };
        let gathers = is_deep && self.versions.holds_little(self.leaf_bytes / 4, most_ranges);
        if gathers && let Ok(promise) = promise(need) {
            return Ok(promise);
        }
        if !gathers || need > Need::SharedRemoval {
            self.sealer.seal_all()?;
        }
        self.reclaim(Effort::Desperate, || promise(first_need).is_ok())?;
        if need >= Need::TreeRemoval && promise(need).is_err() {
            // Room is kept for a successor as large as the manifest, so each checkpoint has taken some of the reserve.
            self.committer.replace_manifest_if(Manifest::may_have_dead_records)?;
        }
        promise(need)
    }

    /// Finds room for what upserts and clones have added unforeseen. It waits for nothing.
    pub(super) fn admit_growth(&self, bytes: u64) -> Result<Option<Promise<'_>>> {
        match self.sealed_bytes(bytes) {
            0 => Ok(None),
            bytes if bytes <= self.leaf_bytes / 4 => Ok(Some(self.allocator.overdraw(bytes))),
            bytes => self.allocator.promise_at_hand(bytes, Need::SharedRemoval).map(Some),
        }
    }

    pub(super) fn allocator(&self) -> &Allocator {
        &self.allocator
    }

    /// Frees space in the tree until `is_enough`, or until nothing more is worth the effort.
    pub(crate) fn reclaim(&self, effort: Effort, is_enough: impl Fn() -> bool) -> Result<()> {
        let maintainer = &self.maintainer;
        // Merges side by side need room side by side.
        let pace = if effort == Effort::Desperate { Pace::Steady } else { Pace::Hurried };
        // Other writers could keep it busy for ever.
        for _ in 0..256 + 8 * self.allocator.leased_bytes() / self.leaf_bytes {
            self.committer.checkpoint()?;
            if is_enough() {
                return Ok(());
            }
            let had_inbox = !self.versions.tree().inbox.is_empty();
            if !(had_inbox && maintainer.merge(pace)? || maintainer.tidy(effort, pace)? || maintainer.merge(pace)?) {
                break;
            }
        }
        self.committer.checkpoint()?;
        self.committer.shrink_manifest(maintainer.live_nodes())
    }
}
