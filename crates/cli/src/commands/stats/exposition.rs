//! Samples in Prometheus's text format, all with the label `mountpoint`.

use pandofs_fuse::RequestStatistics;
use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};

use crate::failure::Result;

type Labels<'a> = &'a [(&'a str, &'a str)];

pub(super) struct Exposition {
    mountpoint: String,
    families: Vec<MetricFamily>,
}

impl Exposition {
    pub(super) fn new(mountpoint: String) -> Self {
        Self { mountpoint, families: Vec::new() }
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str, labels: Labels, value: f64) {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        self.add(name, help, MetricType::GAUGE, labels).set_gauge(gauge);
    }

    pub(super) fn counter(&mut self, name: &str, help: &str, labels: Labels, count: u64) {
        let mut counter = Counter::default();
        counter.set_value(count as f64);
        self.add(name, help, MetricType::COUNTER, labels).set_counter(counter);
    }

    pub(super) fn latencies(&mut self, name: &str, help: &str, labels: Labels, requests: &RequestStatistics) {
        let buckets = requests.counts_below.iter().map(|(latency, count)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(latency.as_secs_f64());
            bucket.set_cumulative_count(*count);
            bucket
        });
        let mut histogram = Histogram::default();
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(requests.count);
        histogram.set_sample_sum(requests.total.as_secs_f64());
        self.add(name, help, MetricType::HISTOGRAM, labels).set_histogram(histogram);
    }

    fn add(&mut self, name: &str, help: &str, kind: MetricType, labels: Labels) -> &mut Metric {
        let name = format!("pandofs_{name}");
        let at = self.families.iter().position(|family| family.name() == name).unwrap_or_else(|| {
            let family = self.families.push_mut(MetricFamily::default());
            family.set_name(name);
            family.set_help(help.into());
            family.set_field_type(kind);
            self.families.len() - 1
        });
        let pairs =
            [("mountpoint", &*self.mountpoint)].into_iter().chain(labels.iter().copied()).map(|(name, value)| {
                let mut pair = LabelPair::default();
                pair.set_name(name.into());
                pair.set_value(value.into());
                pair
            });
        self.families[at].mut_metric().push_mut(Metric::from_label(pairs.collect()))
    }

    pub(super) fn text(&self) -> Result<String> {
        Ok(TextEncoder.encode_to_string(&self.families)?)
    }
}
