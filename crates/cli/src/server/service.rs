//! One process's term as the server of a mount.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use pandofs_fuse::{Guard, Mount, Paused};
use pandofs_volume::{Opening, Volume};

use super::handover::{self, Outcome};
use super::inbox::{Event, Inbox, tell};
use super::serving::Serving;
use super::{MountOptions, utab};
use crate::expiry::Expiry;
use crate::failure::{About, Failure, Result};
use crate::image::{self, Finishing};
use crate::output::shown;

/// What every server of a mount has in common. The paths are absolute, since a server keeps no working directory.
pub(super) struct Setup {
    pub(super) image: PathBuf,
    pub(super) directory: PathBuf,
    pub(super) options: MountOptions,
    pub(super) pid_file: Option<PathBuf>,
    pub(super) in_background: bool,
    /// The image, which stays locked while this is open.
    pub(super) lock: File,
    pub(super) log: Option<File>,
}

pub(super) struct Service {
    pub(super) setup: Setup,
    /// Whether whoever started this process takes its end for that of the mount.
    pub(super) is_waited_for: bool,
    inbox: Arc<Inbox>,
    events: mpsc::Receiver<Event>,
    utab_line: Option<utab::Line>,
}

impl Service {
    pub(super) fn new(setup: Setup, is_waited_for: bool) -> Result<Self> {
        let (inbox, events) = Inbox::open()?;
        Ok(Self { setup, is_waited_for, inbox, events, utab_line: None })
    }

    pub(super) fn mount(&self, volume: Volume) -> Result<Serving> {
        let Setup { image, directory, options, .. } = &self.setup;
        // If damage hides the branches, any may have a limit or a time.
        let (has_limits, expiry) = match volume.branches() {
            Ok(branches) => (branches.iter().any(|branch| branch.terms.limit_bytes.is_some()), Expiry::of(&branches)),
            Err(_) => (true, Expiry::default()),
        };
        let (options, expiry) = (options.for_kernel(image).has_limits(has_limits), Arc::new(expiry));
        self.serve(Mount::new(volume, directory, options, self.inbox.handler(&expiry))?, expiry)
    }

    /// Opens the volume again, with the nodes that it had when it was suspended.
    pub(super) fn reopen(&self, nodes: &[u8]) -> Result<Volume> {
        let Setup { image, options, lock, .. } = &self.setup;
        image::open_locked(lock, &options.for_volume(), Opening { progress: None, inherited: Some(nodes) })
            .about(shown(image))
    }

    /// Serves a paused mount again, unless `consent` fails. That is asked when all is ready and nothing has been done.
    pub(super) fn resume(
        &self,
        paused: &Paused,
        volume: Volume,
        guard: Arc<Guard>,
        consent: impl FnOnce() -> Result<()>,
    ) -> Result<Serving> {
        let (Setup { image, directory, options, .. }, expiry) = (&self.setup, Arc::default());
        let resuming =
            paused.resume(volume, directory, options.for_kernel(image), guard, self.inbox.handler(&expiry))?;
        consent()?;
        self.serve(resuming.start()?, expiry)
    }

    fn serve(&self, mount: Mount, expiry: Arc<Expiry>) -> Result<Serving> {
        let inbox = self.inbox.clone();
        mount.on_end(move || inbox.post(Event::Ending));
        Serving::new(mount, Some(expiry).filter(|_| !self.setup.options.read_only))
    }

    pub(super) fn has_been_signalled(&self) -> bool {
        self.inbox.has_been_signalled()
    }

    /// Tells `umount` and any supervisor that this process is the server.
    pub(super) fn announce(&mut self, serving: &Serving) -> Result<()> {
        let Setup { image, options, pid_file, .. } = &self.setup;
        let add_line = |directory: PathBuf| utab::Line::add(image, &directory, &options.for_libmount).ok();
        self.utab_line = serving.mount.directory().and_then(add_line);
        pid_file.iter().try_for_each(|file| fs::write(file, format!("{}\n", std::process::id())).about(shown(file)))
    }

    /// Serves until the mount ends or another process has taken it over.
    pub(super) fn run(self, mut serving: Serving) -> Result<()> {
        while !serving.mount.has_ended() {
            match self.events.recv()? {
                Event::Signal(signal) => {
                    tracing::info!("unmounting on signal {signal}");
                    if let Err(error) = serving.mount.unmounter().stop() {
                        tracing::error!("cannot unmount: {error}");
                    }
                }
                Event::Restart(order, command) => {
                    match handover::offer(&self, serving, &order, &command).map_err(give_up)? {
                        Outcome::Kept(kept, failure) => {
                            tracing::warn!("{}: not restarted: {failure}", shown(&self.setup.directory));
                            tell(&command, Err(failure));
                            serving = kept;
                        }
                        Outcome::Taken(successor) => {
                            let Self { setup, is_waited_for, inbox, events, utab_line } = self;
                            drop((setup, utab_line));
                            tell(&command, Ok(()));
                            return successor.follow(is_waited_for, inbox, &events);
                        }
                    }
                }
                Event::Ending => {}
            }
        }
        self.finish(serving)
    }

    fn finish(self, serving: Serving) -> Result<()> {
        let Self { setup: Setup { image, pid_file, lock, .. }, inbox, events, utab_line, .. } = self;
        let (outcome, finishing) = serving.finish(|| Finishing::announce(&image));
        let outcome = outcome.about(shown(&image));
        let _ = pid_file.map(fs::remove_file);
        drop((lock, finishing, utab_line));
        match &outcome {
            Ok(()) => tracing::info!("{}: unmounted", shown(&image)),
            Err(failure) => tracing::error!("{failure}"),
        }
        inbox.see_off(&outcome);
        for event in events.try_iter() {
            if let Event::Restart(_, command) = event {
                tell(&command, Err(Failure::new("it has just been unmounted")));
            }
        }
        // The log has told of any failure.
        outcome.map_err(|_| Failure::silent())
    }
}

fn give_up(failure: Failure) -> Failure {
    tracing::error!("the restart has failed, and nothing serves the mount: {failure}");
    Failure::silent()
}
