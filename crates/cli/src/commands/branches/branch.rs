//! `pandofs branch`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pandofs_volume::{Access, BranchTerms, Error, Kind};
use serde::{Deserialize, Serialize};

use crate::call::{Claim, Context, Operation};
use crate::commands::destination;
use crate::failure::{About, Failure, Result};
use crate::place::{Address, Place};
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs branch work/project work/attempt
  pandofs branch --limit 10G --expire '7 days' --label job=42 work/project work/jobs/42";

/// Clone a directory, and remember where the clone started
///
/// `pandofs diff`, `reset` and `merge` then work from that start, however SRC moves on. The branch keeps the space of
/// its start until it is removed.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The most that programs may add to the branch
    #[arg(long, value_name = "SIZE")]
    limit: Option<Size>,
    /// Have the server remove the branch after this long, once nothing uses it
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    expire: Option<Duration>,
    /// A note that `pandofs list` shows and selects by
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// The directory to branch from
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// The branch's own name, in the same volume; it may be an empty directory
    #[arg(value_name = "DST")]
    destination: PathBuf,
}

fn parse_time(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = humantime::parse_duration(&text.to_lowercase()).ok();
    duration.filter(|duration| !duration.is_zero()).ok_or("write a time above zero, such as 90s, 2h or '7 days'")
}

pub(crate) fn parse_label(text: &str) -> std::result::Result<(String, String), &'static str> {
    let label = text.split_once('=').filter(|(key, _)| !key.is_empty());
    label.map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let (source, destination) = (Place::followed(&arguments.source)?, Place::target(&arguments.destination)?);
    source.require_same_volume(&destination)?;
    let connection = source.connect(Access::Write)?;
    connection.call(&MakeBranches {
        pairs: vec![(source.address(), destination.address())],
        limit_bytes: arguments.limit.map(|Size(bytes)| bytes),
        lifetime: arguments.expire,
        labels: arguments.label.into_iter().collect(),
    })?;
    connection.close()
}

/// Branches each source to its destination, all at one instant.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MakeBranches {
    pub(crate) pairs: Vec<(Address, Address)>,
    pub(crate) limit_bytes: Option<u64>,
    pub(crate) lifetime: Option<Duration>,
    pub(crate) labels: BTreeMap<String, String>,
}

impl Operation for MakeBranches {
    const NAME: &str = "branch";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(
            self.pairs
                .iter()
                .flat_map(|(source, destination)| [Claim::Copy(source), Claim::Change(destination)])
                .collect(),
        )
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let (mut sources, Some((_, subject))) = (Vec::new(), self.pairs.first()) else { return Ok(()) };
        for (source, destination) in &self.pairs {
            let found = context.volume.metadata_at(&source.path()).about(source)?;
            if found.kind != Kind::Directory {
                return Err(Failure::new("is not a directory").advice("use `pandofs clone` for a file").about(source));
            }
            sources.push(found.node());
            destination::require_directory(context.site, destination)?;
        }
        let destinations = Vec::from_iter(self.pairs.iter().map(|(_, destination)| destination));
        let _no_new_jobs = destination::require_replaceable(context.site, &destinations, false)?;
        let expires = self.lifetime.and_then(|lifetime| SystemTime::now().checked_add(lifetime));
        let terms =
            BranchTerms { limit_bytes: self.limit_bytes, expires: expires.map(Into::into), labels: self.labels };
        context.server.filter(|_| terms.limit_bytes.is_some()).inspect(|server| server.enforce_limits());

        let pairs = Vec::from_iter(self.pairs.iter().map(|(source, destination)| (source.path(), destination.path())));
        let frozen = context.freeze(&sources)?;
        let made = context.volume.branch(&pairs, &terms);
        drop(frozen);
        let stale = made.map_err(|error| match error {
            Error::Exists => Failure::from(error).advice("give the branch's own name, or that of an empty directory"),
            error => error.into(),
        });
        let stale = stale.about(subject)?;
        context.expiry.zip(expires).inspect(|(expiry, time)| expiry.look_at(*time));
        context.commit(stale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_type_them() {
        for (text, seconds) in [("90s", 90), ("2H", 7200), ("7 days", 604_800), ("1h 30m", 5400), ("1.5h", 5400)] {
            assert_eq!(parse_time(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        ["", "0s", "-1h", "7", "soon"].into_iter().for_each(|text| assert!(parse_time(text).is_err(), "{text}"));
    }
}
