//! What containerd knows of a root, as the labels of its tree. `docs/containers.md` describes them.

use crate::Labels;
use crate::messages::{Info, Kind, Timestamp};

const NAME: &str = "containerd.name";
const PARENT: &str = "containerd.parent";
const KIND: &str = "containerd.kind";
const CREATED: &str = "containerd.created";
const UPDATED: &str = "containerd.updated";
/// Comes before the key of each of containerd's own labels.
const LABEL: &str = "containerd.label.";

impl Kind {
    /// As records and filters spell it.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Kind::Unknown => "unknown",
            Kind::View => "view",
            Kind::Active => "active",
            Kind::Committed => "committed",
        }
    }
}

pub(crate) fn encode(info: &Info) -> Labels {
    let time = |time: Option<Timestamp>| time.unwrap_or_default().to_string();
    let fields = [
        (NAME, info.name.clone()),
        (PARENT, info.parent.clone()),
        (KIND, info.kind().word().into()),
        (CREATED, time(info.created)),
        (UPDATED, time(info.updated)),
    ];
    let labels = info.labels.iter().map(|(key, value)| (format!("{LABEL}{key}"), value.clone()));
    fields.into_iter().map(|(key, value)| (key.into(), value)).chain(labels).collect()
}

/// `None` for a tree that the snapshotter did not make.
pub(crate) fn decode(record: &Labels) -> Option<Info> {
    let word = record.get(KIND)?;
    let labels = record.iter().filter_map(|(key, value)| Some((key.strip_prefix(LABEL)?.into(), value.clone())));
    Some(Info {
        name: record.get(NAME)?.clone(),
        parent: record.get(PARENT)?.clone(),
        kind: [Kind::View, Kind::Active, Kind::Committed].into_iter().find(|kind| kind.word() == word)?.into(),
        created: Some(record.get(CREATED)?.parse().ok()?),
        updated: Some(record.get(UPDATED)?.parse().ok()?),
        labels: labels.collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_record_keeps_its_meaning() {
        let record = [
            ("containerd.name", "default/7/web"),
            ("containerd.parent", ""),
            ("containerd.kind", "active"),
            ("containerd.created", "2001-09-09T01:46:40.000000005Z"),
            ("containerd.updated", "2001-09-09T01:46:41Z"),
            ("containerd.label.containerd.name", "a label"),
        ];
        let record = Labels::from(record.map(|(key, value)| (key.into(), value.into())));
        let info = Info {
            name: "default/7/web".into(),
            parent: String::new(),
            kind: Kind::Active.into(),
            created: Some(Timestamp { seconds: 1_000_000_000, nanos: 5 }),
            updated: Some(Timestamp { seconds: 1_000_000_001, nanos: 0 }),
            labels: [("containerd.name".into(), "a label".into())].into(),
        };
        assert_eq!(encode(&info), record);
        assert_eq!(decode(&record), Some(info));
        assert_eq!(decode(&Labels::new()), None);
    }
}
