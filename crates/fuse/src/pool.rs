//! The serving threads.
//!
//! Waking a thread costs more than serving most requests. So one thread serves request after request and polls
//! briefly between them, while the others sleep on a one-shot `epoll` entry for the device: the *bell*. The bell is
//! armed only when nobody is about to look for requests:
//!
//! - by a thread that is going to sleep, unless another is polling;
//! - by a thread that is starting on a request which is likely to wait;
//! - by the watchdog, when a request has waited unexpectedly.
//!
//! A thread that disarms the bell always looks for requests next, and so comes to one of these cases again.

use std::io;
use std::os::fd::OwnedFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, Scope, Thread};
use std::time::{Duration, Instant};

use rustix::event::EventfdFlags;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

use crate::channel::Received;
use crate::protocol::{Errno, MESSAGE_BYTES_MAX, Opcode, Reply, Request};
use crate::requests;
use crate::server::Server;

/// A thread is added whenever the last sleeper wakes, up to this many.
const THREADS_MAX: usize = 64;

/// How long a thread polls before it sleeps.
const POLL: Duration = Duration::from_micros(100);

/// After a request that took this long, the next of its kind is expected to wait too.
const SLOW: Duration = Duration::from_micros(80);

/// Twice this is the longest that an unexpected wait holds up other requests.
const WATCHDOG_TICK: Duration = Duration::from_millis(1);

pub(crate) struct Pool {
    server: Server,
    bell: OwnedFd,
    /// An event in the same `epoll` set, which wakes every sleeper.
    stop_event: OwnedFd,
    stopping: AtomicBool,
    /// A hint that saves disarming a bell that is not armed.
    armed: AtomicBool,
    polling: AtomicBool,
    threads: AtomicUsize,
    awake: AtomicUsize,
    /// Counts the requests taken, as a sign of progress.
    taken: AtomicU64,
    was_slow: [AtomicBool; Opcode::NAMES.len()],
    watchdog: OnceLock<Thread>,
}

impl Pool {
    pub(crate) fn new(server: Server) -> io::Result<Self> {
        let bell = epoll::create(CreateFlags::CLOEXEC)?;
        let stop_event = rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?;
        epoll::add(&bell, &stop_event, EventData::new_u64(0), EventFlags::IN)?;
        epoll::add(&bell, &server.0.channel, EventData::new_u64(0), EventFlags::IN | EventFlags::ONESHOT)?;
        Ok(Self {
            server,
            bell,
            stop_event,
            stopping: false.into(),
            armed: true.into(),
            polling: false.into(),
            threads: 0.into(),
            awake: 0.into(),
            taken: 0.into(),
            was_slow: [const { AtomicBool::new(false) }; Opcode::NAMES.len()],
            watchdog: OnceLock::new(),
        })
    }

    /// Serves until [`Pool::stop`] or the end of the mount. The calling thread becomes the watchdog.
    pub(crate) fn run(&self) {
        self.watchdog.get_or_init(thread::current);
        thread::scope(|scope| match self.add_thread(scope) {
            Ok(()) => self.watch(),
            Err(error) => self.end(Err(error)),
        });
    }

