//! The serving threads.
//!
//! The thread on [duty](crate::duty) serves what is quick, and polls briefly between requests. It hands the duty on
//! before a request that is likely to wait. If one waits unexpectedly, the watchdog does that for it.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Scope, Thread};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use crate::channel::Received;
use crate::duty::{Duty, OnDuty};
use crate::ending::Ending;
use crate::housekeeping::Housekeeping;
use crate::polling::{Load, Patience};
use crate::protocol::{Errno, MESSAGE_BYTES_MAX, Opcode, Reply, Request};
use crate::requests::{self, Context};
use crate::statistics::Statistics;
use crate::traffic::Counted;

/// A thread is added whenever the last sleeper wakes, up to this many besides those that wait for the others.
const THREADS_MAX: usize = 64;

/// How long a thread polls before it sleeps.
const POLL: Duration = Duration::from_micros(250);

/// A request that takes this long has waited, or is worth another thread anyway.
const SLOW: Duration = Duration::from_micros(60);

/// After this many requests in a row that were there at the first look, the queue needs more threads.
const BACKLOG_REQUESTS: u32 = 32;

/// Twice this is the longest that an unexpected wait holds up other requests.
const WATCHDOG_TICK: Duration = Duration::from_millis(2);

pub(crate) struct Pool {
    context: Arc<Context>,
    housekeeping: Arc<Housekeeping>,
    statistics: Arc<Statistics>,
    pub(crate) ending: Ending,
    duty: Duty,
    load: Load,
    stopping: AtomicBool,
    /// Shared by each thread from before it takes a request until it has answered it.
    gate: RwLock<()>,
    threads: AtomicUsize,
    awake: AtomicUsize,
    /// Counts the pieces of work begun, as a sign of progress.
    begun: AtomicU64,
    /// For each kind of request, a bit for each of the last eight, set if it was slow.
    slowness: [AtomicU8; Opcode::NAMES.len()],
    watchdog: OnceLock<Thread>,
}

/// What one thread keeps for itself.
struct Worker {
    buffer: Vec<u8>,
    reply: Reply,
    patience: Patience,
    backlog_requests: u32,
}

impl Pool {
    pub(crate) fn new(
        context: Arc<Context>,
        housekeeping: Arc<Housekeeping>,
        statistics: Arc<Statistics>,
    ) -> io::Result<Self> {
        Ok(Self {
            duty: Duty::new(&*context.channel)?,
            load: Load::new(),
            context,
            housekeeping,
            statistics,
            ending: Ending::default(),
            stopping: false.into(),
            gate: RwLock::default(),
            threads: 0.into(),
            awake: 0.into(),
            begun: 0.into(),
            slowness: [const { AtomicU8::new(0) }; Opcode::NAMES.len()],
            watchdog: OnceLock::new(),
        })
    }

    /// Serves until [`Pool::stop`] or the end of the mount. The calling thread becomes the watchdog.
    pub(crate) fn run(&self) {
        self.watchdog.get_or_init(thread::current);
        thread::scope(|scope| {
            let named = |name: &str| thread::Builder::new().name(name.into());
            let start = || named("preload").spawn_scoped(scope, || self.context.preload.run_ahead()).map(drop);
            self.end(self.add_thread(scope).and_then(|()| start()).and_then(|()| self.watch(scope)));
        });
    }

    /// Keeps the threads from taking requests while the result lives. It is `None` if those taken are not answered in time.
    pub(crate) fn hold(&self, deadline: Instant) -> Option<impl Sized> {
        self.gate.try_write_until(deadline)
    }

