//! `pandofs send`.

use std::path::PathBuf;

use pandofs_stream::Snapshot;
use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use super::{open_snapshot, snapshot_and_base, stream_failure};
use crate::call::{Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::output::output_failure;
use crate::place::Address;
use crate::progress::{Meter, Progress};
use crate::standard_streams::{self, relay};

const EXAMPLES: &str = "\
Examples:
  pandofs send work/monday > monday.stream
  pandofs send --base work/monday work/tuesday | pandofs receive backup.img:/tuesday";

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
    let (snapshot, base) = snapshot_and_base(&arguments.snapshot, arguments.base.as_deref())?;
    let mut stdout = standard_streams::output()?;
    let send =
        SendSnapshot { snapshot: snapshot.address(), base: base.as_ref().map(|base| Base::Path(base.address())) };
    let meter = Meter::bytes("Sending");
    snapshot.connect(Access::Read)?.stream(&send, &Progress::default(), |_, output| {
        relay(output, &mut stdout, &meter, Failure::from, output_failure)
    })?;
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SendSnapshot {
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
        let named_base = if let Some(Base::Path(base)) = &self.base { Some(base) } else { None };
        let (view, paths) = context.observe(&Vec::from_iter([&self.snapshot].into_iter().chain(named_base)))?;
        let snapshot = open_snapshot(&view, &paths[0], &self.snapshot)?;
        let base = match &self.base {
            None => None,
            Some(Base::Path(base)) => Some(open_snapshot(&view, &paths[1], base)?),
            Some(Base::Identity(identity)) => {
                let gone = || Failure::new("its base was removed just now").advice("try again");
                Some(Snapshot::open(&view, &view.find_snapshot(*identity)?.ok_or_else(gone)?).about(&self.snapshot)?)
            }
        };
        pandofs_stream::send(&snapshot, base.as_ref(), &mut context.output)
            .map_err(|error| stream_failure(error, &paths[0], &self.snapshot))?;
        Ok(snapshot.identity())
    }
}
