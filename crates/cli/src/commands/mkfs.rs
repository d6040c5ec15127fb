//! `pandofs mkfs`.

use std::path::PathBuf;

use pandofs_volume::{Compression, Options};

use crate::failure::{About, Result};
use crate::image;
use crate::output::shown;
use crate::place::image_path;
use crate::server::parse_compression;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs mkfs work.img
  pandofs mkfs --size 20G work.img
  pandofs mkfs --force /dev/sdX";

/// Make a volume in a file or block device
///
/// A file grows on demand, and gives freed space back to its host. A device that is in use is always refused.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The most space that the volume may take [default: all that the device or the file's host has]
    #[arg(short, long)]
    size: Option<Size>,
    /// How data is compressed unless a mount says otherwise: lz4, zstd or none
    #[arg(long, value_name = "METHOD", default_value = "lz4", value_parser = parse_compression)]
    compress: Compression,
    /// A name by which fstab can find the volume
    #[arg(short = 'L', long)]
    label: Option<String>,
    /// Overwrite whatever IMAGE holds
    #[arg(short, long)]
    force: bool,
    /// A file, which need not exist, or a block device
    #[arg(value_parser = image_path::argument())]
    image: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let options = Options::default()
        .overwrite(arguments.force)
        .compression(arguments.compress)
        .label(arguments.label.as_deref().unwrap_or_default());
    image::create(&arguments.image, arguments.size, options)?.close().about(shown(&arguments.image))
}
