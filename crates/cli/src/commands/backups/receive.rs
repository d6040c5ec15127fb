//! `pandofs receive`.

use std::path::PathBuf;

use pandofs_stream::{Error as StreamError, ReceiveOptions};
use pandofs_volume::{Access, Error as VolumeError};
use serde::{Deserialize, Serialize};

use super::stream_failure;
use crate::call::{Context, Operation};
use crate::commands::destination;
use crate::failure::{Failure, Result};
use crate::place::{Address, Place};
use crate::progress::{Meter, Progress};
use crate::standard_streams::{self, relay};

const EXAMPLES: &str = "\
Examples:
  pandofs receive work/monday < monday.stream
  cat monday.stream tuesday.stream | pandofs receive backup.img:/tuesday";

/// Make a snapshot from the stream on standard input
///
/// The snapshot appears only when all of it has arrived. The base of an incremental stream is found by its identity,
/// under any name. Of several streams in a row, each based on the one before, only the last snapshot is kept.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Swap out an existing TREE atomically
    #[arg(long)]
    replace: bool,
    /// The name of the new snapshot
    tree: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let tree = Place::target(&arguments.tree)?;
    let mut stdin = standard_streams::input()?;
    let connection = tree.connect(Access::Write)?;
    let receive = ReceiveSnapshot { tree: tree.address(), replace: arguments.replace, identity: None };
    let meter = Meter::bytes("Receiving");
    connection.stream(&receive, &Progress::default(), |input, _| {
        relay(&mut stdin, input, &meter, |error| Failure::from(error).about("standard input"), Failure::from)
    })?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReceiveSnapshot {
    pub(super) tree: Address,
    pub(super) replace: bool,
    pub(super) identity: Option<u128>,
}

impl Operation for ReceiveSnapshot {
    const NAME: &str = "receive";
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        let (site, path) = (context.site, self.tree.path());
        destination::require_place_for_snapshot(site, &self.tree)?;
        let options = ReceiveOptions { replace: self.replace, identity: self.identity };
        let explain = |error| match error {
            StreamError::Volume { cause: VolumeError::Exists, path: at } if at == path.below => {
                destination::taken().about(&self.tree)
            }
            error => stream_failure(error, &path.below, &self.tree),
        };
        destination::fill(site, (&self.tree, self.replace), &mut context.input, |input| {
            Ok(((), pandofs_stream::receive(site.volume, input, &path, options).map_err(explain)?.stale))
        })
    }
}
