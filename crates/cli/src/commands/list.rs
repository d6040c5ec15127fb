//! `pandofs list`.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pandofs_volume::{Access, Timestamp};
use serde::{Deserialize, Serialize};

use super::branches::branch::parse_label;
use crate::call::{Context, Operation};
use crate::failure::{About, Result};
use crate::output::{SpelledPath, age, print_json, print_table, rough_time, shown};
use crate::place::{Address, Place};
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs list work
  pandofs list --json work/snapshots
  pandofs list --label job=42 work
  pandofs list work.img";

/// List clones, branches and snapshots
///
/// The origin is the path that was cloned, as it was named then. A tree that was imported or received has none.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List only the branches that have this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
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
    branch: Option<Branch<SpelledPath>>,
}

#[derive(Serialize, Deserialize)]
struct Branch<P> {
    source: P,
    limit_bytes: Option<u64>,
    expires_unix_seconds: Option<i64>,
    labels: BTreeMap<String, String>,
}

impl<P> Branch<P> {
    fn terms(&self, now: i64) -> String {
        let limit = self.limit_bytes.map(|bytes| format!("limit {}", Size(bytes)));
        let expiry = self.expires_unix_seconds.map(|time| match u64::try_from(time.saturating_sub(now)) {
            Ok(seconds) => format!("expires in {}", rough_time(Duration::from_secs(seconds))),
            Err(_) => "expired".into(),
        });
        let labels = self.labels.iter().map(|(key, value)| shown(format!("{key}={value}")));
        Vec::from_iter(limit.into_iter().chain(expiry).chain(labels)).join(", ")
    }
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let place = Place::volume(arguments.directory.as_deref().unwrap_or(Path::new(".")))?;
    let below = arguments.directory.is_some().then(|| place.address());
    let mut clones = place.connect(Access::Read)?.call(&ListClones { below })?;
    for (key, value) in &arguments.label {
        clones.retain(|clone| clone.branch.as_ref().is_some_and(|branch| branch.labels.get(key) == Some(value)));
    }

    let (locate, now) = (place.locator(), Timestamp::now().seconds);
    let spell = |path: &OsString| SpelledPath::new(locate(path.as_ref()));
    let rows = clones.into_iter().map(|clone| Row {
        path: spell(&clone.path),
        origin: (!clone.origin.is_empty()).then(|| spell(&clone.origin)),
        read_only: clone.read_only,
        created_unix_seconds: clone.created_unix_seconds,
        age_seconds: now.saturating_sub(clone.created_unix_seconds).try_into().unwrap_or(0),
        branch: clone.branch.map(|Branch { source, limit_bytes, expires_unix_seconds, labels }| Branch {
            source: spell(&source),
            limit_bytes,
            expires_unix_seconds,
            labels,
        }),
    });
    if arguments.json {
        return print_json(&Listing { clones: rows.collect() });
    }
    let cells = rows.map(|row| {
        let kind = if row.read_only {
            "snapshot"
        } else if row.branch.is_some() {
            "branch"
        } else {
            "clone"
        };
        let origin = row.origin.map_or("-".into(), |origin| origin.to_string());
        [
            row.path.to_string(),
            kind.into(),
            age(Duration::from_secs(row.age_seconds)),
            origin,
            row.branch.map(|branch| branch.terms(now)).unwrap_or_default(),
        ]
    });
    let cells: Vec<_> = cells.collect();
    if cells.iter().all(|[.., terms]| terms.is_empty()) {
        return print_table(
            ["PATH", "KIND", "AGE", "ORIGIN"],
            &[2],
            &Vec::from_iter(cells.into_iter().map(|[cells @ .., _]| cells)),
        );
    }
    print_table(["PATH", "KIND", "AGE", "ORIGIN", "TERMS"], &[2], &cells)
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
    branch: Option<Branch<OsString>>,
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
        let mut branches: HashMap<_, _> =
            context.volume.branches()?.into_iter().map(|branch| (branch.path.clone(), branch)).collect();
        let found = clones.into_iter().map(|clone| Found {
            branch: branches.remove(&clone.path).map(|branch| Branch {
                source: branch.source.into(),
                limit_bytes: branch.terms.limit_bytes,
                expires_unix_seconds: branch.terms.expires.map(|time| time.seconds),
                labels: branch.terms.labels,
            }),
            path: clone.path.into(),
            origin: clone.origin.into(),
            read_only: clone.read_only,
            created_unix_seconds: clone.created.seconds,
        });
        Ok(found.collect())
    }
}
