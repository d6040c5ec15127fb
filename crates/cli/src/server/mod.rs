//! The process that serves a mount.

mod log;
mod options;
mod plan;
mod process;
mod utab;

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use pandofs_fuse::{Mount, Server, Session};
use pandofs_volume::Volume;
use parking_lot::Mutex;

pub(crate) use self::options::{MountOptions, parse_compression, split_options};
pub(crate) use self::plan::Plan;
use crate::call::wire::{self, Reply, Request};
use crate::call::{self, Site};
use crate::failure::{About, Failure, Result};
use crate::image::Finishing;
use crate::output::shown;

/// The request that `pandofs unmount` makes. It is answered three times: when the volume is durable, when the kernel
/// has let go of it, and when the image is released.
pub(crate) const FAREWELL: &str = "farewell";

/// A usable mount.
struct Serving {
    mount: Mount,
    volume: Volume,
    image: PathBuf,
    utab_line: Option<utab::Line>,
    /// The commands that wait for the image to be released.
    waiting: Arc<Mutex<Vec<Arc<UnixStream>>>>,
}

impl Serving {
    /// Both paths are absolute, since a server does not keep its working directory.
    fn start(volume: Volume, image: &Path, directory: &Path, options: &MountOptions) -> Result<Self> {
        let waiting = Arc::<Mutex<Vec<Arc<UnixStream>>>>::default();
        let handler = {
            let waiting = Arc::clone(&waiting);
            move |session: Session, server: &Server| {
                if let Err(error) = answer(&session, server, &waiting) {
                    let failure =
                        Failure::new(format!("the server cannot take the command: {}", Failure::from(error).cause()));
                    // A command that has gone away needs no answer.
                    let _ = wire::send_reply(&session.stream, &Reply::<()>::Failed(failure));
                }
            }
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
        let utab_line = utab::Line::add(image, directory, &options.for_libmount).ok();
        tracing::info!("{}: mounted at {}", shown(image), shown(directory));
        Ok(Self { mount, volume, image: image.into(), utab_line, waiting })
    }

    /// Serves until the mount ends, then closes the volume.
    fn finish(self) -> Result<()> {
        let Self { mount, volume, image: path, utab_line, waiting } = self;
        let image = shown(&path);
        let served = mount.wait().about(&image);
        let finishing = Finishing::announce(&path);
        let outcome = volume.close().about(&image).and(served);
        drop((volume, finishing, utab_line));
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

fn answer(session: &Session, server: &Server, waiting: &Mutex<Vec<Arc<UnixStream>>>) -> io::Result<()> {
    let (request, volume) = (wire::receive_request(session.stream.clone())?, server.volume());
    // Commands act on whole trees without checking each file, so they are for those who could read the image anyway.
    if session.uid != 0 && session.uid != rustix::process::geteuid().as_raw() {
        let refusal = Failure::new("not permitted").advice("only root and the mount's owner may run commands on it");
        return wire::send_reply(&session.stream, &Reply::<()>::Failed(refusal));
    }
    if request.name == FAREWELL {
        return say_farewell(request, volume, waiting);
    }
    call::serve(request, Site { volume, server: Some(server) })
}

fn say_farewell(request: Request, volume: &Volume, waiting: &Mutex<Vec<Arc<UnixStream>>>) -> io::Result<()> {
    let control = request.control.into_inner().0;
    wire::send_reply(&control, &volume.sync().map_err(Into::into).into())?;
    // The command sends nothing more, so this returns when the mount ends or when the command gives up.
    (&*control).read_to_end(&mut Vec::new())?;
    wire::send_reply(&control, &Reply::Done(()))?;
    waiting.lock().push(control);
    Ok(())
}
