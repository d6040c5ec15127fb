//! `pandofs bucket`.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use pandofs_bucket::{Bucket, Location, Stored};
use serde::Serialize;

use super::store::StoreArguments;
use crate::commands::retention::Taken;
use crate::failure::{About, Failure, Result};
use crate::output::{age, note, print_json, print_table, shown};
use crate::progress::Meter;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs bucket list s3://backups
  pandofs bucket verify s3://backups
  pandofs bucket rm s3://backups/monday s3://backups/tuesday
  pandofs bucket sweep s3://backups";

/// List, verify and remove the snapshots in an S3 bucket
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the snapshots, or those whose names begin with NAME
    #[command(alias = "ls")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The bucket
        #[arg(value_name = "s3://BUCKET[/NAME]")]
        location: Location,
    },
    /// Prove that the snapshots, or those whose names begin with NAME, can be restored
    ///
    /// Each is downloaded and restored into a temporary volume, which needs room for two of them.
    Verify {
        /// Where to put the temporary volume
        #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
        scratch: PathBuf,
        /// The bucket
        #[arg(value_name = "s3://BUCKET[/NAME]")]
        location: Location,
    },
    /// Remove snapshots, and the objects that no other snapshot needs
    Rm {
        /// Snapshots of one bucket
        #[arg(value_name = "s3://BUCKET/NAME", required = true)]
        locations: Vec<Location>,
    },
    /// Delete the objects that no snapshot needs, such as those of a push that was given up
    Sweep {
        /// The bucket
        #[arg(value_name = "s3://BUCKET")]
        location: Location,
    },
}

pub(crate) fn run(Arguments { action, store }: Arguments) -> Result<()> {
    match action {
        Action::List { json, location } => list(store.open(&location)?.list(&location.name).about(&location)?, json),
        Action::Verify { scratch, location } => super::verify::run(&store.open(&location)?, &location, &scratch),
        Action::Rm { locations } => {
            let first = &locations[0];
            if locations.iter().any(|location| location.bucket != first.bucket) {
                return Err(
                    Failure::usage("the snapshots are in different buckets").advice("remove from one at a time")
                );
            }
            let (bucket, subject) = (store.open(first)?, format!("s3://{}", first.bucket));
            bucket
                .remove(&locations.iter().map(|location| location.name.as_str()).collect::<Vec<_>>())
                .about(&subject)?;
            // The snapshots are gone, which is what was asked, even if their space is not back yet.
            sweep(&bucket)
                .unwrap_or_else(|failure| note(format!("{subject}: removed, but no space is freed: {failure}")));
            Ok(())
        }
        Action::Sweep { location } if location.name.is_empty() => sweep(&store.open(&location)?).about(&location),
        Action::Sweep { .. } => Err(Failure::usage("a sweep covers a whole bucket").advice("give only s3://BUCKET")),
    }
}

fn sweep(bucket: &Bucket) -> Result<()> {
    let _meter = Meter::waiting("Sweeping");
    let busy = "a push is running, or was killed in the last five minutes";
    bucket.sweep()?.map(drop).ok_or_else(|| Failure::new(busy).advice("run `pandofs bucket sweep` later"))
}

#[derive(Serialize)]
struct Listing<'a> {
    snapshots: Vec<Row<'a>>,
}

/// A snapshot whose manifest cannot be read has no identity and no sizes.
#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    pushed_unix_seconds: u64,
    identity: Option<String>,
    size_bytes: Option<u64>,
    pull_bytes: Option<u64>,
    provenance: Option<Taken>,
}

fn list(snapshots: Vec<Stored>, json: bool) -> Result<()> {
    let rows = snapshots.iter().map(|stored| {
        let summary = stored.summary.as_ref().ok();
        Row {
            name: &stored.name,
            pushed_unix_seconds: stored.pushed.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            identity: summary.map(|summary| format!("{:032x}", summary.identity)),
            size_bytes: summary.map(|summary| summary.weight_bytes),
            pull_bytes: summary.map(|summary| summary.pull_bytes),
            provenance: summary.and_then(|summary| summary.provenance.as_ref()).map(Taken::from),
        }
    });
    if json {
        print_json(&Listing { snapshots: rows.collect() })?;
    } else {
        let size = |bytes: Option<u64>| bytes.map_or_else(|| "?".into(), |bytes| Size(bytes).to_string());
        let cells = rows.zip(&snapshots).map(|(row, stored)| {
            [
                shown(row.name),
                age(stored.pushed.elapsed().unwrap_or_default()),
                size(row.size_bytes),
                size(row.pull_bytes),
            ]
        });
        print_table(["NAME", "AGE", "SIZE", "PULL"], &[1, 2, 3], &cells.collect::<Vec<_>>())?;
    }
    let problems: Vec<_> = snapshots.iter().filter_map(|stored| stored.summary.as_ref().err()).collect();
    problems.iter().for_each(note);
    if problems.is_empty() { Ok(()) } else { Err(Failure::silent()) }
}
