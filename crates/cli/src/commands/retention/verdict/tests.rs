//! The rules, over calendars and clocks that misbehave.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use pandofs_volume::{LocalTime, SnapshotSource};

use super::*;

const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

/// The snapshots that one machine takes at these moments, in this order. Each is named for its local time.
fn taken_at(zone: &str, times: impl IntoIterator<Item = Timestamp>) -> Vec<Candidate> {
    let (zone, source) =
        (TimeZone::posix(zone).unwrap(), SnapshotSource { host: "a".into(), path: "/p".into(), volume: 1 });
    let candidate = |(serial, time): (u64, Timestamp)| {
        let local = time.to_zoned_datetime(zone.clone());
        let time = pandofs_volume::Timestamp { seconds: time.as_second(), nanoseconds: 0 };
        let taken = LocalTime { time, utc_offset_seconds: local.offset().seconds() };
        let provenance = Provenance { source: source.clone(), serial, taken };
        let name = local.strftime("%y-%m-%d %H:%M").to_string().into();
        Candidate { name, identity: serial.into(), provenance, pushed_to: BTreeSet::new() }
    };
    (0..).zip(times).map(candidate).collect()
}

fn every(minutes: i64, first: &str, count: i64) -> impl Iterator<Item = Timestamp> + use<> {
    let first: Timestamp = format!("{first}:00Z").parse().unwrap();
    (0..count).map(move |step| first + SignedDuration::from_mins(step * minutes))
}

fn rules(text: &str) -> Rules {
    let command = <Rules as clap::Args>::augment_args(clap::Command::new("prune").no_binary_name(true));
    clap::FromArgMatches::from_arg_matches(&command.get_matches_from(text.split(' '))).unwrap()
}

fn survivors(candidates: &[Candidate], text: &str) -> Vec<String> {
    let verdicts = judge(candidates.to_vec(), &rules(text)).into_iter();
    verdicts.filter(Verdict::keeps).map(|verdict| verdict.name.into_string().unwrap()).collect()
}

#[test]
fn rules_overlap_and_each_keeps_the_newest_of_its_periods() {
    // The last is of Friday, 2 January. Its week began in the old year.
    let days = taken_at("UTC0", every(24 * 60, "2025-10-01T03:00", 94));
    let expected =
        ["25-11-30", "25-12-21", "25-12-28", "25-12-31", "26-01-01", "26-01-02"].map(|day| format!("{day} 03:00"));
    assert_eq!(survivors(&days, "--keep-daily 2 --keep-weekly 3 --keep-monthly 3"), expected);
    assert_eq!(survivors(&days, "--keep-yearly 2"), ["25-12-31 03:00", "26-01-02 03:00"]);
    assert_eq!(survivors(&days, "--keep-last 2 --keep-daily 0"), ["26-01-01 03:00", "26-01-02 03:00"]);
    assert_eq!(survivors(&days, "--keep-daily unlimited").len(), 94);
}

#[test]
fn the_oldest_stays_until_every_rule_has_its_count() {
    let hours = taken_at("UTC0", every(60, "2026-01-01T00:00", 30));
    assert_eq!(survivors(&hours, "--keep-daily 3"), ["26-01-01 00:00", "26-01-01 23:00", "26-01-02 05:00"]);
    assert_eq!(survivors(&hours, "--keep-daily 2"), ["26-01-01 23:00", "26-01-02 05:00"]);
}

#[test]
fn periods_without_a_snapshot_do_not_count() {
    let times = every(12 * 60, "2019-05-01T00:00", 6).chain(every(60, "2026-01-01T00:00", 2));
    assert_eq!(
        survivors(&taken_at("UTC0", times), "--keep-daily 3"),
        ["19-05-02 12:00", "19-05-03 12:00", "26-01-01 01:00"]
    );
}

#[test]
fn days_end_at_local_midnight_on_both_sides_of_daylight_saving() {
    let spring = taken_at(BERLIN, every(30, "2026-03-27T12:00", 132));
    assert_eq!(survivors(&spring, "--keep-daily 3"), ["26-03-28 23:30", "26-03-29 23:30", "26-03-30 07:30"]);
    let autumn = taken_at(BERLIN, every(30, "2026-10-23T12:00", 132));
    assert_eq!(survivors(&autumn, "--keep-daily 3"), ["26-10-24 23:30", "26-10-25 23:30", "26-10-26 06:30"]);
}

