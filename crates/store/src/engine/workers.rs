//! The background threads. Each sleeps until there is work, so an idle store uses no CPU.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::pace::{Activity, Pace, Watch};
use super::{Effort, Engine};
use crate::bell::Bell;
use crate::error::Result;

/// With the time that a commit takes, this makes everything durable within a second.
const COMMIT_INTERVAL: Duration = Duration::from_millis(700);
/// A store that is never quiet keeps house at every so many commits: while it is written, and while it is only read.
const WRITING_TICKS: u64 = 2;
const BUSY_TICKS: u64 = 12;

#[derive(Default)]
pub(crate) struct Workers(Vec<JoinHandle<()>>);

impl Workers {
    pub(crate) fn start(&mut self, engine: &Arc<Engine>) -> Result<()> {
        type Work = fn(&Engine) -> Result<()>;
        let workers: [(&str, Work); 3] = [("seal", seal), ("maintain", maintain), ("commit", commit)];
        for (name, work) in workers.into_iter().filter(|_| engine.has_threads && engine.is_writable) {
            let engine = engine.clone();
            // An error has made the store read-only, and callers learn of it from there.
            self.0.push(thread::Builder::new().name(name.into()).spawn(move || _ = work(&engine))?);
        }
        // The last open may have left work.
        engine.bells.commit.ring();
        Ok(())
    }

    pub(crate) fn stop(&mut self, engine: &Engine) {
        let bells = &engine.bells;
        [&bells.seal, &bells.maintain, &bells.commit].into_iter().for_each(Bell::stop);
        self.0.drain(..).for_each(|thread| _ = thread.join());
    }
}

fn seal(engine: &Engine) -> Result<()> {
    while engine.bells.seal.wait(Duration::ZERO) {
        engine.seal_frozen(u64::MAX)?;
    }
    Ok(())
}

fn maintain(engine: &Engine) -> Result<()> {
    let (bell, mut watch) = (&engine.bells.maintain, Watch::new());
    let mut is_tidying = false;
    while is_tidying || bell.wait(Duration::ZERO) {
        let pace = watch.pace(engine);
        // Tidying goes on beside the writes that call for it, but gives way to a flood and to readers alone.
        is_tidying &= pace == Pace::Hurried || watch.sees_writes();
        if engine.bells.tidy_wanted.swap(false, Relaxed) {
            is_tidying = true;
            engine.allocator.give_back();
        }
        is_tidying &= pace != Pace::Flood;

        engine.adopt_clones()?;
        if engine.maintain(pace)? {
            bell.ring();
        } else if is_tidying && !engine.tidy(Effort::Routine, pace)? {
            is_tidying = false;
            if pace == Pace::Steady {
                // It has left some work for a quiet time, which the next commit looks out for.
                engine.bells.commit.ring();
            }
            engine.shrink_journal()?;
            engine.allocator.give_back();
        }
        is_tidying &= !bell.is_stopped();
    }
    Ok(())
}

fn commit(engine: &Engine) -> Result<()> {
    let (mut last_activity, mut ticks) = (Activity::default(), 0);
    while engine.bells.commit.wait(COMMIT_INTERVAL) {
        let activity = engine.activity_since(&mut last_activity);
        let is_flood =
            activity.accepted_bytes >= engine.table_bytes / 4 && engine.is_unread(activity.accepted_bytes, activity);
        if !is_flood && engine.is_flooded.swap(false, Relaxed) {
            engine.bells.maintain.ring();
        }
        engine.sync()?;
        ticks += 1;
        let is_writing = activity.accepted_bytes > 0 && !engine.is_flooded.load(Relaxed);
        let keeps_house = activity.is_quiet() || ticks % if is_writing { WRITING_TICKS } else { BUSY_TICKS } == 0;
        if keeps_house && engine.state.read().intake.has_removals {
            engine.seal_all()?;
        }
        engine.checkpoint()?;
        if keeps_house {
            engine.bells.tidy_wanted.store(true, Relaxed);
            engine.bells.maintain.ring();
        }
        if !activity.is_quiet() {
            engine.bells.commit.ring();
        }
    }
    Ok(())
}

impl Engine {
    /// Does one piece of what the threads would do.
    pub(crate) fn step(&self) -> Result<bool> {
        let pace = Pace::Hurried;
        self.adopt_clones()?;
        Ok(self.seal_frozen(u64::MAX)?
            || self.maintain(pace)?
            || self.tidy(Effort::Routine, pace)?
            || self.checkpoint()?)
    }
}
