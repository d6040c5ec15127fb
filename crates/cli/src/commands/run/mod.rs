//! `pandofs run`.
//!
//! Three processes take part. This one stands in for the command: it passes signals on, and ends as the command did.
//! Its child, the keeper, holds the job open in the server, and kills what is left of it however it ends. The keeper's
//! child becomes the command, in the job's namespace.

pub(super) mod job;
mod keeper;
mod namespace;
mod outside_state;
mod plan;
mod processes;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use self::plan::Plan;
use crate::failure::{Failure, Result};
use crate::size::Size;

/// From env(1), as are 126 and 127.
pub(crate) const OWN_FAILURE: u8 = 125;

const EXAMPLES: &str = "\
Examples:
  pandofs run work/project -- make -C work/project test
  pandofs run --keep ../attempt --limit 10G . -- ./upgrade-dependencies
  pandofs run --merge . -- cargo fmt
  pandofs run --in work/attempt -- bash";

/// Run a command with a private copy of a directory, at that directory's own path
///
/// Absolute paths work and nothing is rebuilt, yet the command cannot change the real directory through its path.
/// Afterwards the processes that it left are killed, and the copy is thrown away unless it is kept or merged. The exit
/// status is the command's; 125 means that pandofs failed, 126 that the command could not be run, and 127 that it was
/// not found.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Keep the copy as a branch; with several bases, DST is a directory that holds a branch of each
    #[arg(long, value_name = "DST")]
    keep: Option<PathBuf>,
    /// Merge the copy if the command succeeds; otherwise keep it as a branch, and name it
    #[arg(long)]
    merge: bool,
    /// The most that the command may add to each copy
    #[arg(long, value_name = "SIZE")]
    limit: Option<Size>,
    /// Give the job a new clone, which starts cold but can hold snapshots and protected files
    #[arg(long)]
    no_reuse: bool,
    /// Show this branch at its source's path, in place of a new copy
    #[arg(long = "in", value_name = "BRANCH", conflicts_with_all = ["keep", "limit", "bases"])]
    branch: Option<PathBuf>,
    /// Directories of one mount, all copied at one instant
    #[arg(value_name = "BASE", required_unless_present = "branch")]
    bases: Vec<PathBuf>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let keep = || {
        let plan = Plan::make(&arguments)?;
        processes::stand_in_for(|signals, lifeline| keeper::keep(&plan, &arguments.command, signals, lifeline))
    };
    let status = keep().map_err(|failure| failure.status(OWN_FAILURE))?;
    status.signal().inspect(|signal| processes::die_of(*signal));
    match status.code().or(status.signal().map(|signal| 128 + signal)) {
        Some(0) => Ok(()),
        code => Err(Failure::silent().status(code.map_or(OWN_FAILURE, |code| code as u8))),
    }
}
