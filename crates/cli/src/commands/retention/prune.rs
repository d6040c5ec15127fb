//! `pandofs prune`.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::Offset;
use pandofs_bucket::Location;
use serde::Serialize;

use super::rules::Rules;
use super::verdict::Verdict;
use super::{Taken, bucket, directory};
use crate::commands::backups::store::StoreArguments;
use crate::failure::{Failure, Result};
use crate::output::{SpelledPath, counted, note, print, print_json, print_table, shown};
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs prune --dry-run --keep-daily 7 work/snapshots
  pandofs prune --keep-hourly 24 --keep-daily 7 --keep-weekly 4 work/snapshots
  pandofs prune --keep-daily 30 --keep-monthly unlimited s3://backups/web1";

/// Remove the snapshots that no rule keeps
///
/// It touches only what `pandofs snapshot` made, and copies of that. Each source is counted apart, and a snapshot stays
/// if any rule keeps it. The newest of each source always stays, and so do the base of the next push and whatever is in use.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Remove nothing; say what would go, and how much space that would free
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Say what went, and why the others stay
    #[arg(short, long)]
    verbose: bool,
    /// Say that in JSON
    #[arg(long)]
    json: bool,
    /// The directory whose entries they are, or a bucket, or a folder in one
    #[arg(value_name = "DIR|s3://BUCKET[/FOLDER]")]
    target: PathBuf,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    store: StoreArguments,
}

#[derive(Serialize)]
struct Report<'a> {
    snapshots: Vec<Row<'a>>,
    freed_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Row<'a> {
    path: SpelledPath,
    provenance: &'a Taken,
    keep: bool,
    reasons: Vec<&'static str>,
}

pub(crate) fn run(Arguments { dry_run, verbose, json, target, rules, store }: Arguments) -> Result<()> {
    rules.require_any()?;
    let is_url = target.as_os_str().as_bytes().get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"s3://"));
    let text = || target.to_str().ok_or_else(|| Failure::usage("a name in a bucket must be UTF-8"));
    let location = is_url.then(|| text()?.parse::<Location>().map_err(Failure::usage)).transpose();
    let (root, pruned) = match location.map_err(|failure| failure.about(shown(&target)))? {
        Some(location) => {
            (format!("s3://{}", location.bucket).into(), bucket::prune(&store, &location, &rules, dry_run)?)
        }
        None => (target.clone(), directory::prune(&target, rules, dry_run)?),
    };
    if pruned.verdicts.is_empty() {
        note(format!("{}: holds no snapshot that `pandofs snapshot` made", shown(&target)));
    }

    let rows = pruned.verdicts.iter().map(|verdict @ Verdict { name, taken, reasons, .. }| Row {
        path: SpelledPath::new(root.join(name)),
        provenance: taken,
        keep: verdict.keeps(),
        reasons: reasons.iter().map(|reason| reason.name()).collect(),
    });
    let report = Report { snapshots: rows.collect(), freed_bytes: pruned.freed_bytes };
    if json {
        print_json(&report)?;
    } else if dry_run || verbose {
        print_text(&report)?;
    }
    pruned.failure.map_or(Ok(()), Err)
}

fn print_text(Report { snapshots, freed_bytes }: &Report) -> Result<()> {
    let cells = snapshots.iter().map(|Row { path, provenance, keep, reasons }| {
        let action = if *keep { "keep" } else { "remove" };
        Ok([action.into(), path.to_string(), provenance.to_string(), local_time(provenance)?, reasons.join(", ")])
    });
    print_table(["ACTION", "SNAPSHOT", "SOURCE", "TAKEN", "REASONS"], &[], &cells.collect::<Result<Vec<_>>>()?)?;
    let kept = snapshots.iter().filter(|row| row.keep).count();
    let removed = counted((snapshots.len() - kept) as u64, "snapshot", "snapshots");
    match freed_bytes {
        Some(bytes) => print(format!("Would remove {removed}, keep {kept} and free {}", Size(*bytes))),
        None => print(format!("Removed {removed} and kept {kept}")),
    }
}

fn local_time(taken: &Taken) -> Result<String> {
    let zone = Offset::from_seconds(taken.utc_offset_seconds)?.to_time_zone();
    Ok(Timestamp::from_second(taken.taken_unix_seconds)?
        .to_zoned_datetime(zone)
        .strftime("%a %Y-%m-%d %H:%M %z")
        .to_string())
}
