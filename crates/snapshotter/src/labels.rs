//! The labels that ask something of the snapshotter: a size limit, and id maps.

use crate::messages::{Info, Kind};
use crate::{Error, Labels, Result};

const MAX_SIZE: &str = "containerd.io/snapshot/max-size";
/// Each label, and the mount option in which containerd takes it back.
const ID_MAPS: [(&str, &str); 2] =
    [("containerd.io/snapshot/uidmapping", "uidmap"), ("containerd.io/snapshot/gidmapping", "gidmap")];
/// How containerd's key starts for a root that it unpacks a layer into.
const UNPACKING: &str = "extract-";

/// How roots get their size limits.
pub struct Limits {
    /// The limit of a container whose labels give none.
    pub default_bytes: Option<u64>,
    /// Reads the label, or says how to write it.
    pub parse_size: fn(&str) -> std::result::Result<u64, String>,
}

impl Limits {
    pub(crate) fn of(&self, info: &Info) -> Result<Option<u64>> {
        // containerd puts its namespace and a number before each key.
        let is_layer = info.name.splitn(3, '/').last().is_some_and(|key| key.starts_with(UNPACKING));
        match info.labels.get(MAX_SIZE) {
            _ if info.kind() != Kind::Active => Ok(None),
            None => Ok(self.default_bytes.filter(|_| !is_layer)),
            Some(text) => match (self.parse_size)(text) {
                Ok(bytes) => Ok((bytes > 0).then_some(bytes)),
                Err(advice) => Err(Error::Invalid(format!("the label {MAX_SIZE} is {text:?}; {advice}"))),
            },
        }
    }
}

/// The options that have containerd map the ids of a mount.
pub(crate) fn id_map_options(labels: &Labels) -> Result<Vec<String>> {
    let is_range = |range: &str| range.split(':').map(|number| number.parse::<u32>().is_ok()).eq([true; 3]);
    let option = |(label, option): (&str, &str)| match labels.get(label) {
        Some(map) if map.split(',').all(is_range) => Ok(format!("{option}={map}")),
        Some(map) => {
            Err(format!("the label {label} is {map:?}; write CONTAINER_ID:HOST_ID:COUNT, with commas between"))
        }
        // With one map alone, containerd would silently apply neither.
        None => Err(format!("the label {label} is missing; users and groups are mapped together")),
    };
    let is_mapped = ID_MAPS.iter().any(|(label, _)| labels.contains_key(*label));
    ID_MAPS.into_iter().filter(|_| is_mapped).map(|map| option(map).map_err(Error::Invalid)).collect()
}

/// As in containerd, a label with an empty value is no label.
pub(crate) fn without_empty(mut labels: Labels) -> Labels {
    labels.retain(|_, value| !value.is_empty());
    labels
}

/// The labels after an update of `fields`, or of all if it names none.
pub(crate) fn updated(mut labels: Labels, new: Labels, fields: &[String]) -> Result<Labels> {
    if fields.is_empty() {
        return Ok(without_empty(new));
    }
    for field in fields {
        match field.strip_prefix("labels.") {
            Some(key) => _ = labels.insert(key.into(), new.get(key).cloned().unwrap_or_default()),
            None if field == "labels" => labels.clone_from(&new),
            None => return Err(Error::Invalid(format!("the field {field:?} cannot be updated; only labels can"))),
        }
    }
    Ok(without_empty(labels))
}
