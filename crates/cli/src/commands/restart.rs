//! `pandofs restart`.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use pandofs_volume::Access;

use super::info::{Describe, FIRST_RELEASE};
use crate::call::wire;
use crate::failure::{About, Failure, Result};
use crate::output::shown;
use crate::place::{self, Place};
use crate::progress::Meter;
use crate::server::{RESTART, RestartOrder};

const EXAMPLES: &str = "\
Examples:
  pandofs restart work
  pandofs restart --program /opt/pandofs/bin/pandofs work";

/// Hand a mount to a new server process, while programs go on using it
///
/// The new server is this program, so run it after an upgrade. Open files, mappings, locks, working directories and
/// jobs carry on after a short pause. If the new server cannot take over, the old one goes on.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The pandofs that is to serve, in place of this one
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// A directory of the mount
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(Arguments { program, directory }: Arguments) -> Result<()> {
    let program = program.map_or_else(std::env::current_exe, std::path::absolute)?.into();
    let place = Place::volume(&directory)?;
    let mount = place.mount().ok_or_else(place::not_mounted).about(&place)?;
    if place.connect(Access::Read)?.call(&Describe)?.0.release == FIRST_RELEASE {
        let cause = format!("its server is pandofs {FIRST_RELEASE}, which cannot hand over, and so goes on serving");
        return Err(Failure::new(cause).advice("to upgrade it, unmount it and mount it again").about(place));
    }
    let meter = Meter::waiting("Restarting");
    let control = pandofs_fuse::connect(if directory.is_dir() { &directory } else { &mount.directory })?;
    wire::send_request(&control, UnixStream::pair()?.0, RESTART, &RestartOrder { program })?;
    wire::receive_outcome(&mut BufReader::new(control), &meter).about(shown(&directory))
}
