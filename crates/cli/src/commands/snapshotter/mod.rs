//! `pandofs snapshotter`.

mod directory;
pub(super) mod operations;
mod socket;

use std::path::PathBuf;
use std::sync::Arc;

use pandofs_snapshotter::{Error, Limits, Snapshotter, Trees};

use self::directory::Directory;
use crate::failure::{About, Failure, Result};
use crate::output::{note, shown};
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs snapshotter --socket /run/pandofs/snapshotter.sock /srv/containerd
  pandofs snapshotter --socket /run/pandofs/snapshotter.sock --limit 10G /srv/containerd";

/// Keep containerd's images and containers in a volume
///
/// It serves containerd's snapshotter interface until SIGTERM or SIGINT. Name the socket in containerd's configuration,
/// as the address of a proxy plugin. Containers go on running while it is stopped.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The socket to make, which no other user can use
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// The most that a new container may add to its image, unless its label containerd.io/snapshot/max-size says
    #[arg(long, value_name = "SIZE")]
    limit: Option<Size>,
    /// A directory in a volume that is mounted with -o allow_other,suid,dev; it is made if it is missing
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(Arguments { socket, limit, directory }: Arguments) -> Result<()> {
    let first = Arc::new(Directory::open(&directory)?);
    first.warnings()?.iter().for_each(|warning| note(format_args!("{}: {warning}", shown(&directory))));
    let open = move || match Directory::open(&directory) {
        Ok(directory) => Ok(Arc::new(directory) as Arc<dyn Trees>),
        Err(failure) => Err(Error::Unreachable(failure.to_string())),
    };
    let limits = Limits {
        default_bytes: limit.map(|Size(bytes)| bytes).filter(|bytes| *bytes > 0),
        parse_size: |text| text.parse().map(|Size(bytes)| bytes),
    };
    let (listener, _name) = socket::listen(&socket).about(shown(&socket))?;
    let ready = || {
        if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
            note(Failure::from(error).about("cannot tell systemd of the start"));
        }
    };
    Ok(pandofs_snapshotter::serve(listener, Snapshotter::new(first, open, limits), ready)?)
}
