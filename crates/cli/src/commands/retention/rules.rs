//! The rules of `prune`, and the periods that they count.

use jiff::Timestamp;
use pandofs_volume::Provenance;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 24 * HOUR_SECONDS;

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Rules", allow_negative_numbers = true)]
pub(super) struct Rules {
    /// Keep the newest N; here and below, N may be `unlimited`
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) keep_last: Option<usize>,
    /// Keep the newest of each hour, for the last N hours that have any
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) keep_hourly: Option<usize>,
    /// Keep the newest of each day, for the last N days that have any
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) keep_daily: Option<usize>,
    /// Keep the newest of each week from Monday to Sunday, for the last N weeks that have any
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) keep_weekly: Option<usize>,
    /// Keep the newest of each month, for the last N months that have any
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) keep_monthly: Option<usize>,
    /// Keep the newest of each year, for the last N years that have any
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) keep_yearly: Option<usize>,
}

/// What a rule counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Unit {
    Snapshot,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

fn parse_count(text: &str) -> std::result::Result<usize, &'static str> {
    if text.eq_ignore_ascii_case("unlimited") {
        return Ok(usize::MAX);
    }
    text.parse().or(Err("write a count, such as 7, or `unlimited`"))
}

impl Rules {
    /// Those that keep anything.
    pub(super) fn counts(&self) -> impl Iterator<Item = (Unit, usize)> {
        let counts = [
            (Unit::Snapshot, self.keep_last),
            (Unit::Hour, self.keep_hourly),
            (Unit::Day, self.keep_daily),
            (Unit::Week, self.keep_weekly),
            (Unit::Month, self.keep_monthly),
            (Unit::Year, self.keep_yearly),
        ];
        counts.into_iter().filter_map(|(unit, count)| Some((unit, count.filter(|count| *count > 0)?)))
    }

    pub(super) fn require_any(&self) -> Result<()> {
        let refusal = || Failure::usage("no rule keeps anything, so nothing is removed");
        let advice = "give a rule with a count above zero, such as --keep-daily 7";
        self.counts().next().map(drop).ok_or_else(|| refusal().advice(advice))
    }
}

impl Unit {
    /// A number for the period in which a snapshot was taken, by the clock of that place and time. So no time zone
    /// matters here, and every machine agrees.
    pub(super) fn period(self, identity: u128, Provenance { taken, .. }: &Provenance) -> i128 {
        let local_seconds = taken.time.seconds + i64::from(taken.utc_offset_seconds);
        let day = local_seconds.div_euclid(DAY_SECONDS);
        let date = || {
            let time = Timestamp::from_second(local_seconds).expect("a provenance has a time that calendars show");
            jiff::tz::Offset::UTC.to_datetime(time).date()
        };
        match self {
            Self::Snapshot => identity.cast_signed(),
            // By its start in UTC, the hour that comes twice when summer time ends is two hours.
            Self::Hour => (taken.time.seconds - local_seconds.rem_euclid(HOUR_SECONDS)).into(),
            Self::Day => day.into(),
            // Day 0 was a Thursday.
            Self::Week => (day + 3).div_euclid(7).into(),
            Self::Month => i128::from(date().year()) * 12 + i128::from(date().month()),
            Self::Year => date().year().into(),
        }
    }
}
