//! `pandofs clone`.

use std::path::PathBuf;

use pandofs_volume::{Access, CloneOptions, Error};
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::place::{Address, Place};

const EXAMPLES: &str = "\
Examples:
  pandofs clone work/project work/experiment
  pandofs clone --read-only work/project work/monday     # a snapshot
  pandofs clone --replace work/monday work/project       # a rollback
  pandofs clone work.img:/project work.img:/experiment   # with no mount";

/// Clone a file or directory
///
/// The clone is atomic and durable, keeps all metadata, and shares the space of SRC until either changes. Programs
/// may go on writing to SRC meanwhile. DST may lie inside SRC, and then leaves out the earlier clones of SRC.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Make a snapshot, which nothing can change
    #[arg(short, long)]
    read_only: bool,
    /// If DST exists, swap it out atomically
    #[arg(long)]
    replace: bool,
    /// What to clone
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// The clone's own name, in the same volume
    #[arg(value_name = "DST")]
    destination: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let source = Place::original(&arguments.source)?;
    let destination = Place::entry(&arguments.destination)?;
    source.require_same_volume(&destination)?;
    let connection = source.connect(Access::Write)?;
    let Arguments { read_only, replace, .. } = arguments;
    connection.call(&CloneTree { source: source.address(), destination: destination.address(), read_only, replace })?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(super) struct CloneTree {
    source: Address,
    destination: Address,
    read_only: bool,
    replace: bool,
}

impl Operation for CloneTree {
    const NAME: &str = "clone";
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        let (source, destination) = (context.path(&self.source)?, context.path(&self.destination)?);
        context.volume.metadata(&source).about(&self.source)?;
        context.drain()?;
        let options = CloneOptions { read_only: self.read_only, replace: self.replace };
        let cloned = context.volume.clone_tree(source, destination, options).map_err(|error| match error {
            Error::Exists => Failure::from(error).advice("choose a new name, or pass --replace to swap it out"),
            Error::NotFound => Failure::new("its directory does not exist").advice("make that directory first"),
            error => error.into(),
        });
        cloned.and_then(|stale| context.commit(stale)).about(&self.destination)
    }
}
