//! The background threads. Each sleeps until there is work, so an idle store uses no CPU.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::committer::Committer;
use super::maintenance::{Effort, Maintainer};
use super::pace::{Activity, Pace, Pacer, Watch};
use super::sealer::Sealer;
use super::settings::Wakeups;
use super::versions::Versions;
use crate::error::Result;
use crate::space::Allocator;

/// With the time that a commit takes, this makes everything durable within a second.
const COMMIT_INTERVAL: Duration = Duration::from_millis(700);
/// A store that is never quiet tidies at every so many commits. Writes make the work that tidying does, so it keeps
/// up with them. Readers gain from it only later, and lose the device to it now.
const WRITING_TICKS: u64 = 2;
const READING_TICKS: u64 = 12;

pub(crate) struct Scheduler {
    work: Arc<Work>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Work {
    allocator: Arc<Allocator>,
    versions: Arc<Versions>,
    pacer: Arc<Pacer>,
    maintainer: Arc<Maintainer>,
    sealer: Arc<Sealer>,
    committer: Arc<Committer>,
    wakeups: Wakeups,
    /// Asks for tidying when there is nothing to merge.
    is_tidy_wanted: AtomicBool,
}

impl Scheduler {
    pub(super) fn new(
        allocator: &Arc<Allocator>,
        versions: &Arc<Versions>,
        pacer: &Arc<Pacer>,
        maintainer: &Arc<Maintainer>,
        sealer: &Arc<Sealer>,
        committer: &Arc<Committer>,
        wakeups: Wakeups,
    ) -> Self {
        let work = Work {
            allocator: allocator.clone(),
            versions: versions.clone(),
            pacer: pacer.clone(),
            maintainer: maintainer.clone(),
            sealer: sealer.clone(),
            committer: committer.clone(),
            wakeups,
            is_tidy_wanted: AtomicBool::new(false),
        };
        Self { work: Arc::new(work), threads: Mutex::default() }
    }

    pub(crate) fn start(&self) -> Result<()> {
        type Loop = fn(&Work) -> Result<()>;
        let loops: [(&str, Loop); 3] = [("seal", Work::seal), ("maintain", Work::maintain), ("commit", Work::commit)];
        for (name, run) in loops {
            let work = self.work.clone();
            // An error has made the store read-only, and callers learn of it from there.
            self.threads.lock().push(thread::Builder::new().name(name.into()).spawn(move || _ = run(&work))?);
        }
        // The last open may have left work.
        self.work.wakeups.commit.notify();
        Ok(())
    }

    pub(super) fn stop(&self) {
        let Wakeups { seal, maintain, commit } = &self.work.wakeups;
        [seal, maintain, commit].into_iter().for_each(|wakeup| wakeup.stop());
        self.threads.lock().drain(..).for_each(|thread| _ = thread.join());
    }

    /// Says that merges which had no room, or no reason, may have it now.
    pub(crate) fn reconsider(&self) {
        self.work.wakeups.maintain.notify();
    }

    /// Does one piece of what the threads would do.
    pub(crate) fn step(&self) -> Result<bool> {
        let Work { maintainer, sealer, committer, .. } = &*self.work;
        sealer.seal_large_clones()?;
        Ok(sealer.seal_frozen(u64::MAX)?
            || maintainer.merge(Pace::Hurried)?
            || maintainer.tidy(Effort::Routine, Pace::Hurried)?
            || committer.checkpoint()?)
    }
}

impl Work {
    fn seal(&self) -> Result<()> {
        while self.wakeups.seal.wait(Duration::ZERO) {
            self.sealer.seal_frozen(u64::MAX)?;
        }
        Ok(())
    }

    fn maintain(&self) -> Result<()> {
        let (wakeup, mut watch) = (&self.wakeups.maintain, Watch::new());
        let mut is_tidying = false;
        while is_tidying || wakeup.wait(Duration::ZERO) {
            let pace = watch.pace(&self.pacer);
            // Tidying goes on beside the writes that call for it, but gives way to a flood and to readers alone.
            is_tidying &= pace == Pace::Hurried || watch.sees_writes();
            if self.is_tidy_wanted.swap(false, Relaxed) {
                is_tidying = true;
                self.allocator.give_back();
            }
            is_tidying &= pace != Pace::Flood;

            self.sealer.seal_large_clones()?;
            let effort = if pace == Pace::Steady { Effort::Busy } else { Effort::Routine };
            if self.maintainer.merge(pace)? {
                wakeup.notify();
            } else if is_tidying && !self.maintainer.tidy(effort, pace)? {
                is_tidying = false;
                if effort == Effort::Busy {
                    // It has left some work for a quiet time, which the next commit looks out for.
                    self.wakeups.commit.notify();
                }
                self.committer.shrink_manifest(self.maintainer.live_nodes())?;
                self.allocator.give_back();
            }
            is_tidying &= !wakeup.is_stopped();
        }
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        let (mut last_activity, mut ticks) = (Activity::default(), 0);
        while self.wakeups.commit.wait(COMMIT_INTERVAL) {
            let activity = self.pacer.activity_since(&mut last_activity);
            if self.pacer.note_interval(activity) {
                self.wakeups.maintain.notify();
            }
            self.committer.sync()?;
            ticks += 1;
            let is_writing = activity.accepted_bytes > 0 && !self.pacer.is_flooded();
            let tidies = activity.is_quiet() || ticks % if is_writing { WRITING_TICKS } else { READING_TICKS } == 0;
            if tidies && self.versions.has_unsealed_removals() {
                self.sealer.seal_all()?;
            }
            self.committer.checkpoint()?;
            if tidies {
                self.is_tidy_wanted.store(true, Relaxed);
                self.wakeups.maintain.notify();
            }
            if !activity.is_quiet() {
                self.wakeups.commit.notify();
            }
        }
        Ok(())
    }
}