    pub(crate) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.duty.stop();
        self.context.preload.stop();
        self.wake_watchdog();
    }

    fn end(&self, outcome: io::Result<()>) {
        if !self.stopping.load(SeqCst) {
            self.ending.end(outcome);
            self.stop();
        }
    }

    fn wake_watchdog(&self) {
        self.watchdog.get().inspect(|watchdog| watchdog.unpark());
    }

    fn watch<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        while !self.stopping.load(SeqCst) {
            let begun = self.begun.load(Relaxed);
            thread::sleep(WATCHDOG_TICK);
            self.load.sample(1 + self.duty.threads());
            // A thread that has begun to wait may be the one that should have added another.
            if self.context.traffic.waiting.count() > 0 {
                self.keep_a_sleeper(scope);
            }
            let holds_answers = self.context.primer.release_overdue();
            if self.begun.load(Relaxed) == begun && !self.duty.relieve_all()? && !holds_answers {
                if self.context.private.is_none() {
                    self.housekeeping.note_idle(self.context.traffic.taken());
                }
                thread::park();
            }
        }
        Ok(())
    }

    fn add_thread<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        let threads_max = THREADS_MAX + self.context.traffic.waiting.count();
        if self.threads.try_update(SeqCst, SeqCst, |count| (count < threads_max).then_some(count + 1)).is_ok() {
            let thread = thread::Builder::new().name("serve".into());
            thread.spawn_scoped(scope, move || self.end(self.serve(scope))).inspect_err(|_| {
                self.threads.fetch_sub(1, SeqCst);
            })?;
        }
        Ok(())
    }

    fn keep_a_sleeper<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        if self.awake.load(SeqCst) == self.threads.load(SeqCst)
            && !self.stopping.load(SeqCst)
            && let Err(error) = self.add_thread(scope)
        {
            tracing::warn!("cannot add a serving thread: {error}");
        }
    }

    fn serve<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        let (buffer, reply) = (vec![0; MESSAGE_BYTES_MAX], Reply::with_capacity(MESSAGE_BYTES_MAX));
        let mut worker = Worker { buffer, reply, patience: Patience::default(), backlog_requests: 0 };
        loop {
            let on_duty = self.duty.wait()?;
            self.awake.fetch_add(1, SeqCst);
            self.keep_a_sleeper(scope);
            if !self.do_duty(scope, on_duty, &mut worker)? {
                return Ok(());
            }
            self.awake.fetch_sub(1, SeqCst);
        }
    }

    /// Serves until there is nothing to do, or another thread has taken over. Returns whether the mount goes on.
    fn do_duty<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        mut on_duty: OnDuty,
        worker: &mut Worker,
    ) -> io::Result<bool> {
        while let _serving = self.gate.read()
            && !self.stopping.load(Relaxed)
        {
            self.wake_watchdog();
            if self.context.traffic.waiting.count() > 0 {
                self.keep_a_sleeper(scope);
            }
            self.housekeeping.note_request(self.begun.fetch_add(1, Relaxed));
            let (received, unawaited) = self.next_request(worker)?;
            let kept = match received {
                Received::Request(length_bytes) => {
                    self.answer(&worker.buffer[..length_bytes], &mut worker.reply, on_duty)?
                }
                Received::Nothing => return self.duty.leave(on_duty).map(|()| true),
                Received::Ended => break,
            };
            drop(unawaited);
            let Some(resumed) = self.duty.resume(kept)? else { return Ok(true) };
            on_duty = resumed;
        }
        Ok(false)
    }

    fn next_request(&self, worker: &mut Worker) -> io::Result<(Received, Option<Counted<'_>>)> {
        let mut received = self.context.traffic.receive(&self.context.channel, &mut worker.buffer)?;
        if !matches!(received.0, Received::Nothing) {
            worker.backlog_requests = (worker.backlog_requests + 1) % BACKLOG_REQUESTS;
            return if worker.backlog_requests == 0 { self.duty.call_for_help() } else { Ok(()) }.map(|()| received);
        }
        worker.backlog_requests = 0;
        // The caller needs a processor too.
        let is_crowded = self.context.preload.is_running_ahead() && self.duty.processors() <= 2;
        if is_crowded || self.load.is_full() || self.duty.threads() > 1 || !worker.patience.allows_polling() {
            return Ok(received);
        }
        let start = Instant::now();
        while matches!(received.0, Received::Nothing) && start.elapsed() < POLL {
            received = self.context.traffic.receive(&self.context.channel, &mut worker.buffer)?;
        }
        worker.patience.record(!matches!(received.0, Received::Nothing));
        Ok(received)
    }

    /// Returns `None` if it has handed the duty on.
    fn answer(&self, message: &[u8], reply: &mut Reply, on_duty: OnDuty) -> io::Result<Option<OnDuty>> {
        let request = Request::decode(message).map_err(|_| io::Error::other("the kernel sent a truncated request"))?;
        let slowness = &self.slowness[request.opcode as usize];
        let history = slowness.load(Relaxed);
        // One slow request says little, since its thread may only have been preempted.
        let may_wait = requests::always_waits(request.opcode) || history.count_ones() >= 3;
        let kept = if may_wait { self.duty.leave(on_duty).map(|()| None)? } else { Some(on_duty) };

        let start = Instant::now();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| requests::answer(&self.context, request, reply)));
        let (outcome, latency) = (outcome.unwrap_or(Err(Errno(libc::EIO))), start.elapsed());
        self.statistics.record(request.opcode, latency, outcome.is_err());
        slowness.store(history << 1 | u8::from(latency > SLOW), Relaxed);

        let is_deferred = reply.was_deferred();
        let message = reply.finish(request.unique, outcome);
        if request.opcode.expects_reply()
            && !is_deferred
            && let Err(error) = self.context.channel.send(message)
        {
            tracing::error!("the kernel refused the answer to {:?}: {error}", request.opcode);
        }
        Ok(kept)
    }
}
