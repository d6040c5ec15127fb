//! The background threads. Each sleeps until there is work, so an idle store uses no CPU.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Effort, Engine};
use crate::bell::Bell;
use crate::error::Result;

/// With the time that a commit takes, this makes everything durable within a second.
const COMMIT_INTERVAL: Duration = Duration::from_millis(700);
/// A store that is never quiet does its housekeeping at every so many commits.
const BUSY_TICKS: u64 = 4;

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
    let bell = &engine.bells.maintain;
    while bell.wait(Duration::ZERO) {
        while !bell.is_stopped() && engine.adopt_clones().and_then(|()| engine.maintain())? {}
        if engine.bells.tidy_wanted.swap(false, Relaxed) {
            let sequence = engine.state.read().sequence;
            while !bell.is_stopped() && engine.tidy(Effort::Routine)? && engine.state.read().sequence == sequence {}
            engine.shrink_journal()?;
            engine.allocator.give_back();
        }
    }
    Ok(())
}

fn commit(engine: &Engine) -> Result<()> {
    let activity = || (engine.state.read().sequence, engine.context.reader.misses.load(Relaxed));
    let (mut last_activity, mut ticks) = (activity(), 0);
    while engine.bells.commit.wait(COMMIT_INTERVAL) {
        engine.sync()?;
        let is_quiet = std::mem::replace(&mut last_activity, activity()) == last_activity;
        ticks += 1;
        let keeps_house = is_quiet || ticks % BUSY_TICKS == 0;
        if keeps_house && engine.state.read().load.has_removals {
            engine.seal_all()?;
        }
        engine.checkpoint()?;
        if keeps_house {
            engine.bells.tidy_wanted.store(true, Relaxed);
            engine.bells.maintain.ring();
        }
        if !is_quiet {
            engine.bells.commit.ring();
        }
    }
    Ok(())
}

impl Engine {
    /// A merge serves every clone that is in the tree, but not one whose GOTO is still in a table. So large clones
    /// are sealed before anything is merged.
    fn adopt_clones(&self) -> Result<()> {
        let view = self.state.read().view();
        let is_large = |target: &crate::tree::Edge| target.node.height > 0 && target.node.summary.urgency > 0;
        let waits = view.tables().any(|table| table.targets().any(is_large));
        drop(view);
        if waits { self.seal_all() } else { Ok(()) }
    }

    /// Does one piece of what the threads would do.
    pub(crate) fn step(&self) -> Result<bool> {
        Ok(self.seal_frozen(u64::MAX)? || self.maintain()? || self.checkpoint()? || self.tidy(Effort::Routine)?)
    }
}
