//! `pandofs scrub`.

use std::path::PathBuf;

use super::verify;
use crate::failure::{About, Result};
use crate::place::Place;

const EXAMPLES: &str = "\
Examples:
  pandofs scrub work
  pandofs scrub --json work.img";

/// Check a volume, mounted or not, and mend what can be mended
///
/// It rewrites whatever parity or a second copy covers, and names each path that stays damaged. The exit status is 1
/// if there is such a path.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A directory of a mount, or an image; the whole volume is checked
    #[arg(value_name = "DIR|IMAGE")]
    volume: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let place = Place::volume(&arguments.volume)?;
    let can_mend = !place.mount().is_some_and(|mount| mount.read_only);
    let findings = verify(&place, can_mend)?;
    findings.print(arguments.json)?;
    findings.verdict().about(place)
}
