//! `pandofs send`.

use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use pandofs_stream::{Error as StreamError, Snapshot};
use pandofs_volume::{Access, View};
use serde::{Deserialize, Serialize};

use crate::failure::{About, Failure, Result};
use crate::operation::{Context, Operation};
use crate::output::{output_failure, shown};
use crate::place::{Address, Place};
use crate::progress::{Meter, Progress};

const EXAMPLES: &str = "\
Examples:
  pandofs send work/monday > monday.stream
  pandofs send --base work/monday work/tuesday | pandofs receive backup.img:/tuesday";

/// The size of each piece that is passed on, and of a pipe that can be made to hold one.
const PIECE_BYTES: usize = 1 << 20;

/// Write a snapshot to standard output, whole or as its differences from another
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Send only what differs from this snapshot, which the receiver must have
    #[arg(long, value_name = "SNAPSHOT")]
    base: Option<PathBuf>,
    /// A snapshot, as `pandofs clone --read-only` makes
    snapshot: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let snapshot = Place::existing(&arguments.snapshot)?;
    let base = arguments.base.as_deref().map(Place::existing).transpose()?;
    base.iter().try_for_each(|base| snapshot.same_volume(base))?;
    if io::stdout().is_terminal() {
        return Err(Failure::usage("standard output is a terminal").advice("redirect it to a file or a pipe"));
    }
    let mut stdout = unbuffered(io::stdout())?;
    let send =
        SendSnapshot { snapshot: snapshot.address(), base: base.as_ref().map(|base| Base::Path(base.address())) };
    let meter = Meter::bytes("Sending");
    snapshot.connect(Access::Read)?.stream(&send, &Progress::default(), |_, output| {
        relay(output, &mut stdout, &meter, Failure::from, output_failure)
    })?;
    Ok(())
}

/// A standard stream without the line buffer, and as wide as a piece if it is a pipe.
pub(super) fn unbuffered(stream: impl AsFd) -> Result<std::fs::File> {
    // This fails for anything but a pipe, and a narrow pipe is only slower.
    let _ = rustix::pipe::fcntl_setpipe_size(&stream, PIECE_BYTES);
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Copies to the end of `from`, telling a failure to read from a failure to write.
pub(super) fn relay(
    from: &mut impl Read,
    to: &mut impl Write,
    progress: &Progress,
    unreadable: fn(io::Error) -> Failure,
    unwritable: fn(io::Error) -> Failure,
) -> Result<()> {
    let mut piece = vec![0; PIECE_BYTES];
    loop {
        match from.read(&mut piece) {
            Ok(0) => return Ok(()),
            Ok(count) => {
                to.write_all(&piece[..count]).map_err(unwritable)?;
                progress.add(count as u64);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(unreadable(error)),
        }
    }
}

/// Opens the snapshot at `address`, and returns it with its path in the volume.
pub(super) fn open_snapshot(context: &Context, view: &View, address: &Address) -> Result<(Snapshot, PathBuf)> {
    let path = context.path(address)?;
    let snapshot = Snapshot::open(view, &path).map_err(|error| stream_failure(error, &path, address))?;
    Ok((snapshot, path))
}

/// Names paths as the user did, who knows the tree at `root` as `address`.
pub(super) fn stream_failure(error: StreamError, root: &Path, address: &Address) -> Failure {
    match error {
        StreamError::Volume { path, cause } => match path.strip_prefix(root).map(shown) {
            Ok(below) if !below.is_empty() => Failure::from(cause).about(format!("{address}/{below}")),
            _ => Failure::from(cause).about(address),
        },
        StreamError::NotASnapshot(_) => {
            Failure::new("not a snapshot").advice("make one with `pandofs clone --read-only`").about(address)
        }
        other => Failure::from(other).about(address),
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SendSnapshot {
    pub(super) snapshot: Address,
    pub(super) base: Option<Base>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Base {
    Path(Address),
    Identity(u128),
}

impl Operation for SendSnapshot {
    const NAME: &str = "send";
    /// The identity of what was sent.
    type Report = u128;

    fn run(self, context: &mut Context) -> Result<u128> {
        // Snapshots have no dirty pages to wait for.
        let view = context.volume.view();
        let (snapshot, path) = open_snapshot(context, &view, &self.snapshot)?;
        let base = match &self.base {
            None => None,
            Some(Base::Path(base)) => Some(open_snapshot(context, &view, base)?.0),
            Some(Base::Identity(identity)) => {
                let gone = || Failure::new("its base was removed just now").advice("try again");
                Some(Snapshot::open(&view, &view.find_snapshot(*identity)?.ok_or_else(gone)?).about(&self.snapshot)?)
            }
        };
        pandofs_stream::send(&snapshot, base.as_ref(), &mut context.output)
            .map_err(|error| stream_failure(error, &path, &self.snapshot))?;
        Ok(snapshot.identity())
    }
}