#[test]
fn an_hour_that_is_skipped_is_not_missed_and_one_that_repeats_counts_twice() {
    let spring = taken_at(BERLIN, every(30, "2026-03-28T22:00", 8));
    assert_eq!(survivors(&spring, "--keep-hourly 3"), ["26-03-29 00:30", "26-03-29 01:30", "26-03-29 03:30"]);
    let autumn = taken_at(BERLIN, every(30, "2026-10-24T22:00", 10));
    assert_eq!(survivors(&autumn, "--keep-hourly 3"), ["26-10-25 02:30", "26-10-25 02:30", "26-10-25 03:30"]);
    let india = taken_at("IST-5:30", every(20, "2026-01-01T00:00", 6));
    assert_eq!(survivors(&india, "--keep-hourly 2"), ["26-01-01 06:50", "26-01-01 07:10"]);
}

#[test]
fn the_true_newest_stay_after_the_clock_went_back() {
    let times = every(60, "2026-01-01T00:00", 5).chain(every(60, "1970-01-01T00:00", 3));
    let expected = ["70-01-01 01:00", "70-01-01 02:00", "26-01-01 03:00", "26-01-01 04:00"];
    assert_eq!(survivors(&taken_at("UTC0", times), "--keep-hourly 2"), expected);
}

#[test]
fn snapshots_from_the_future_push_out_no_later_ones() {
    let times = every(60, "2099-01-01T00:00", 3).chain(every(60, "2026-01-01T00:00", 4));
    let expected = ["26-01-01 02:00", "26-01-01 03:00", "99-01-01 01:00", "99-01-01 02:00"];
    assert_eq!(survivors(&taken_at("UTC0", times), "--keep-last 2"), expected);
}

#[test]
fn the_newest_stay_after_the_image_was_put_back() {
    let mut hours = taken_at("UTC0", every(60, "2026-01-01T00:00", 8));
    hours[6..].iter_mut().for_each(|later| later.provenance.serial -= 5);
    assert_eq!(survivors(&hours, "--keep-last 1"), ["26-01-01 05:00", "26-01-01 07:00"]);
}

#[test]
fn each_host_volume_and_path_is_counted_apart() {
    let mut hours = taken_at("UTC0", every(60, "2026-01-01T00:00", 5));
    hours[0].provenance.source.host = "b".into();
    hours[1].provenance.source.volume = 2;
    hours[2].provenance.source.path = "/q".into();
    let kept = survivors(&hours, "--keep-last 1");
    assert!(kept.len() == 4 && !kept.contains(&"26-01-01 03:00".into()), "{kept:?}");
}

#[test]
fn copies_count_once_and_each_bucket_keeps_its_base() {
    let mut hours = taken_at("UTC0", every(60, "2026-01-01T00:00", 6));
    hours.push(Candidate { name: "copy".into(), ..hours[5].clone() });
    for (at, bucket) in [(0, "near"), (1, "far"), (2, "near")] {
        hours[at].pushed_to.insert(bucket.into());
    }
    let expected = ["26-01-01 01:00", "26-01-01 02:00", "26-01-01 04:00", "26-01-01 05:00", "copy"];
    assert_eq!(survivors(&hours, "--keep-last 2"), expected);
}

/// This is what makes a prune safe to kill, to repeat, and to run twice at once.
#[test]
fn a_prune_that_stopped_anywhere_ends_the_same_when_it_is_run_again() {
    for seed in 0..300 {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), 1_774_000_000);
        let times = Vec::from_iter((0..random.usize(1..60)).map(|_| {
            let step = random.choice([1, 1800, 50_000, 900_000, 20_000_000]).unwrap();
            now += random.i64(-step / 4..=step);
            Timestamp::from_second(now).unwrap()
        }));
        let mut candidates = taken_at(BERLIN, times);
        let units = ["last", "hourly", "daily", "weekly", "monthly", "yearly"].map(|unit| (unit, random.usize(..5)));
        let text =
            units.map(|(unit, count)| format!("--keep-{unit} {}", count.max((unit == "daily").into()))).join(" ");
        let kept = |candidates: &[Candidate]| {
            let verdicts = judge(candidates.to_vec(), &rules(&text)).into_iter();
            BTreeSet::from_iter(verdicts.filter(Verdict::keeps).map(|verdict| verdict.identity))
        };
        let first = kept(&candidates);
        assert!(first.contains(&candidates.last().unwrap().identity), "seed {seed}");
        candidates.retain(|candidate| first.contains(&candidate.identity) || random.bool());
        assert_eq!(kept(&candidates), first, "seed {seed}");
    }
}
