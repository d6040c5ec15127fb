//! Which serving threads look for requests.
//!
//! Waking a thread costs more than serving most requests. So one thread is *on duty*, and serves request after request
//! while the others sleep on a one-shot `epoll` entry for the device: the *bell*. The bell is armed whenever nobody is
//! on duty, and otherwise only to call for help.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::EventfdFlags;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

const ONE_REQUEST: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

pub(crate) struct Duty {
    device: OwnedFd,
    bell: OwnedFd,
    /// An event in the same `epoll` set, which wakes every sleeper.
    stop_event: OwnedFd,
    processors: usize,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    threads: usize,
    /// Counts the times that everyone was relieved.
    shift: u64,
    bell: Bell,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Bell {
    #[default]
    Armed,
    /// The entry has fired, and is silent until it is modified.
    Rung,
    /// An entry that is modified to wait for nothing still wakes a sleeper at every request, so it is taken out.
    Removed,
}

/// Shows that a thread is on duty, unless it has been relieved since.
#[must_use]
pub(crate) struct Badge {
    shift: u64,
}

impl Duty {
    pub(crate) fn new(device: impl AsFd) -> io::Result<Self> {
        let (device, bell) = (device.as_fd().try_clone_to_owned()?, epoll::create(CreateFlags::CLOEXEC)?);
        let stop_event = rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?;
        epoll::add(&bell, &stop_event, EventData::new_u64(0), EventFlags::IN)?;
        epoll::add(&bell, &device, EventData::new_u64(0), ONE_REQUEST)?;
        let processors = rustix::thread::sched_getaffinity(None)?.count() as usize;
        Ok(Self { device, bell, stop_event, processors, roster: Mutex::default() })
    }

    /// Sleeps until the bell rings, and goes on duty.
    pub(crate) fn wait(&self) -> io::Result<Badge> {
        let mut events = [Event { flags: EventFlags::empty(), data: EventData::new_u64(0) }];
        rustix::io::retry_on_intr(|| epoll::wait(&self.bell, &mut events, None))?;
        let mut roster = self.roster.lock();
        roster.threads += 1;
        if roster.bell == Bell::Armed {
            roster.bell = Bell::Rung;
        }
        Ok(Badge { shift: roster.shift })
    }

    /// Goes off duty, to sleep or to do something that may wait.
    pub(crate) fn leave(&self, badge: Badge) -> io::Result<()> {
        let mut roster = self.roster.lock();
        roster.threads -= usize::from(badge.shift == roster.shift);
        if roster.threads == 0 { self.arm(&mut roster) } else { Ok(()) }
    }

    /// Stays on duty, or goes back to it if nobody else has taken over.
    pub(crate) fn resume(&self, badge: Option<Badge>) -> io::Result<Option<Badge>> {
        let mut roster = self.roster.lock();
        let badge = badge.filter(|badge| badge.shift == roster.shift);
        if badge.is_some() || roster.threads > 0 {
            return Ok(badge);
        }
        roster.threads = 1;
        self.disarm(&mut roster)?;
        Ok(Some(Badge { shift: roster.shift }))
    }

    pub(crate) fn threads(&self) -> usize {
        self.roster.lock().threads
    }

    pub(crate) fn processors(&self) -> usize {
        self.processors
    }

    /// Lets the next request wake one more thread, if that leaves half of the processors to the callers.
    pub(crate) fn call_for_help(&self) -> io::Result<()> {
        let mut roster = self.roster.lock();
        if roster.threads < (self.processors / 2).max(1) { self.arm(&mut roster) } else { Ok(()) }
    }

    /// Takes all threads off duty, because they are stuck. Returns whether there were any.
    pub(crate) fn relieve_all(&self) -> io::Result<bool> {
        let mut roster = self.roster.lock();
        roster.shift += 1;
        self.arm(&mut roster)?;
        Ok(std::mem::take(&mut roster.threads) > 0)
    }

    /// Wakes every sleeper, now and from now on.
    pub(crate) fn stop(&self) {
        // Only an overflow of the event's counter could make this fail, and then it is signalled already.
        let _ = rustix::io::write(&self.stop_event, &1u64.to_ne_bytes());
    }

    /// A bell that has rung counts as armed until its thread is on duty, which is as good.
    fn arm(&self, roster: &mut Roster) -> io::Result<()> {
        match std::mem::replace(&mut roster.bell, Bell::Armed) {
            Bell::Armed => {}
            Bell::Rung => epoll::modify(&self.bell, &self.device, EventData::new_u64(0), ONE_REQUEST)?,
            Bell::Removed => epoll::add(&self.bell, &self.device, EventData::new_u64(0), ONE_REQUEST)?,
        }
        Ok(())
    }

    fn disarm(&self, roster: &mut Roster) -> io::Result<()> {
        if roster.bell == Bell::Armed {
            roster.bell = Bell::Removed;
            epoll::delete(&self.bell, &self.device)?;
        }
        Ok(())
    }
}
