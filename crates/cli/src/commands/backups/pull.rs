//! `pandofs pull`.

use std::collections::HashSet;
use std::path::PathBuf;

use pandofs_bucket::Location;
use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use super::receive::ReceiveSnapshot;
use super::store::StoreArguments;
use crate::call::{Context, Operation};
use crate::commands::destination;
use crate::failure::{About, Result};
use crate::place::{Address, Place};
use crate::progress::{Meter, Progress};

const EXAMPLES: &str = "\
Examples:
  pandofs pull s3://backups/monday work/monday
  pandofs pull --replace s3://ci/toolchain/latest cache.img:/toolchain";

/// Make a snapshot from an S3 bucket, downloading only what the volume lacks
///
/// The snapshot appears only when all of it has arrived. Run an interrupted pull again to go on with it: until then,
/// what it had downloaded stays in $XDG_CACHE_HOME/pandofs or ~/.cache/pandofs.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Swap out an existing TREE atomically
    #[arg(long)]
    replace: bool,
    /// Keep nothing in the cache directory, so that an interrupted pull starts again
    #[arg(long)]
    no_resume: bool,
    /// The bucket, and the snapshot's name in it
    #[arg(value_name = "s3://BUCKET/NAME")]
    location: Location,
    /// The name of the new snapshot
    tree: PathBuf,
    #[command(flatten)]
    store: StoreArguments,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let tree = Place::target(&arguments.tree)?;
    let location = &arguments.location;
    let bucket = arguments.store.open(location)?;
    let connection = tree.connect(Access::Write)?;
    let held = connection.call(&PreparePull { tree: tree.address(), replace: arguments.replace })?;
    let spool = cache_directory().filter(|_| !arguments.no_resume);
    let download = bucket.pull(&location.name, &held, spool.as_deref()).about(location)?;

    let meter = Meter::bytes("Pulling");
    meter.set_total(download.size_bytes());
    let receive =
        ReceiveSnapshot { tree: tree.address(), replace: arguments.replace, identity: Some(download.identity()) };
    connection.stream(&receive, &Progress::default(), |input, _| {
        download.write_to(input, |bytes| meter.add(bytes)).about(location)
    })?;
    download.finish();
    connection.close()
}

fn cache_directory() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("pandofs"))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PreparePull {
    tree: Address,
    replace: bool,
}

impl Operation for PreparePull {
    const NAME: &str = "prepare-pull";
    /// The identities of the volume's snapshots.
    type Report = HashSet<u128>;

    fn run(self, context: &mut Context) -> Result<HashSet<u128>> {
        // Receiving would refuse these too, but only once downloads had begun.
        destination::require_place_for_snapshot(context.site, &self.tree)?;
        if !self.replace && context.node(&self.tree).is_ok() {
            return Err(destination::taken());
        }
        Ok(context.volume.view().clones("/")?.iter().filter_map(|clone| clone.identity).collect())
    }
}
