//! Which snapshots stay, and why. Nothing here looks at the present time, so a wrong clock cannot make all of them old.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;

use pandofs_volume::Provenance;
use serde::{Deserialize, Serialize};

use super::Taken;
use super::rules::{Rules, Unit};
use crate::failure::Failure;

/// A snapshot that `prune` may remove.
#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) name: OsString,
    pub(super) identity: u128,
    pub(super) provenance: Provenance,
    pub(super) pushed_to: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Reason {
    Rule(Unit),
    /// Some rule has not reached its count, so the history is to stay as long as it is.
    Oldest,
    /// It is the newest that some bucket has, so the next push there builds on it.
    PushBase,
    InUse,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) name: OsString,
    pub(super) identity: u128,
    pub(super) taken: Taken,
    /// It goes if there is none.
    pub(super) reasons: BTreeSet<Reason>,
}

/// The outcome of a prune.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pruned {
    pub(super) verdicts: Vec<Verdict>,
    /// Only a dry run measures this.
    pub(super) freed_bytes: Option<u64>,
    /// What went wrong once the snapshots were gone.
    pub(super) failure: Option<Failure>,
}

impl Reason {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rule(Unit::Snapshot) => "last",
            Self::Rule(Unit::Hour) => "hourly",
            Self::Rule(Unit::Day) => "daily",
            Self::Rule(Unit::Week) => "weekly",
            Self::Rule(Unit::Month) => "monthly",
            Self::Rule(Unit::Year) => "yearly",
            Self::Oldest => "oldest",
            Self::PushBase => "push-base",
            Self::InUse => "in-use",
        }
    }
}

impl Verdict {
    pub(super) fn keeps(&self) -> bool {
        !self.reasons.is_empty()
    }
}

/// A verdict on each candidate, source by source and the oldest first. Copies of one snapshot count once and share
/// their verdict. Every rule keeps the newest of each source, so there must be a rule.
///
/// Serials tell the true order if the clock has gone back, and the clock tells it if an image has been put back to an
/// earlier copy. Nothing tells which of the two has happened, so a snapshot stays if it would in either order.
pub(super) fn judge(mut candidates: Vec<Candidate>, rules: &Rules) -> Vec<Verdict> {
    assert!(rules.counts().next().is_some(), "with no rule, every snapshot would go");
    candidates.sort_by_cached_key(|Candidate { provenance, name, .. }| {
        (provenance.source.clone(), provenance.taken.time, provenance.serial, name.clone())
    });
    let mut verdicts = Vec::new();
    for series in candidates.chunk_by(|one, next| one.provenance.source == next.provenance.source) {
        let by_time = Vec::from_iter(series.iter().rev());
        let mut by_serial = by_time.clone();
        by_serial.sort_by_key(|candidate| Reverse(candidate.provenance.serial));
        let mut reasons = HashMap::<u128, BTreeSet<Reason>>::new();
        for (identity, reason) in [by_time, by_serial].iter().flat_map(|newest_first| kept(newest_first, rules)) {
            reasons.entry(identity).or_default().insert(reason);
        }
        verdicts.extend(series.iter().map(|Candidate { name, identity, provenance, .. }| Verdict {
            name: name.clone(),
            identity: *identity,
            taken: provenance.into(),
            reasons: reasons.get(identity).cloned().unwrap_or_default(),
        }));
    }
    verdicts
}

/// The identities to keep of one source's snapshots, each as often as there is a reason.
fn kept(newest_first: &[&Candidate], rules: &Rules) -> Vec<(u128, Reason)> {
    let (mut kept, mut buckets) = (Vec::new(), HashSet::new());
    for (unit, count) in rules.counts() {
        let mut periods = HashSet::new();
        let leaders = newest_first.iter().filter(|it| periods.insert(unit.period(it.identity, &it.provenance)));
        let leaders = Vec::from_iter(leaders.take(count).map(|leader| leader.identity));
        let oldest = newest_first.last().map(|oldest| oldest.identity).filter(|oldest| !leaders.contains(oldest));
        kept.extend(oldest.filter(|_| leaders.len() < count).map(|oldest| (oldest, Reason::Oldest)));
        kept.extend(leaders.into_iter().map(|leader| (leader, Reason::Rule(unit))));
    }
    for candidate in newest_first {
        let led = candidate.pushed_to.iter().filter(|bucket| buckets.insert(*bucket));
        kept.extend(led.map(|_| (candidate.identity, Reason::PushBase)));
    }
    kept
}

#[cfg(test)]
mod tests;
