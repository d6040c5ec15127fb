//! Lists the snapshots in a bucket, and removes them.

use std::time::SystemTime;

use pandofs_stream::Provenance;

use crate::location::check_name;
use crate::manifest::{Manifest, fetched_bytes};
use crate::{Bucket, Error, Result, parallel};

/// A snapshot in a bucket.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stored {
    /// Its name in the bucket.
    pub name: String,
    /// When it was pushed, by the store's clock.
    pub pushed: SystemTime,
    /// What its manifest says, or why that cannot be read.
    pub summary: Result<Summary>,
}

/// What a manifest says of its snapshot.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// Its identity.
    pub identity: u128,
    /// Its source and time, if `pandofs snapshot` took it.
    pub provenance: Option<Provenance>,
    /// About the size of its files, without their holes.
    pub weight_bytes: u64,
    /// What a pull to an empty volume fetches.
    pub pull_bytes: u64,
}

impl Bucket {
    /// Lists, by name, the snapshots whose names begin with `start`. A manifest that cannot be read fails only its own
    /// [`Stored::summary`].
    pub fn list(&self, start: &str) -> Result<Vec<Stored>> {
        let mut stored = Vec::new();
        self.read_manifests(start, |name, pushed, manifest| {
            let summary = match manifest {
                Ok(None) => return Ok(()),
                Ok(Some(manifest)) => Ok(Summary {
                    identity: manifest.identity,
                    weight_bytes: manifest.weight_bytes,
                    pull_bytes: fetched_bytes(&manifest.route(|_| false)),
                    provenance: manifest.provenance,
                }),
                Err(error @ (Error::Damaged { .. } | Error::Unsupported(_))) => Err(error),
                Err(error) => return Err(error),
            };
            stored.push(Stored { name, pushed, summary });
            Ok(())
        })?;
        stored.sort_by(|first, second| first.name.cmp(&second.name));
        Ok(stored)
    }

    /// Removes snapshots, damaged ones too. Their space stays until a [sweep](Self::sweep).
    ///
    /// # Errors
    ///
    /// [`Error::NoSnapshot`] if one is missing, and then none is removed.
    pub fn remove(&self, names: &[&str]) -> Result<()> {
        let keys = parallel::map(names, |&name| {
            check_name(name)?;
            let key = self.layout.manifest(name);
            self.client.get(&key)?.map(|_| key).ok_or_else(|| Error::NoSnapshot(name.into()))
        })?;
        parallel::map(keys, |key| self.client.delete(&key)).map(drop)
    }

    /// Removes each of these names that still has the snapshot with the given identity, and passes over the others.
    ///
    /// # Errors
    ///
    /// [`Error::Damaged`] or [`Error::Unsupported`] if a manifest cannot be read. Others may have been removed then.
    pub fn remove_unchanged(&self, snapshots: &[(&str, u128)]) -> Result<()> {
        let remove = |&(name, identity): &(&str, u128)| match self.manifest(name)? {
            Some(manifest) if manifest.identity == identity => self.client.delete(&self.layout.manifest(name)),
            _ => Ok(()),
        };
        parallel::map(snapshots, remove).map(drop)
    }

    /// The names that begin with `start`, and when each was pushed.
    pub(crate) fn names(&self, start: &str) -> Result<impl Iterator<Item = (String, SystemTime)>> {
        let listed = self.client.list(&(self.layout.manifests() + start))?.into_iter();
        Ok(listed.filter_map(|listed| Some((self.layout.manifest_name(&listed.key)?.into(), listed.modified))))
    }

    /// Gives `take` each of those with its manifest, which is `None` if it has gone meanwhile.
    pub(crate) fn read_manifests(
        &self,
        start: &str,
        mut take: impl FnMut(String, SystemTime, Result<Option<Manifest>>) -> Result<()>,
    ) -> Result<()> {
        parallel::in_order(
            self.names(start)?.map(Ok),
            |(name, pushed)| Ok((self.manifest(&name), name, pushed)),
            |(manifest, name, pushed)| take(name, pushed, manifest),
        )
    }
}
