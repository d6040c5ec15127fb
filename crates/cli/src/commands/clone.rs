//! `pandofs clone`.

use std::path::{Path, PathBuf};

use pandofs_volume::{Access, CloneOptions, Error, Kind};
use serde::{Deserialize, Serialize};

use super::destination;
use crate::call::{Claim, Context, Operation, Site};
use crate::failure::{About, Failure, Result};
use crate::output::shown;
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
    #[arg(long)]
    read_only: bool,
    /// If DST exists, swap it out atomically
    #[arg(long)]
    replace: bool,
    /// What to clone
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// The clone's own name, in the same volume; a directory may take the place of an empty one
    #[arg(value_name = "DST")]
    destination: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    make(arguments, false)
}

/// For a clone that is only one step of a larger piece of work. Like a write, it is durable within a second.
pub(crate) fn without_sync(source: PathBuf, destination: PathBuf) -> Result<()> {
    make(Arguments { read_only: false, replace: false, source, destination }, true)
}

fn make(arguments: Arguments, skips_sync: bool) -> Result<()> {
    let source = Place::original(&arguments.source)?;
    let destination = Place::target(&arguments.destination)?;
    source.require_same_volume(&destination).map_err(|failure| match (source.image(), destination.image()) {
        (None, Some(_)) => failure.advice("give a path inside one or IMAGE:/path, or copy it in with `pandofs import`"),
        (Some(_), None) => failure.advice("give a path inside one or IMAGE:/path, or copy out with `pandofs export`"),
        _ => failure,
    })?;
    let connection = source.connect(Access::Write)?;
    let Arguments { read_only, replace, .. } = arguments;
    let (source, destination) = (source.address(), destination.address());
    connection.call(&CloneTree { source, destination, read_only, replace, skips_sync })?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(super) struct CloneTree {
    source: Address,
    destination: Address,
    read_only: bool,
    replace: bool,
    skips_sync: bool,
}

impl Operation for CloneTree {
    const NAME: &str = "clone";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(vec![Claim::Copy(&self.source), Claim::Change(&self.destination)])
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let (source, destination) = (self.source.path(), self.destination.path());
        let source_node = context.node(&self.source)?;
        let require = if self.read_only && self.replace {
            destination::require_place_for_snapshot
        } else {
            destination::require_directory
        };
        require(context.site, &self.destination)?;
        if context.server.is_some_and(|server| !server.may_take(destination.node, source_node, self.read_only)) {
            let cause =
                "lies in a job's copy that cannot protect snapshots, devices, or immutable and append-only files";
            return Err(Failure::new(cause).advice("start the job with --no-reuse").about(&self.destination));
        }
        let _no_new_jobs = destination::require_replaceable(context.site, &[&self.destination], self.replace)?;
        let options = CloneOptions::new().read_only(self.read_only).replace(self.replace).fill_empty_directory();
        let frozen = context.freeze(&[source_node])?;
        let cloned = context.volume.clone_tree_at(&source, &destination, options);
        drop(frozen);
        let stale = cloned.map_err(|error| self.explain(context.site, error)).about(&self.destination)?;
        if self.skips_sync { context.invalidate(&stale) } else { context.commit(stale) }.about(&self.destination)
    }
}

impl CloneTree {
    fn explain(&self, site: Site, error: Error) -> Failure {
        let is_directory =
            || site.volume.metadata_at(&self.destination.path()).is_ok_and(|found| found.kind == Kind::Directory);
        match error {
            // Someone who expects what `cp` does must not be led to replace the whole directory.
            Error::Exists if is_directory() => {
                let source = site.observe_one(&self.source).map(|(_, path)| path).unwrap_or_default();
                let name = shown(source.file_name().unwrap_or("copy".as_ref()));
                let inside = Path::new(&self.destination.to_string()).join(name);
                Failure::from(error).advice(format!(
                    "give the clone's own name, such as {}, or pass --replace to discard all that is there",
                    inside.display()
                ))
            }
            Error::Exists => destination::taken(),
            Error::NotDirectory if self.destination.is_root() => destination::root("a file cannot replace"),
            error => error.into(),
        }
    }
}
