//! Counts and latencies of requests, by kind.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::protocol::Opcode;

/// Each power of two is split into 2³ buckets, so a percentile is at most an eighth too high.
const PRECISION_BITS: u32 = 3;
const BUCKETS: usize = bucket_of(u64::MAX) + 1;

/// One kind of request since mounting. Latencies run from taking a request to having its answer, so they leave out
/// the kernel's share.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestStatistics {
    /// The kernel's name for the request, such as `lookup`.
    pub kind: &'static str,
    /// How many were served.
    pub count: u64,
    /// How many of them failed.
    pub errors: u64,
    /// The sum of their latencies.
    pub total: Duration,
    /// The median latency.
    pub p50: Duration,
    /// The latency that 99 in 100 stayed within.
    pub p99: Duration,
    /// The worst latency.
    pub max: Duration,
    /// For latencies from 4 µs to 17 s, each four times the one before, how many requests took less.
    pub counts_below: Vec<(Duration, u64)>,
}

pub(crate) struct Statistics(Box<[Histogram]>);

struct Histogram {
    errors: AtomicU64,
    total_nanoseconds: AtomicU64,
    max_nanoseconds: AtomicU64,
    counts: [AtomicU64; BUCKETS],
}

impl Default for Statistics {
    fn default() -> Self {
        let empty = |_| Histogram {
            errors: 0.into(),
            total_nanoseconds: 0.into(),
            max_nanoseconds: 0.into(),
            counts: [const { AtomicU64::new(0) }; BUCKETS],
        };
        Self(Opcode::NAMES.iter().map(empty).collect())
    }
}

impl Statistics {
    pub(crate) fn record(&self, opcode: Opcode, latency: Duration, failed: bool) {
        let (histogram, nanoseconds) = (&self.0[opcode as usize], latency.as_nanos() as u64);
        histogram.counts[bucket_of(nanoseconds)].fetch_add(1, Relaxed);
        histogram.total_nanoseconds.fetch_add(nanoseconds, Relaxed);
        if nanoseconds > histogram.max_nanoseconds.load(Relaxed) {
            histogram.max_nanoseconds.fetch_max(nanoseconds, Relaxed);
        }
        if failed {
            histogram.errors.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn report(&self) -> Vec<RequestStatistics> {
        let kinds = self.0.iter().zip(Opcode::NAMES).map(|(histogram, kind)| histogram.report(kind));
        kinds.filter(|kind| kind.count > 0).collect()
    }
}

impl Histogram {
    fn report(&self, kind: &'static str) -> RequestStatistics {
        let mut count = 0;
        let running_counts = self.counts.each_ref().map(|bucket| {
            count += bucket.load(Relaxed);
            count
        });
        let max = Duration::from_nanos(self.max_nanoseconds.load(Relaxed));
        let percentile = |percent: u64| {
            let bucket = running_counts.partition_point(|&below| below * 100 < count * percent);
            Duration::from_nanos(upper_bound(bucket)).min(max)
        };
        let (errors, total) = (self.errors.load(Relaxed), Duration::from_nanos(self.total_nanoseconds.load(Relaxed)));
        // A bucket starts at each power of two, so these counts are exact.
        let bounds = (12..=34).step_by(2).map(|power| 1 << power);
        let counts_below =
            bounds.map(|bound| (Duration::from_nanos(bound), running_counts[bucket_of(bound) - 1])).collect();
        RequestStatistics { kind, count, errors, total, p50: percentile(50), p99: percentile(99), max, counts_below }
    }
}

const fn bucket_of(nanoseconds: u64) -> usize {
    let shift = (nanoseconds | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((shift as usize) << PRECISION_BITS) + (nanoseconds >> shift) as usize
}

/// The largest value that falls into a bucket.
fn upper_bound(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    let leading_bits = (bucket - (shift << PRECISION_BITS)) as u64;
    leading_bits << shift | ((1 << shift) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_cover_every_value_within_an_eighth() {
        for value in (0..5000).chain((0..64).map(|shift| u64::MAX >> shift)) {
            let bound = upper_bound(bucket_of(value));
            assert!(value <= bound && bound - value <= value / 8, "{value} is bounded by {bound}");
        }
    }

    #[test]
    fn percentiles_follow_the_latencies() {
        let statistics = Statistics::default();
        for microseconds in 1..=1000 {
            statistics.record(Opcode::Read, Duration::from_micros(microseconds), microseconds % 100 == 0);
        }
        let [read] = &statistics.report()[..] else { panic!("only one kind was recorded") };
        assert_eq!((read.kind, read.count, read.errors), ("read", 1000, 10));
        assert_eq!((read.total.as_micros(), read.max.as_micros()), (500_500, 1000));
        let counts = Vec::from_iter(read.counts_below.iter().map(|(bound, count)| (bound.as_micros(), *count)));
        assert_eq!(counts[..5], [(4, 4), (16, 16), (65, 65), (262, 262), (1048, 1000)]);
        assert!((500..=562).contains(&read.p50.as_micros()) && (990..=1000).contains(&read.p99.as_micros()));
    }
}
