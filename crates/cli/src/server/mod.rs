//! The process that serves a mount.

mod log;
mod options;
mod plan;
mod process;

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use pandofs_fuse::{Mount, Session};
use pandofs_volume::Volume;
use parking_lot::Mutex;

pub(crate) use self::options::{MountOptions, parse_compression};
pub(crate) use self::plan::Plan;
use crate::call;
use crate::call::wire::{self, Reply, Request};
use crate::failure::{About, Result};
use crate::output::shown;

/// The request that `pandofs unmount` makes. It is answered three times: when the volume is durable, when the kernel
/// has let go of it, and when the image is released.
pub(crate) const FAREWELL: &str = "farewell";

/// A usable mount.
struct Serving {
    mount: Mount,
    volume: Volume,
    image: String,
    /// The commands that wait for the image to be released.
    waiting: Arc<Mutex<Vec<UnixStream>>>,
}

impl Serving {
    /// Both paths are absolute, since a server does not keep its working directory.
    fn start(volume: Volume, image: &Path, directory: &Path, options: &MountOptions) -> Result<Self> {
        let waiting = Arc::<Mutex<Vec<UnixStream>>>::default();
        let handler = {
            let waiting = Arc::clone(&waiting);
            // A command that has gone away needs no answer.
            move |session| _ = answer(session, &waiting)
        };
        let mount = Mount::new(volume.clone(), directory, options.for_kernel(image), handler)?;
        let unmounter = mount.unmounter();
        thread::Builder::new().name("signals".into()).spawn(move || {
            while let Ok(signal) = process::wait_for_signal() {
                tracing::info!("unmounting on signal {signal}");
                if let Err(error) = unmounter.stop() {
                    tracing::error!("cannot unmount: {error}");
                }
            }
        })?;
        tracing::info!("{}: mounted at {}", shown(image), shown(directory));
        Ok(Self { mount, volume, image: shown(image), waiting })
    }

    /// Serves until the mount ends, then closes the volume.
    fn finish(self) -> Result<()> {
        let Self { mount, volume, image, waiting } = self;
        let served = mount.wait().about(&image);
        let outcome = volume.close().about(&image).and(served);
        drop(volume);
        match &outcome {
            Ok(()) => tracing::info!("{image}: unmounted"),
            Err(failure) => tracing::error!("{failure}"),
        }
        for command in waiting.lock().drain(..) {
            let _ = wire::send_reply(&command, &outcome.clone().into());
        }
        outcome
    }
}

fn answer(session: Session, waiting: &Mutex<Vec<UnixStream>>) -> io::Result<()> {
    let request = wire::receive_request(session.stream.try_clone()?)?;
    let volume = session.server.volume();
    if request.name == FAREWELL {
        return say_farewell(request, volume, waiting);
    }
    call::serve(request, volume, Some(&session.server))
}

fn say_farewell(request: Request, volume: &Volume, waiting: &Mutex<Vec<UnixStream>>) -> io::Result<()> {
    let mut control = request.control.into_inner();
    wire::send_reply(&control, &volume.sync().map_err(Into::into).into())?;
    // The command sends nothing more, so this returns when the mount ends or when the command gives up.
    control.read_to_end(&mut Vec::new())?;
    wire::send_reply(&control, &Reply::Done(()))?;
    waiting.lock().push(control);
    Ok(())
}
