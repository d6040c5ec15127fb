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
use std::thread::{self, JoinHandle};

use pandofs_fuse::{Mount, Server, Session};
use pandofs_volume::Volume;
use parking_lot::Mutex;

pub(crate) use self::options::{MountOptions, parse_compression, split_options};
pub(crate) use self::plan::Plan;
use crate::call::wire::{self, Reply, Request};
use crate::call::{self, Guest, Site};
use crate::expiry::Expiry;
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
    expiry: Arc<Expiry>,
    expiring: Option<JoinHandle<()>>,
    utab_line: Option<utab::Line>,
    /// The commands that wait for the image to be released.
    waiting: Arc<Mutex<Vec<Arc<UnixStream>>>>,
}

impl Serving {
    /// Both paths are absolute, since a server does not keep its working directory.
    fn start(volume: Volume, image: &Path, directory: &Path, options: &MountOptions) -> Result<Self> {
        let waiting = Arc::<Mutex<Vec<Arc<UnixStream>>>>::default();
        let expiry = Arc::<Expiry>::default();
        let handler = {
            let (waiting, expiry) = (waiting.clone(), expiry.clone());
            move |session: Session, server: &Server| {
                if let Err(error) = answer(&session, server, &expiry, &waiting) {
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
        let (server, own) = (mount.server(), expiry.clone());
        let expire = || thread::Builder::new().name("expiry".into()).spawn(move || own.run(&server));
        let expiring = (!options.read_only).then(expire).transpose()?;
        let utab_line = utab::Line::add(image, directory, &options.for_libmount).ok();
        tracing::info!("{}: mounted at {}", shown(image), shown(directory));
        Ok(Self { mount, volume, image: image.into(), expiry, expiring, utab_line, waiting })
    }

    /// Serves until the mount ends, then closes the volume.
    fn finish(self) -> Result<()> {
        let Self { mount, volume, image: path, expiry, expiring, utab_line, waiting } = self;
        let image = shown(&path);
        let served = mount.wait().about(&image);
        let finishing = Finishing::announce(&path);
        expiry.stop();
        expiring.map(JoinHandle::join);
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

fn answer(
    session: &Session,
    server: &Server,
    expiry: &Expiry,
    waiting: &Mutex<Vec<Arc<UnixStream>>>,
) -> io::Result<()> {
    let (request, volume) = (wire::receive_request(session.stream.clone())?, server.volume());
    match (Guest::of(session)?, request.name == FAREWELL) {
        (Some(_), true) => wire::send_reply(&session.stream, &Reply::<()>::Failed(Guest::refusal())),
        (None, true) => say_farewell(request, volume, waiting),
        (guest, false) => call::serve(
            request,
            Site { volume, server: Some(server), session: Some(session), expiry: Some(expiry), guest: guest.as_ref() },
        ),
    }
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
