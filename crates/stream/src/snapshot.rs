//! Snapshots as the things that travel: their identities, and which of them make good bases for each other.

use std::path::{Path, PathBuf};

use pandofs_volume::{CloneInfo, Kind, Provenance, Timestamp, Tree, View};

use crate::error::At;
use crate::{Error, Result};

/// About what the path and metadata of an entry take in a stream, before compression.
const ENTRY_BYTES: u64 = 40;

/// A snapshot in one view of a volume. It stays readable, and keeps its space, even if it is removed meanwhile.
/// Any thread may use it.
#[derive(Clone)]
pub struct Snapshot {
    view: View,
    pub(crate) tree: Tree,
    pub(crate) path: PathBuf,
    pub(crate) created: Timestamp,
    origin: PathBuf,
    identity: u128,
    provenance: Option<Provenance>,
}

impl Snapshot {
    /// Opens the snapshot whose root is at `path`.
    ///
    /// # Errors
    ///
    /// [`Error::NotASnapshot`] for anything else that is there, and [`Error::Volume`] if nothing is.
    pub fn open(view: &View, path: &Path) -> Result<Snapshot> {
        let tree = view.tree(path).at(path)?;
        let Some(CloneInfo { identity: Some(identity), created, origin, provenance, .. }) =
            tree.clone_info().at(path)?
        else {
            return Err(Error::NotASnapshot(path.to_owned()));
        };
        Ok(Snapshot { view: view.clone(), tree, path: path.to_owned(), created, origin, identity, provenance })
    }

    /// The number that names these contents in every volume that has received them.
    pub fn identity(&self) -> u128 {
        self.identity
    }

    /// Its source and time, if `pandofs snapshot` took it.
    pub fn provenance(&self) -> Option<&Provenance> {
        self.provenance.as_ref()
    }

    /// About how long its whole stream is before compression. This reads all its metadata and none of its data.
    ///
    /// # Errors
    ///
    /// [`Error::Volume`] if that cannot be read.
    pub fn weight_bytes(&self) -> Result<u64> {
        self.tree.walk().try_fold(0u64, |sum, entry| {
            let attributes = entry.at(&self.path)?.attributes;
            let data_bytes = if attributes.kind == Kind::File { attributes.size_bytes } else { 0 };
            Ok(sum.saturating_add(ENTRY_BYTES + data_bytes.min(attributes.allocated_bytes)))
        })
    }

    /// The identities of the other snapshots that descend from the same tree, or were taken of the same path.
    /// Those most likely to make a short stream come first.
    ///
    /// # Errors
    ///
    /// [`Error::Volume`] if the volume's list of clones cannot be read.
    pub fn relatives(&self) -> Result<Vec<u128>> {
        let nanoseconds = |time: Timestamp| i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanoseconds);
        let lineage = self.tree.root().lineage();
        let mut ranked = Vec::new();
        for other in self.view.clones("").at(&self.path)? {
            let Some(identity) = other.identity.filter(|&identity| identity != self.identity) else { continue };
            let same_lineage = self.view.tree(&other.path).at(&other.path)?.root().lineage() == lineage;
            let same_origin = other.origin == self.origin && !self.origin.as_os_str().is_empty();
            if same_lineage || same_origin {
                let distance = nanoseconds(other.created).abs_diff(nanoseconds(self.created));
                ranked.push((!same_lineage, !same_origin, other.created > self.created, distance, identity));
            }
        }
        ranked.sort_unstable();
        Ok(ranked.into_iter().map(|(.., identity)| identity).collect())
    }
}
