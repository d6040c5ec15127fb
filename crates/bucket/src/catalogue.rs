//! Lists the snapshots in a bucket, removes them, and sweeps away what none needs.

use std::collections::HashSet;
use std::time::SystemTime;

use crate::lease::Purpose;
use crate::location::check_name;
use crate::manifest::fetched_bytes;
use crate::s3::Listed;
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
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Summary {
    /// Its identity.
    pub identity: u128,
    /// About the size of its files, without their holes.
    pub weight_bytes: u64,
    /// What a pull to an empty volume fetches.
    pub pull_bytes: u64,
}

impl Bucket {
    /// Lists, by name, the snapshots whose names begin with `start`.
    pub fn list(&self, start: &str) -> Result<Vec<Stored>> {
        let listed = self.client.list(&(self.layout.manifests() + start))?;
        let stored = parallel::map(self.named(&listed), |(name, pushed)| {
            let summary = match self.manifest(name) {
                Ok(None) => return Ok(None),
                Ok(Some(manifest)) => Ok(Summary {
                    identity: manifest.identity,
                    weight_bytes: manifest.weight_bytes,
                    pull_bytes: fetched_bytes(&manifest.route(|_| false)),
                }),
                Err(error @ (Error::Damaged { .. } | Error::Unsupported(_))) => Err(error),
                Err(error) => return Err(error),
            };
            Ok(Some(Stored { name: name.into(), pushed, summary }))
        })?;
        let mut stored: Vec<_> = stored.into_iter().flatten().collect();
        stored.sort_by(|first, second| first.name.cmp(&second.name));
        Ok(stored)
    }

    /// Removes snapshots, damaged ones too, and none if one is missing. Their space stays until a [sweep](Self::sweep).
    pub fn remove(&self, names: &[&str]) -> Result<()> {
        let keys = parallel::map(names, |&name| {
            check_name(name)?;
            let key = self.layout.manifest(name);
            self.client.get(&key)?.map(|_| key).ok_or_else(|| Error::NoSnapshot(name.into()))
        })?;
        parallel::map(keys, |key| self.client.delete(&key)).map(drop)
    }

    /// Deletes the objects that no snapshot needs, and returns their size.
    ///
    /// It deletes nothing, and returns `None`, while a push is running or within five minutes of one being killed. It
    /// fails, deleting nothing, if a manifest cannot be read.
    pub fn sweep(&self) -> Result<Option<u64>> {
        // Some stores make a missing bucket when it is written to, and a listing has them say that it is missing.
        self.client.list(&self.layout.leases())?;
        self.with_lease(Purpose::Sweep, |lease| {
            let pushes = lease.holders(Purpose::Push)?;
            if pushes.alive {
                return Ok(None);
            }
            let needed = self.needed_keys()?;
            let mut unneeded = self.client.list(&self.layout.objects())?;
            unneeded.extend(self.client.list(&self.layout.markers())?);
            unneeded.retain(|listed| self.layout.is_sweepable(&listed.key) && !needed.contains(&listed.key));
            let freed_bytes = unneeded.iter().map(|listed| listed.size_bytes).sum();
            let dead_leases = pushes.dead_keys.into_iter().chain(lease.holders(Purpose::Sweep)?.dead_keys);
            parallel::map(unneeded.into_iter().map(|listed| listed.key).chain(dead_leases), |key| {
                lease.confirm()?;
                self.client.delete(&key)
            })?;
            Ok(Some(freed_bytes))
        })
    }

    fn needed_keys(&self) -> Result<HashSet<String>> {
        let listed = self.client.list(&self.layout.manifests())?;
        let (mut keys, mut objects, mut missing) = (HashSet::new(), HashSet::new(), HashSet::new());
        parallel::in_order(
            self.named(&listed).map(Ok),
            |(name, _)| Ok((name, self.manifest(name)?)),
            |(name, manifest)| {
                if let Some(manifest) = manifest {
                    keys.insert(self.layout.marker(manifest.identity, name));
                    objects.extend(manifest.objects());
                } else {
                    missing.insert(name);
                }
                Ok(())
            },
        )?;
        // One answer that a manifest is missing is too little to delete its objects for. A gateway can give that.
        if !missing.is_empty() {
            let listed = self.client.list(&self.layout.manifests())?;
            if let Some((name, _)) = self.named(&listed).find(|(name, _)| missing.contains(name)) {
                return Err(Error::Refused(format!("that `{name}` is missing, yet lists it; nothing was swept")));
            }
        }
        keys.extend(objects.iter().map(|object| self.layout.object(object)));
        Ok(keys)
    }

    fn named<'a>(&self, manifests: &'a [Listed]) -> impl Iterator<Item = (&'a str, SystemTime)> {
        manifests.iter().filter_map(|listed| Some((self.layout.manifest_name(&listed.key)?, listed.modified)))
    }
}
