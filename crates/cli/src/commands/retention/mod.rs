//! The commands that take snapshots and keep them by rule.

mod bucket;
pub(super) mod directory;
pub(super) mod prune;
mod rules;
pub(super) mod snapshot;
mod verdict;

use std::fmt::{self, Display};

use pandofs_volume::Provenance;
use serde::{Deserialize, Serialize};

use super::label::uuid;
use crate::output::{SpelledPath, shown};

/// A snapshot's provenance as reports give it. It displays as its source.
#[derive(Serialize, Deserialize)]
pub(super) struct Taken {
    host: String,
    volume_uuid: String,
    /// From the root of that volume.
    source: SpelledPath,
    taken_unix_seconds: i64,
    utc_offset_seconds: i32,
}

impl From<&Provenance> for Taken {
    fn from(Provenance { source, taken, .. }: &Provenance) -> Self {
        Self {
            host: source.host.clone(),
            volume_uuid: uuid(source.volume),
            source: SpelledPath::new(&source.path),
            taken_unix_seconds: taken.time.seconds,
            utc_offset_seconds: taken.utc_offset_seconds,
        }
    }
}

impl Display for Taken {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", shown(&self.host), self.source)
    }
}
