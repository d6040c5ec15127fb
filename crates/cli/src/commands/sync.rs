//! `pandofs sync`.

use std::path::{Path, PathBuf};

use pandofs_volume::{Access, NodeId};
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::Result;
use crate::place::Place;
use crate::progress::Meter;
use crate::{image, mount_table};

const EXAMPLES: &str = "\
Examples:
  pandofs sync work
  pandofs rm work/old && pandofs sync --reclaim work && df -h work";

/// Make everything in a volume durable
///
/// On most kernels sync(1) does not reach a FUSE server; this does. Without it, changes are durable within a second.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Also wait until freed space is back
    #[arg(long)]
    reclaim: bool,
    /// Any directory or file of a mount, or an image
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    sync(&arguments.directory, arguments.reclaim)
}

pub(crate) fn sync(directory: &Path, reclaim: bool) -> Result<()> {
    // As with sync(1), a file in a mount stands for that mount.
    let is_plain_file =
        directory.is_file() && mount_table::of_path(directory).is_some() && image::mount_of(directory).is_none();
    let place = if is_plain_file { Place::followed(directory) } else { Place::volume(directory) };
    let connection = place?.connect(Access::Write)?;
    connection.watch(&MakeDurable { reclaim }, &Meter::waiting(if reclaim { "Reclaiming" } else { "Syncing" }))?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(super) struct MakeDurable {
    pub(super) reclaim: bool,
}

impl Operation for MakeDurable {
    const NAME: &str = "sync";
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        // All else is made durable even if some stores were refused.
        let written_back = context.write_back(&[NodeId::ROOT]);
        if self.reclaim { context.volume.reclaim() } else { context.volume.sync() }?;
        written_back
    }
}
