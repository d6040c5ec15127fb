//! `pandofs check`.

use std::path::PathBuf;

use super::verify;
use crate::failure::{About, Failure, Result};
use crate::mount_table;
use crate::place::Place;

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
    image: PathBuf,
}

pub(crate) fn run(Arguments { json, image }: Arguments) -> Result<()> {
    let place = Place::image_root(&image);
    if image.is_dir() || mount_table::of_image(&image).is_some() {
        let cause = if image.is_dir() { "is a directory, not an image" } else { "is in use: it is mounted" };
        return Err(Failure::new(cause).advice("`pandofs scrub` checks a volume while it is mounted").about(place));
    }
    let findings = verify(&place, false)?;
    findings.print(json)?;
    findings.verdict().about(place)
}
