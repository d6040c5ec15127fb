//! What reaches a server from outside: commands, signals, and the end of its mount.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use pandofs_fuse::{Server, Session};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::process;
use crate::call::wire::{self, Reply};
use crate::call::{self, Guest, Site};
use crate::expiry::Expiry;
use crate::failure::{Failure, Result};

/// The request that `pandofs unmount` makes. It is answered three times: when the volume is durable, when the kernel
/// has let go of it, and when the image is released.
pub(crate) const FAREWELL: &str = "farewell";

/// The request that `pandofs restart` makes, with a [`RestartOrder`]. It is answered when it is known who serves.
pub(crate) const RESTART: &str = "restart";

#[derive(Serialize, Deserialize)]
pub(crate) struct RestartOrder {
    /// An absolute path.
    pub(crate) program: OsString,
}

/// What the server's first thread must attend to.
pub(super) enum Event {
    Signal(i32),
    /// With the command that waits for the answer.
    Restart(RestartOrder, Arc<UnixStream>),
    /// The mount, or the last of the servers that took it over, may have ended.
    Ending,
}

pub(super) struct Inbox {
    events: mpsc::Sender<Event>,
    /// The commands that wait for the image to be released.
    waiting: Mutex<Vec<Arc<UnixStream>>>,
    has_been_signalled: AtomicBool,
}

impl Inbox {
    /// The signals must have been [held](process::hold_signals).
    pub(super) fn open() -> io::Result<(Arc<Self>, mpsc::Receiver<Event>)> {
        let (events, receiver) = mpsc::channel();
        let inbox = Arc::new(Self { events, waiting: Mutex::default(), has_been_signalled: false.into() });
        let own = inbox.clone();
        thread::Builder::new().name("signals".into()).spawn(move || {
            while let Ok(signal) = process::wait_for_signal() {
                own.has_been_signalled.store(true, Relaxed);
                own.post(Event::Signal(signal));
            }
        })?;
        Ok((inbox, receiver))
    }

    /// Whether a signal has come, even if its event has not been taken yet.
    pub(super) fn has_been_signalled(&self) -> bool {
        self.has_been_signalled.load(Relaxed)
    }

    pub(super) fn post(&self, event: Event) {
        // With the receiver gone, the process is about to exit.
        let _ = self.events.send(event);
    }

    /// The handler of a mount's commands.
    pub(super) fn handler(self: &Arc<Self>, expiry: &Arc<Expiry>) -> impl Fn(Session, &Server) + use<> {
        let (inbox, expiry) = (self.clone(), expiry.clone());
        move |session, server| {
            if let Err(error) = inbox.answer(&session, server, &expiry) {
                let cause = format!("the server cannot take the command: {}", Failure::from(error).cause());
                tell(&session.stream, Err(Failure::new(cause)));
            }
        }
    }

    fn answer(&self, session: &Session, server: &Server, expiry: &Expiry) -> io::Result<()> {
        let guest = Guest::of(session)?;
        let (request, volume) = (wire::receive_request(session.stream.clone())?, server.volume());
        match (request.name.as_str(), guest) {
            (FAREWELL | RESTART, Some(_)) => tell(&session.stream, Err(Guest::refusal())),
            (FAREWELL, None) => self.say_farewell(session.stream.clone(), server)?,
            (RESTART, None) => {
                self.post(Event::Restart(serde_json::from_str(&request.arguments)?, session.stream.clone()))
            }
            (_, guest) => {
                let (server, session, expiry) = (Some(server), Some(session), Some(expiry));
                call::serve(request, Site { volume, server, session, expiry, guest: guest.as_ref() })?;
            }
        }
        Ok(())
    }

    fn say_farewell(&self, control: Arc<UnixStream>, server: &Server) -> io::Result<()> {
        server.finish_dropping();
        wire::send_reply(&control, &server.volume().sync().map_err(Into::into).into())?;
        // The command sends nothing more, so this returns when the mount ends or when the command gives up.
        (&*control).read_to_end(&mut Vec::new())?;
        wire::send_reply(&control, &Reply::Done(()))?;
        self.waiting.lock().push(control);
        Ok(())
    }

    /// Call it when the image has been released.
    pub(super) fn see_off(&self, outcome: &Result<()>) {
        self.waiting.lock().drain(..).for_each(|command| tell(&command, outcome.clone()));
    }
}

/// A command that has gone away needs no answer.
pub(super) fn tell(command: &UnixStream, outcome: Result<()>) {
    let _ = wire::send_reply(command, &outcome.into());
}
