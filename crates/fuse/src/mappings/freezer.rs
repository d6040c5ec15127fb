//! Stopping programs at their next store to a mapping.
//!
//! A store to a cached page never reaches the server. But once a file's pages have been written back and dropped, any
//! use of the mapping needs a read, and the server can leave that unanswered. A program that is stopped so has made
//! each of its earlier stores to a page that is then written back, and makes no later one.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, thread};

use pandofs_volume::NodeId;
use parking_lot::{Condvar, Mutex};

use crate::channel::Channel;
use crate::traffic::Counter;

/// Dropping takes as long as writing back what was dirtied a moment ago. One that takes this long is stuck.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Freezer {
    /// It changes only under the lock. One freeze waits for the end of another.
    is_active: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// For each frozen file, the bytes whose reads wait.
    held: HashMap<NodeId, Vec<Range<u64>>>,
    thaws: u64,
}

/// Programs stay stopped until this is dropped.
#[derive(Default)]
pub struct Frozen(Vec<Arc<Freezer>>);

impl Drop for Frozen {
    fn drop(&mut self) {
        for freezer in &self.0 {
            let mut state = freezer.state.lock();
            *state = State { held: HashMap::new(), thaws: state.thaws + 1 };
            freezer.is_active.store(false, SeqCst);
            freezer.changed.notify_all();
        }
    }
}

impl Freezer {
    pub(super) fn admit_read(&self, node: NodeId, bytes: Range<u64>, waiting: &Counter) {
        if !self.is_active.load(SeqCst) {
            return;
        }
        let mut state = self.state.lock();
        let Some(held) = state.held.get_mut(&node) else { return };
        held.push(bytes);
        let (thaws, _waiting) = (state.thaws, waiting.enter());
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.thaws == thaws);
    }

    pub(super) fn freeze(
        self: &Arc<Self>,
        files: &[NodeId],
        channel: &Arc<Channel>,
        frozen: &mut Frozen,
    ) -> io::Result<()> {
        self.changed.wait_while(&mut self.state.lock(), |_| self.is_active.swap(true, SeqCst));
        frozen.0.push(self.clone());
        files.iter().try_for_each(|&file| self.freeze_file(file, channel))
    }

    /// The pages of a held read stay locked, and a drop that meets one waits for the thaw. So each drop runs on a thread
    /// of its own and leaves out the reads held so far, and another starts whenever one more is held.
    fn freeze_file(self: &Arc<Self>, node: NodeId, channel: &Arc<Channel>) -> io::Result<()> {
        let mut state = self.state.lock();
        let outcome = Arc::new(Mutex::new(None));
        loop {
            let held = state.held.entry(node).or_default();
            let (held_reads, gaps) = (held.len(), gaps_between(held));
            let (freezer, channel, finished) = (self.clone(), channel.clone(), outcome.clone());
            thread::Builder::new().name("freeze".into()).spawn(move || {
                let dropped = gaps.into_iter().try_for_each(|bytes| channel.drop_pages(node, bytes));
                let _state = freezer.state.lock();
                *finished.lock() = Some(dropped);
                freezer.changed.notify_all();
            })?;
            let is_unchanged = |state: &mut State| outcome.lock().is_none() && state.held[&node].len() == held_reads;
            if self.changed.wait_while_for(&mut state, is_unchanged, PATIENCE).timed_out() {
                return Err(io::Error::other("the kernel did not give up the pages of a mapped file; try again"));
            }
            if let Some(outcome) = outcome.lock().take() {
                return outcome;
            }
        }
    }
}

fn gaps_between(ranges: &mut [Range<u64>]) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut end) = (Vec::new(), 0);
    for range in ranges.iter().chain([&(u64::MAX..u64::MAX)]) {
        gaps.extend((end < range.start).then_some(end..range.start));
        end = end.max(range.end);
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_cover_all_that_is_not_held() {
        assert_eq!(gaps_between(&mut [20..30, 0..10, 25..28, 10..12]), [12..20, 30..u64::MAX]);
    }
}
