//! `pandofs stats`.

mod exposition;
mod metrics;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

pub(super) use self::metrics::Expose;
use crate::call::{Context, Operation};
use crate::failure::{Failure, Result};
use crate::output::{print, print_json, print_table, rough_time};
use crate::place::Place;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs stats work
  pandofs stats --watch work
  pandofs stats --watch --interval 10 --json work >> stats.jsonl
  pandofs stats --prometheus work > work.tmp && mv work.tmp work.prom";

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show what a mount is doing: requests, latencies, cache and device traffic
///
/// Counts run from the start of the server. With --watch, each report after the first counts only its own interval;
/// percentiles and maxima always cover the server's whole life.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Report again and again, until interrupted
    #[arg(short, long)]
    watch: bool,
    /// The time between reports, in seconds or with a unit: ms, s or min
    #[arg(long, value_name = "TIME", default_value = "1", requires = "watch", value_parser = parse_interval)]
    interval: Duration,
    /// Print JSON, one report to a line
    #[arg(long)]
    json: bool,
    /// Print these figures, the space and the state of the volume in Prometheus's text format
    #[arg(long, conflicts_with_all = ["watch", "interval", "json"])]
    prometheus: bool,
    /// A directory of the mount
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

fn parse_interval(text: &str) -> std::result::Result<Duration, &'static str> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_seconds = match unit {
        "ms" => Some(0.001),
        "" | "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        _ => None,
    };
    let seconds = number.trim().parse::<f64>().ok().zip(unit_seconds).map(|(number, unit)| number * unit);
    let interval = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    interval.filter(|interval| !interval.is_zero()).ok_or("write a time above zero, such as 2, 500ms or 1min")
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    if arguments.prometheus {
        return metrics::run(&arguments.directory);
    }
    // The place is let go at once, so that a watcher does not keep the mount busy.
    let connection = Place::volume(&arguments.directory)?.connect(Access::Read)?;
    let mut previous = Statistics::default();
    loop {
        let current = connection.call(&Sample)?;
        let report = current.since(&previous);
        if arguments.json {
            print_json(&report)?;
        } else {
            if arguments.watch {
                print(if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" })?;
            }
            print_text(&report)?;
        }
        if !arguments.watch {
            return Ok(());
        }
        previous = current;
        thread::sleep(arguments.interval);
    }
}

