//! What an import or export did.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::entry::{Body, data_bytes};

/// What an import or export did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Entries of every kind that were moved.
    pub entries: u64,
    /// File data that was moved, without holes.
    pub data_bytes: u64,
    /// Layers of an OCI image that the volume already had. Their entries and data are not counted.
    pub reused_layers: u64,
    /// What could not be kept, in sentences for the user.
    pub warnings: Vec<String>,
}

impl Summary {
    pub(crate) fn count(&mut self, body: &Body) {
        self.entries += 1;
        if let Body::File { extents, .. } = body {
            self.data_bytes += data_bytes(extents);
        }
    }
}

/// Gathers what could not be kept into one warning for each cause.
#[derive(Default)]
pub(crate) struct Omissions(BTreeMap<&'static str, (u64, PathBuf)>);

impl Omissions {
    pub(crate) fn note(&mut self, what: &'static str, path: &Path) {
        self.0.entry(what).or_insert_with(|| (0, Path::new(".").join(path))).0 += 1;
    }

    pub(crate) fn has(&self, what: &str) -> bool {
        self.0.contains_key(what)
    }

    pub(crate) fn into_warnings(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(what, (count, first))| format!("{what} ({count} in all, the first at {first:?})"))
    }
}
