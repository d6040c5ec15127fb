//! Which serving threads look for requests.
//!
//! Waking a thread costs more than serving most requests. So one thread is *on duty*, and serves request after request
//! while the others sleep on a one-shot `epoll` entry for the device. The entry is armed whenever nobody is
//! on duty, and otherwise only to call for help.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::EventfdFlags;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

const ONE_REQUEST: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

pub(crate) struct Duty {
    device: OwnedFd,
    epoll: OwnedFd,
    /// An event in the same `epoll` set, which wakes every sleeper.
    stop_event: OwnedFd,
    processors: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    threads: usize,
    /// Counts the times that everyone was relieved.
    generation: u64,
    entry: EntryState,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum EntryState {
    #[default]
    Armed,
    /// The entry has fired, and is silent until it is modified.
    Fired,
    /// An entry that is modified to wait for nothing still wakes a sleeper at every request, so it is taken out.
    Removed,
}

/// Shows that a thread is on duty, unless it has been relieved since.
#[must_use]
pub(crate) struct OnDuty {
    generation: u64,
}

impl Duty {
    pub(crate) fn new(device: impl AsFd) -> io::Result<Self> {
        let (device, epoll) = (device.as_fd().try_clone_to_owned()?, epoll::create(CreateFlags::CLOEXEC)?);
        let stop_event = rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?;
        epoll::add(&epoll, &stop_event, EventData::new_u64(0), EventFlags::IN)?;
        epoll::add(&epoll, &device, EventData::new_u64(0), ONE_REQUEST)?;
        let processors = rustix::thread::sched_getaffinity(None)?.count() as usize;
        Ok(Self { device, epoll, stop_event, processors, state: Mutex::default() })
    }

    /// Sleeps until the entry fires, and goes on duty.
    pub(crate) fn wait(&self) -> io::Result<OnDuty> {
        let mut events = [Event { flags: EventFlags::empty(), data: EventData::new_u64(0) }];
        rustix::io::retry_on_intr(|| epoll::wait(&self.epoll, &mut events, None))?;
        let mut state = self.state.lock();
        state.threads += 1;
        if state.entry == EntryState::Armed {
            state.entry = EntryState::Fired;
        }
        Ok(OnDuty { generation: state.generation })
    }

    /// Goes off duty, to sleep or to do something that may wait.
    pub(crate) fn leave(&self, on_duty: OnDuty) -> io::Result<()> {
        let mut state = self.state.lock();
        state.threads -= usize::from(on_duty.generation == state.generation);
        if state.threads == 0 { self.arm(&mut state) } else { Ok(()) }
    }

    /// Stays on duty, or goes back to it if nobody else has taken over.
    pub(crate) fn resume(&self, on_duty: Option<OnDuty>) -> io::Result<Option<OnDuty>> {
        let mut state = self.state.lock();
        let on_duty = on_duty.filter(|on_duty| on_duty.generation == state.generation);
        if on_duty.is_some() || state.threads > 0 {
            return Ok(on_duty);
        }
        state.threads = 1;
        self.disarm(&mut state)?;
        Ok(Some(OnDuty { generation: state.generation }))
    }

    pub(crate) fn threads(&self) -> usize {
        self.state.lock().threads
    }

    pub(crate) fn processors(&self) -> usize {
        self.processors
    }

    /// Lets the next request wake one more thread, if that leaves half of the processors to the callers.
    pub(crate) fn call_for_help(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.threads < (self.processors / 2).max(1) { self.arm(&mut state) } else { Ok(()) }
    }

    /// Takes all threads off duty, because they are stuck. Returns whether there were any.
    pub(crate) fn relieve_all(&self) -> io::Result<bool> {
        let mut state = self.state.lock();
        state.generation += 1;
        self.arm(&mut state)?;
        Ok(std::mem::take(&mut state.threads) > 0)
    }

    /// Wakes every sleeper, now and from now on.
    pub(crate) fn stop(&self) {
        // Only an overflow of the event's counter could make this fail, and then it is signalled already.
        let _ = rustix::io::write(&self.stop_event, &1u64.to_ne_bytes());
    }

    /// An entry that has fired counts as armed until its thread is on duty, which is as good.
    fn arm(&self, state: &mut State) -> io::Result<()> {
        match std::mem::replace(&mut state.entry, EntryState::Armed) {
            EntryState::Armed => {}
            EntryState::Fired => epoll::modify(&self.epoll, &self.device, EventData::new_u64(0), ONE_REQUEST)?,
            EntryState::Removed => epoll::add(&self.epoll, &self.device, EventData::new_u64(0), ONE_REQUEST)?,
        }
        Ok(())
    }

    fn disarm(&self, state: &mut State) -> io::Result<()> {
        if state.entry == EntryState::Armed {
            state.entry = EntryState::Removed;
            epoll::delete(&self.epoll, &self.device)?;
        }
        Ok(())
    }
}
