//! `pandofs list`.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pandofs_volume::{Access, Timestamp};
use serde::{Deserialize, Serialize};

use super::branches::branch::parse_label;
use super::retention::Taken;
use crate::call::{Context, Operation};
use crate::failure::Result;
use crate::output::{SpelledPath, age, print_json, print_table, rough_time, shown};
use crate::place::{Address, Place};
use crate::progress::Meter;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs list work
  pandofs list --space work
  pandofs list --json work/snapshots
  pandofs list --label job=42 work
  pandofs list work.img";

/// List clones, branches and snapshots
///
/// The origin is the path that was cloned, as it was named then. A tree that was imported or received has none.
///
/// With --space, EXCLUSIVE is what a tree alone holds, which removing it would free. ADDED is what has been written in a
/// clone or branch since it was made, and for a snapshot, what it has gained over the previous one of its origin.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show what each tree alone holds, and what it has added
    #[arg(long)]
    space: bool,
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
    provenance: Option<Taken>,
    space: Option<Space>,
}

#[derive(Serialize, Deserialize)]
struct Space {
    exclusive_bytes: u64,
    added_bytes: Option<u64>,
}

impl Row {
    fn cells(&self, now: i64) -> Vec<String> {
        let kind = match self {
            Self { read_only: true, .. } => "snapshot",
            Self { branch: Some(_), .. } => "branch",
            _ => "clone",
        };
        let mut cells = vec![self.path.to_string(), kind.into(), age(Duration::from_secs(self.age_seconds))];
        let sizes = self.space.iter().flat_map(|space| [Some(space.exclusive_bytes), space.added_bytes]);
        cells.extend(sizes.map(|bytes| bytes.map_or("-".into(), |bytes| Size(bytes).to_string())));
        let origin =
            self.origin.as_ref().map(ToString::to_string).or(self.provenance.as_ref().map(ToString::to_string));
        cells.push(origin.unwrap_or("-".into()));
        cells.push(self.branch.as_ref().map(|branch| branch.terms(now)).unwrap_or_default());
        cells
    }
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
    let list = ListClones { below, with_space: arguments.space };
    let mut clones = place.connect(Access::Read)?.watch(&list, &Meter::waiting("Listing"))?;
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
        provenance: clone.provenance,
        space: clone.space,
    });
    if arguments.json {
        return print_json(&Listing { clones: rows.collect() });
    }
    let rows: Vec<_> = rows.collect();
    let has_terms = rows.iter().filter_map(|row| row.branch.as_ref()).any(|branch| !branch.terms(now).is_empty());
    let sizes = ["EXCLUSIVE", "ADDED"].into_iter().filter(|_| arguments.space);
    let heading =
        ["PATH", "KIND", "AGE"].into_iter().chain(sizes).chain(["ORIGIN"]).chain(has_terms.then_some("TERMS"));
    let numeric: &[_] = if arguments.space { &[2, 3, 4] } else { &[2] };
    print_table(heading, numeric, &Vec::from_iter(rows.iter().map(|row| row.cells(now))))
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListClones {
    below: Option<Address>,
    with_space: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Found {
    path: OsString,
    origin: OsString,
    read_only: bool,
    created_unix_seconds: i64,
    branch: Option<Branch<OsString>>,
    provenance: Option<Taken>,
    space: Option<Space>,
}

impl Operation for ListClones {
    const NAME: &str = "list";
    type Report = Vec<Found>;

    fn run(self, context: &mut Context) -> Result<Vec<Found>> {
        if self.with_space {
            context.volume.seal()?;
        }
        let (view, path) = match &self.below {
            Some(below) => context.observe_one(below)?,
            None => (context.volume.view(), "/".into()),
        };
        let clones = view.clones(&path)?;
        let mut spaces = self.with_space.then(|| view.space_of_clones(&path)).transpose()?.into_iter().flatten();
        let mut branches: HashMap<_, _> =
            context.volume.branches()?.into_iter().map(|branch| (branch.path.clone(), branch)).collect();
        let found = clones.into_iter().map(|clone| Found {
            branch: branches.remove(&clone.path).map(|branch| Branch {
                source: branch.source.into(),
                limit_bytes: branch.terms.limit_bytes,
                expires_unix_seconds: branch.terms.expires.map(|time| time.seconds),
                labels: branch.terms.labels,
            }),
            provenance: clone.provenance.as_ref().map(Taken::from),
            space: spaces.next().map(|it| Space { exclusive_bytes: it.exclusive_bytes, added_bytes: it.added_bytes }),
            path: clone.path.into(),
            origin: clone.origin.into(),
            read_only: clone.read_only,
            created_unix_seconds: clone.created.seconds,
        });
        Ok(found.collect())
    }
}