    pub(crate) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        // Only an overflow of the event's counter could make this fail, and then it is signalled already.
        let _ = rustix::io::write(&self.stop_event, &1u64.to_ne_bytes());
        self.wake_watchdog();
    }

    fn end(&self, outcome: io::Result<()>) {
        self.server.0.end(outcome);
        self.stop();
    }

    fn wake_watchdog(&self) {
        self.watchdog.get().inspect(|watchdog| watchdog.unpark());
    }

    fn watch(&self) {
        while !self.stopping.load(SeqCst) {
            let taken = self.taken.load(Relaxed);
            thread::sleep(WATCHDOG_TICK);
            if self.taken.load(Relaxed) != taken {
                continue;
            }
            if self.awake.load(SeqCst) == 0 {
                thread::park();
            } else if let Err(error) = self.set_bell(true) {
                self.end(Err(error));
            }
        }
    }

    fn add_thread<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        if self.threads.fetch_update(SeqCst, SeqCst, |count| (count < THREADS_MAX).then_some(count + 1)).is_ok() {
            let thread = thread::Builder::new().name("serve".into());
            thread.spawn_scoped(scope, move || self.end_unless_stopping(self.serve(scope))).inspect_err(|_| {
                self.threads.fetch_sub(1, SeqCst);
            })?;
        }
        Ok(())
    }

    fn end_unless_stopping(&self, outcome: io::Result<()>) {
        if !self.stopping.load(SeqCst) {
            self.end(outcome);
        }
    }

    fn serve<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        let (mut buffer, mut reply) = (vec![0; MESSAGE_BYTES_MAX], Reply::with_capacity(MESSAGE_BYTES_MAX));
        let mut patience = Patience::default();
        self.sleep(scope)?;
        while !self.stopping.load(Relaxed) {
            match self.next_request(&mut buffer, &mut patience)? {
                Received::Request(length_bytes) => self.answer(&buffer[..length_bytes], &mut reply)?,
                Received::Nothing => {
                    self.awake.fetch_sub(1, SeqCst);
                    if !self.polling.load(SeqCst) {
                        self.set_bell(true)?;
                    }
                    self.sleep(scope)?;
                }
                Received::Ended => break,
            }
        }
        Ok(())
    }

    fn sleep<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> io::Result<()> {
        let mut events = [Event { flags: EventFlags::empty(), data: EventData::new_u64(0) }];
        rustix::io::retry_on_intr(|| epoll::wait(&self.bell, &mut events, None))?;
        self.armed.store(false, Relaxed);
        let awake = self.awake.fetch_add(1, SeqCst) + 1;
        if awake == 1 {
            self.wake_watchdog();
        }
        if awake == self.threads.load(SeqCst)
            && !self.stopping.load(SeqCst)
            && let Err(error) = self.add_thread(scope)
        {
            tracing::warn!("cannot add a serving thread: {error}");
        }
        Ok(())
    }

    fn next_request(&self, buffer: &mut [u8], patience: &mut Patience) -> io::Result<Received> {
        let channel = &self.server.0.channel;
        let mut received = channel.receive(buffer)?;
        if !matches!(received, Received::Nothing) || !patience.allows_polling() || self.polling.swap(true, SeqCst) {
            return Ok(received);
        }
        if self.armed.load(Relaxed) {
            self.set_bell(false)?;
        }
        let start = Instant::now();
        while matches!(received, Received::Nothing) && start.elapsed() < POLL {
            received = channel.receive(buffer)?;
        }
        self.polling.store(false, SeqCst);
        patience.record(!matches!(received, Received::Nothing));
        Ok(received)
    }

    fn answer(&self, message: &[u8], reply: &mut Reply) -> io::Result<()> {
        let shared = &self.server.0;
        let request = Request::decode(message).map_err(|_| io::Error::other("the kernel sent a truncated request"))?;
        shared.eviction.note_request(self.taken.fetch_add(1, Relaxed));
        let was_slow = &self.was_slow[request.opcode as usize];
        let may_wait = requests::always_waits(request.opcode) || was_slow.load(Relaxed);
        if may_wait {
            self.set_bell(true)?;
        }

        let start = Instant::now();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| requests::answer(&self.server, request, reply)));
        let (outcome, latency) = (outcome.unwrap_or(Err(Errno(libc::EIO))), start.elapsed());
        shared.statistics.record(request.opcode, latency, outcome.is_err());
        was_slow.store(latency > SLOW, Relaxed);

        let message = reply.finish(request.unique, outcome);
        if request.opcode.expects_reply()
            && let Err(error) = shared.channel.send(message)
        {
            tracing::error!("the kernel refused the answer to {:?}: {error}", request.opcode);
        }
        if may_wait { self.set_bell(false) } else { Ok(()) }
    }

    fn set_bell(&self, armed: bool) -> io::Result<()> {
        let flags = if armed { EventFlags::IN | EventFlags::ONESHOT } else { EventFlags::ONESHOT };
        self.armed.store(armed, Relaxed);
        Ok(epoll::modify(&self.bell, &self.server.0.channel, EventData::new_u64(0), flags)?)
    }
}

/// Backs off from polling while it finds nothing, as when callers are slow or need this very processor.
#[derive(Default)]
struct Patience {
    misses_in_a_row: u32,
    turns_to_skip: u32,
}

impl Patience {
    fn allows_polling(&mut self) -> bool {
        let allowed = self.turns_to_skip == 0;
        self.turns_to_skip = self.turns_to_skip.saturating_sub(1);
        allowed
    }

    fn record(&mut self, found: bool) {
        self.misses_in_a_row = if found { 0 } else { (self.misses_in_a_row + 1).min(8) };
        self.turns_to_skip = (1 << self.misses_in_a_row) / 4;
    }
}
