//! `pandofs grow`.

use std::path::PathBuf;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::Result;
use crate::place::Place;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs grow work 50G
  pandofs grow work.img 1.5TiB";

/// Raise the size of a volume, mounted or not
///
/// It works on a full volume. A block device must have been enlarged first. A volume cannot shrink.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A directory of a mount, or an image
    #[arg(value_name = "DIR|IMAGE")]
    volume: PathBuf,
    /// The new size
    size: Size,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let connection = Place::volume(&arguments.volume)?.connect(Access::Write)?;
    connection.call(&Grow { size_bytes: arguments.size.0 })?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(super) struct Grow {
    size_bytes: u64,
}

impl Operation for Grow {
    const NAME: &str = "grow";
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        context.volume.grow(self.size_bytes)?;
        Ok(context.volume.sync()?)
    }
}
