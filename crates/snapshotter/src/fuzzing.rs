//! The fuzz target `snapshotter`: a line with a filter, and then a root's record with `KEY=VALUE` on each line.

use crate::filter::Filter;
use crate::{Labels, Limits, labels, record};

const RECORD: &str = "containerd.name=default/7/extract-1\ncontainerd.parent=base\ncontainerd.kind=active\n\
    containerd.created=2001-09-09T01:46:40.000000005Z\ncontainerd.updated=2001-09-09 01:46:41+01:00\n\
    containerd.label.containerd.io/snapshot/max-size=1024\ncontainerd.label.a.b=wéb\n\
    containerd.label.containerd.io/snapshot/uidmapping=0:1000:1,1:2000:9\n\
    containerd.label.containerd.io/snapshot/gidmapping=0:1000:1";

/// Inputs that are accepted.
pub fn samples() -> Vec<Vec<u8>> {
    let filters =
        [r#"kind==active, parent != "",labels.a.b"#, r#"labels."a.b"=="\u0077\xc3\251b",name~=/^def.*\/\\d|\n/"#];
    filters.map(|filter| format!("{filter}\n{RECORD}").into()).into()
}

/// Says whether the record is sound and passes the filter. A record that is read must come back when it is stored.
pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let filter = lines.next().unwrap_or_default().parse::<Filter>();
    let pairs = lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (key.to_owned(), value.to_owned()));
    let Some(info) = record::decode(&Labels::from_iter(pairs)) else { return false };
    assert_eq!(record::decode(&record::encode(&info)).as_ref(), Some(&info));

    let limits = Limits { default_bytes: Some(1), parse_size: |text| text.parse().map_err(|_| String::new()) };
    let passes = filter.is_ok_and(|filter| filter.matches(&info));
    passes & limits.of(&info).is_ok() & labels::id_map_options(&info.labels).is_ok()
}

#[test]
fn the_samples_are_accepted_and_no_missing_byte_causes_a_panic() {
    for sample in samples() {
        assert!(run(&sample), "{}", sample.escape_ascii());
        (0..sample.len()).for_each(|at| _ = run(&[&sample[..at], &sample[at + 1..]].concat()));
    }
}
