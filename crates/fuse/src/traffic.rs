//! What the serving threads are doing, for those who must wait for them or make way for them.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rustix::event::Timespec;

use crate::channel::{Channel, Received};
use crate::protocol::Request;

/// The kernel's queue is served in order, and holds one request for each caller besides those that it sent on its own.
/// So when this many have come without one of the latter, none was waiting.
const QUEUED_REQUESTS_MAX: u64 = 4096;
const SETTLE_POLL: Duration = Duration::from_micros(20);

#[derive(Default)]
pub(crate) struct Traffic {
    /// Shared while a thread takes a request and has yet to count it.
    receiving: RwLock<()>,
    taken: AtomicU64,
    /// Requests being served that the kernel sent without waiting: written-back pages and forgotten nodes.
    write_backs: Counter,
    forgets: Counter,
    /// What `taken` was at the last of those.
    last_unawaited: AtomicU64,
    /// Serving threads that wait for something that takes requests which others must serve.
    pub(crate) waiting: Counter,
}

impl Traffic {
    /// Takes the next request, if there is one. Keep the guard until the request has been answered.
    pub(crate) fn receive(&self, channel: &Channel, buffer: &mut [u8]) -> io::Result<(Received, Option<Counted<'_>>)> {
        let _receiving = self.receiving.read();
        let received = channel.receive(buffer)?;
        let Received::Request(length_bytes) = received else { return Ok((received, None)) };
        let number = self.taken.fetch_add(1, Relaxed);
        let unawaited = Request::decode(&buffer[..length_bytes]).ok().filter(|request| request.is_unawaited());
        let counted = unawaited.map(|request| {
            self.last_unawaited.store(number, Relaxed);
            if request.opcode.expects_reply() { self.write_backs.enter() } else { self.forgets.enter() }
        });
        Ok((received, counted))
    }

    /// How many requests have come.
    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(Relaxed)
    }

    /// Waits until the requests that the kernel has sent on its own so far have been answered.
    pub(crate) fn settle(&self, channel: &Channel) {
        self.wait(channel, || self.write_backs.count() + self.forgets.count() == 0, None);
    }

    /// The same for forgotten nodes alone, so that a thread which is writing pages back may call it.
    pub(crate) fn settle_forgets(&self, channel: &Channel, deadline: Instant) {
        self.wait(channel, || self.forgets.count() == 0, Some(deadline));
    }

    fn wait(&self, channel: &Channel, is_answered: impl Fn() -> bool, deadline: Option<Instant>) {
        let start = self.taken();
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let receiving = self.receiving.write();
            let is_passed = self.taken() >= start.max(self.last_unawaited.load(Relaxed)) + QUEUED_REQUESTS_MAX;
            // An answer lets the kernel queue the next such request, so the queue is looked at last.
            if is_answered() && (is_passed || !channel.has_request(Timespec::default())) {
                return;
            }
            drop(receiving);
            std::thread::sleep(SETTLE_POLL);
        }
    }
}

/// Counts those who are in some state.
#[derive(Default)]
pub(crate) struct Counter(AtomicUsize);

/// Counts as one for as long as it lives.
pub(crate) struct Counted<'a>(&'a Counter);

impl Counter {
    pub(crate) fn enter(&self) -> Counted<'_> {
        self.0.fetch_add(1, SeqCst);
        Counted(self)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}
