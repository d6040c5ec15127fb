//! `pandofs list`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pandofs_volume::{Access, Timestamp};
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{About, Result};
use crate::output::{SpelledPath, age, print_json, print_table};
use crate::place::{Address, Place};

const EXAMPLES: &str = "\
Examples:
  pandofs list work
  pandofs list --json work/snapshots
  pandofs list work.img";

/// List clones and snapshots
///
/// The origin is the path that was cloned, as it was named then. A tree that was imported or received has none.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List those at or below this directory [default: the whole volume that holds the working directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

#[derive(Serialize)]
struct Listing {
    clones: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    path: SpelledPath,
    origin: Option<SpelledPath>,
    read_only: bool,
    created_unix_seconds: i64,
    age_seconds: u64,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let place = Place::volume(arguments.directory.as_deref().unwrap_or(Path::new(".")))?;
    let below = arguments.directory.is_some().then(|| place.address());
    let clones = place.connect(Access::Read)?.call(&ListClones { below })?;

    let (locate, now) = (place.locator(), Timestamp::now().seconds);
    let spell = |path: &OsString| SpelledPath::new(locate(path.as_ref()));
    let rows = clones.iter().map(|clone| Row {
        path: spell(&clone.path),
        origin: (!clone.origin.is_empty()).then(|| spell(&clone.origin)),
        read_only: clone.read_only,
        created_unix_seconds: clone.created_unix_seconds,
        age_seconds: now.saturating_sub(clone.created_unix_seconds).try_into().unwrap_or(0),
    });
    if arguments.json {
        return print_json(&Listing { clones: rows.collect() });
    }
    let cells = rows.map(|row| {
        let kind = if row.read_only { "snapshot" } else { "clone" };
        let origin = row.origin.map_or("-".into(), |origin| origin.to_string());
        [row.path.to_string(), kind.into(), age(Duration::from_secs(row.age_seconds)), origin]
    });
    print_table(["PATH", "KIND", "AGE", "ORIGIN"], &[2], &cells.collect::<Vec<_>>())
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListClones {
    below: Option<Address>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Found {
    path: OsString,
    origin: OsString,
    read_only: bool,
    created_unix_seconds: i64,
}

impl Operation for ListClones {
    const NAME: &str = "list";
    type Report = Vec<Found>;

    fn run(self, context: &mut Context) -> Result<Vec<Found>> {
        let clones = match &self.below {
            Some(below) => {
                let (view, path) = context.observe_one(below)?;
                view.clones(&path).about(below)?
            }
            None => context.volume.view().clones("/")?,
        };
        let found = clones.into_iter().map(|clone| Found {
            path: clone.path.into(),
            origin: clone.origin.into(),
            read_only: clone.read_only,
            created_unix_seconds: clone.created.seconds,
        });
        Ok(found.collect())
    }
}
