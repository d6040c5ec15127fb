//! `pandofs snapshot`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::builder::NonEmptyStringValueParser;
use jiff::ZonedDateTime;
use pandofs_volume::{Access, Error, LocalTime, NodePath};
use serde::{Deserialize, Serialize};

use crate::call::{Claim, Context, Operation, Site};
use crate::failure::{About, Failure, Result};
use crate::output::{SpelledPath, print, print_json, shown};
use crate::place::{self, Address, Place, image_path};

const EXAMPLES: &str = "\
Examples:
  pandofs snapshot work/project work/snapshots
  pandofs snapshot work work/snapshots                     # the whole volume
  pandofs snapshot work.img:/project work.img:/snapshots   # with no mount";

/// Take a snapshot that is named for the time, and print its path
///
/// The name is the time in UTC, such as 2026-01-31T18-00-00Z. The snapshot and every copy of it remember the source
/// and the time, so `pandofs prune` can keep them by rule. DIR may lie inside TREE.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Record this name for the machine [default: its host name]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,
    /// What to take a snapshot of
    tree: PathBuf,
    /// Where to put it, in the same volume; it is made if it is missing
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

#[derive(Serialize)]
struct Report {
    path: SpelledPath,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let tree = Place::followed(&arguments.tree)?;
    let directory = open_directory(&tree, &arguments.directory)?;
    let (connection, time) = (tree.connect(Access::Write)?, SystemTime::now());
    let now = ZonedDateTime::try_from(time)?;
    let name = connection.call(&TakeSnapshot {
        tree: tree.address(),
        directory: directory.address(),
        name: now.timestamp().strftime("%Y-%m-%dT%H-%M-%SZ").to_string(),
        host: arguments.host,
        time,
        utc_offset_seconds: now.offset().seconds(),
    })?;
    connection.close()?;
    let path = SpelledPath::new(arguments.directory.join(name));
    if arguments.json { print_json(&Report { path }) } else { print(path) }
}

/// In a mount, the kernel makes a missing directory, so that it belongs to the user. In an image the operation does.
fn open_directory(tree: &Place, path: &Path) -> Result<Place> {
    if image_path::parse(path).is_none() && !path.exists() {
        tree.image().ok_or_else(|| place::not_mounted().about(tree))?;
        let first_missing = path.ancestors().take_while(|above| !above.exists() && *above != Path::new("")).last();
        tree.require_same_volume(&Place::target(first_missing.unwrap_or(path))?)?;
        match std::fs::create_dir_all(path) {
            Err(error) if error.kind() == ErrorKind::StorageFull => {
                return Err(Failure::from(pandofs_volume::StoreError::Full).about(shown(path)));
            }
            made => made.about(shown(path))?,
        }
    }
    let directory = Place::followed(path)?.writable()?;
    tree.require_same_volume(&directory).map(|()| directory)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TakeSnapshot {
    tree: Address,
    directory: Address,
    name: String,
    host: Option<String>,
    time: SystemTime,
    utc_offset_seconds: i32,
}

impl Operation for TakeSnapshot {
    const NAME: &str = "snapshot";
    const IS_BRIEF: bool = true;
    /// The name that it got.
    type Report = String;

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        let is_one_name = Path::new(&self.name).file_name() == Some(self.name.as_ref());
        is_one_name.then(|| vec![Claim::Copy(&self.tree), Claim::ChangeEntries(&self.directory)])
    }

    fn run(self, context: &mut Context) -> Result<String> {
        // The copy of a job that will be thrown away is no source, and this says so.
        context.observe_one(&self.tree)?;
        let (source, NodePath { node, below }) = (context.node(&self.tree)?, self.directory.path());
        if context.server.is_none() {
            context.volume.create_directories(&below).about(&self.directory)?;
        }
        // The server's name for the machine holds also for commands in containers, whose names come and go.
        let host =
            self.host.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
        let taken = LocalTime { time: self.time.into(), utc_offset_seconds: self.utc_offset_seconds };

        let (mut count, frozen) =
            (self.highest_count(context.site).about(&self.directory)?, context.freeze(&[source])?);
        let (name, stale) = loop {
            count = count.checked_add(1).ok_or(Error::Exists).about(&self.directory)?;
            let name = if count == 1 { self.name.clone() } else { format!("{}-{count}", self.name) };
            match context.volume.take_snapshot(&self.tree.path(), &NodePath::new(node, below.join(&name)), &host, taken)
            {
                Err(Error::Exists) => {}
                outcome => break (name, outcome.about(&self.directory)?),
            }
        };
        drop(frozen);
        context.commit(stale).map(|()| name).about(&self.directory)
    }
}

impl TakeSnapshot {
    /// How far the names of this second have counted. A name that was pruned is not free, since a bucket may have it.
    fn highest_count(&self, site: Site) -> Result<u32> {
        let (view, path) = site.observe_one(&self.directory)?;
        let count = |ending: Vec<u8>| str::from_utf8(&ending).ok()?.strip_prefix('-')?.parse().ok();
        let highest = |highest: u32, ending: pandofs_volume::Result<_>| Ok(highest.max(count(ending?).unwrap_or(1)));
        view.tree(path)?.endings_of(self.name.as_bytes()).try_fold(0, highest)
    }
}