fn print_text(report: &Statistics) -> Result<()> {
    let Statistics { cache, device, .. } = report;
    let time = |nanoseconds| rough_time(Duration::from_nanos(nanoseconds));
    let rows = report.requests.iter().map(|kind| {
        let [total, p50, p99, max] =
            [kind.total_nanoseconds, kind.p50_nanoseconds, kind.p99_nanoseconds, kind.max_nanoseconds].map(time);
        [kind.kind.clone(), kind.count.to_string(), kind.errors.to_string(), total, p50, p99, max]
    });
    let heading = ["REQUEST", "COUNT", "ERRORS", "TOTAL", "P50", "P99", "MAX"];
    print_table(heading, &[1, 2, 3, 4, 5, 6], &rows.collect::<Vec<_>>())?;
    let hit_rate = ratio(100 * cache.hits, cache.hits + cache.misses).map(|rate| format!(" ({rate:.1}% hits)"));
    let amplification = report.write_amplification.map(|factor| format!(", write amplification {factor:.2}"));
    print(format!(
        "\nCache     {} held, {} hits, {} misses{}",
        Size(cache.size_bytes),
        cache.hits,
        cache.misses,
        hit_rate.unwrap_or_default()
    ))?;
    print(format!("Read      {} in {} requests", Size(device.read_bytes), device.reads))?;
    print(format!(
        "Written   {} in {} requests, {} flushes",
        Size(device.written_bytes),
        device.writes,
        device.flushes
    ))?;
    print(format!("Accepted  {}{}", Size(report.accepted_bytes), amplification.unwrap_or_default()))?;
    print(format!("Merges    {} done, {} waiting", report.merges, Size(report.backlog_bytes)))?;
    print(format!("Memory    {} now, {} at most", Size(report.memory_bytes), Size(report.peak_memory_bytes)))
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| part as f64 / whole as f64)
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Statistics {
    requests: Vec<Requests>,
    cache: Cache,
    pub(super) device: Traffic,
    accepted_bytes: u64,
    /// Bytes written to the device for each byte accepted.
    write_amplification: Option<f64>,
    merges: u64,
    backlog_bytes: u64,
    memory_bytes: u64,
    peak_memory_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Requests {
    kind: String,
    count: u64,
    errors: u64,
    total_nanoseconds: u64,
    p50_nanoseconds: u64,
    p99_nanoseconds: u64,
    max_nanoseconds: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Cache {
    size_bytes: u64,
    hits: u64,
    misses: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Traffic {
    pub(super) reads: u64,
    pub(super) read_bytes: u64,
    writes: u64,
    written_bytes: u64,
    flushes: u64,
}

impl Statistics {
    /// What happened after `earlier`, with the busiest kinds of request first.
    fn since(&self, earlier: &Self) -> Self {
        let mut later = self.clone();
        // Counts start again if the server was restarted in between.
        let subtract = |count: &mut u64, earlier: u64| *count = count.saturating_sub(earlier);
        for kind in &mut later.requests {
            let Some(earlier) = earlier.requests.iter().find(|earlier| earlier.kind == kind.kind) else { continue };
            subtract(&mut kind.count, earlier.count);
            subtract(&mut kind.errors, earlier.errors);
            subtract(&mut kind.total_nanoseconds, earlier.total_nanoseconds);
        }
        later.requests.retain(|kind| kind.count != 0);
        later.requests.sort_by_key(|kind| std::cmp::Reverse(kind.total_nanoseconds));
        subtract(&mut later.cache.hits, earlier.cache.hits);
        subtract(&mut later.cache.misses, earlier.cache.misses);
        subtract(&mut later.device.reads, earlier.device.reads);
        subtract(&mut later.device.read_bytes, earlier.device.read_bytes);
        subtract(&mut later.device.writes, earlier.device.writes);
        subtract(&mut later.device.written_bytes, earlier.device.written_bytes);
        subtract(&mut later.device.flushes, earlier.device.flushes);
        subtract(&mut later.accepted_bytes, earlier.accepted_bytes);
        subtract(&mut later.merges, earlier.merges);
        later.write_amplification = ratio(later.device.written_bytes, later.accepted_bytes);
        later
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sample;

impl Operation for Sample {
    const NAME: &str = "stats";
    type Report = Statistics;

    fn run(self, context: &mut Context) -> Result<Statistics> {
        let nanoseconds = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        let requests = context.server.ok_or_else(not_mounted)?.statistics().into_iter().map(|kind| Requests {
            kind: kind.kind.into(),
            count: kind.count,
            errors: kind.errors,
            total_nanoseconds: nanoseconds(kind.total),
            p50_nanoseconds: nanoseconds(kind.p50),
            p99_nanoseconds: nanoseconds(kind.p99),
            max_nanoseconds: nanoseconds(kind.max),
        });
        let (stats, [memory_bytes, peak_memory_bytes]) = (context.volume.stats(), memory_bytes());
        Ok(Statistics {
            requests: requests.collect(),
            cache: Cache { size_bytes: stats.cache_bytes, hits: stats.cache_hits, misses: stats.cache_misses },
            device: Traffic {
                reads: stats.reads,
                read_bytes: stats.read_bytes,
                writes: stats.writes,
                written_bytes: stats.written_bytes,
                flushes: stats.flushes,
            },
            accepted_bytes: stats.accepted_bytes,
            write_amplification: ratio(stats.written_bytes, stats.accepted_bytes),
            merges: stats.merges,
            backlog_bytes: stats.backlog_bytes,
            memory_bytes,
            peak_memory_bytes,
        })
    }
}

fn not_mounted() -> Failure {
    Failure::new("is not mounted").advice("`pandofs info` describes a volume at rest")
}

/// This process's resident memory, now and at its peak.
fn memory_bytes() -> [u64; 2] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    ["VmRSS:", "VmHWM:"].map(|field| status_bytes(&status, field).unwrap_or(0))
}

fn status_bytes(status: &str, field: &str) -> Option<u64> {
    let kibibytes: u64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_read_as_people_type_them() {
        for (text, milliseconds) in [("2", 2000), ("0.5S", 500), ("250 ms", 250), ("1m", 60_000), ("2Min", 120_000)] {
            assert_eq!(parse_interval(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "0", "-1", "s", "1h", "inf", "1ss"] {
            assert!(parse_interval(text).is_err(), "{text}");
        }
    }
}
