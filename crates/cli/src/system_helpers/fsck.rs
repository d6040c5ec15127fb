//! `fsck.pandofs`.

use std::path::PathBuf;

use clap::Parser;
use pandofs_volume::Access;

use crate::commands::audit;
use crate::failure::{About, Failure, Result};
use crate::place::Place;

/// From fsck(8).
const FSCK_CORRECTED: u8 = 1;
const FSCK_UNCORRECTED: u8 = 4;
const FSCK_OPERATIONAL_ERROR: u8 = 8;
pub(super) const FSCK_USAGE: u8 = 16;

const FSCK_EXAMPLES: &str = "\
Exit status:
  0   Clean
  1   Faults were mended
  4   Damage remains
  8   The volume could not be opened
  16  Wrong usage

Examples:
  fsck -t pandofs /dev/sdX
  fsck.pandofs -y /srv/work.img";

/// Check a pandofs volume for fsck(8)
///
/// With no option it checks everything and changes nothing, as pandofs-check(1) does.
#[derive(Parser)]
#[command(name = "fsck.pandofs", version, after_help = FSCK_EXAMPLES)]
pub(super) struct FsckHelper {
    /// As at boot (also -a): only see that the volume opens, since it recovers from a crash by itself
    #[arg(short, short_alias = 'a')]
    preen: bool,
    /// With -p, check everything and mend what can be mended
    #[arg(short)]
    force: bool,
    /// Mend what can be mended, as pandofs-scrub(1) does
    #[arg(short, short_alias = 'r')]
    yes: bool,
    /// Change nothing
    #[arg(short)]
    no: bool,
    /// The file or block device that holds the volume
    image: PathBuf,
}

impl FsckHelper {
    pub(super) fn run(self) -> Result<()> {
        let place = Place::image_root(&self.image);
        let operational = |failure: Failure| failure.status(FSCK_OPERATIONAL_ERROR);
        if self.preen && !self.force {
            return place.connect(Access::Read).map(drop).map_err(operational);
        }
        let findings = audit::verify(&place, (self.yes || self.preen) && !self.no).map_err(operational)?;
        findings.print(false).map_err(operational)?;
        findings.verdict().about(place).map_err(|failure| failure.status(FSCK_UNCORRECTED))?;
        if findings.mended == 0 { Ok(()) } else { Err(Failure::silent().status(FSCK_CORRECTED)) }
    }
}
