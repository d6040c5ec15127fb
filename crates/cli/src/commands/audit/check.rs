//! `pandofs check`.

use std::path::PathBuf;

use super::verify;
use crate::failure::{About, Result};
use crate::image;
use crate::place::{Place, image_path};

const EXAMPLES: &str = "\
Examples:
  pandofs check work.img
  pandofs check --json /dev/sdX";

/// Check every structure and checksum of a volume that is not mounted
///
/// It changes nothing, and names each damaged path. The exit status is 1 if there is damage, even damage that
/// `pandofs scrub` can mend.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The file or block device that holds the volume
    #[arg(value_parser = image_path::argument())]
    image: PathBuf,
}

pub(crate) fn run(Arguments { json, image }: Arguments) -> Result<()> {
    let place = Place::image_root(&image);
    let findings = verify(&place, false).map_err(|failure| {
        let means_a_mount = image.is_dir() || image::mount_of(&image).is_some();
        if means_a_mount { failure.advice("`pandofs scrub` checks a volume while it is mounted") } else { failure }
    })?;
    findings.print(json)?;
    findings.verdict().about(place)
}
