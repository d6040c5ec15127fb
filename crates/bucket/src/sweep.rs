//! Deletes what no snapshot needs.

use std::collections::HashSet;

use crate::lease::Purpose;
use crate::manifest::Manifest;
use crate::{Bucket, Error, Result, parallel};

impl Bucket {
    /// Deletes the objects that no snapshot needs, and returns their size.
    ///
    /// It deletes nothing, and returns `None`, while a push is running or within five minutes of one being killed.
    ///
    /// # Errors
    ///
    /// [`Error::Damaged`] or [`Error::Unsupported`] if a manifest cannot be read, and then nothing is deleted;
    /// [`Error::LeaseLost`].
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
            let keys = unneeded.into_iter().map(|listed| listed.key).chain(dead_leases);
            parallel::map(keys, |key| lease.client.delete(&key))?;
            Ok(Some(freed_bytes))
        })
    }

    /// The size of the objects that only the snapshots with these names need.
    ///
    /// # Errors
    ///
    /// [`Error::Damaged`] or [`Error::Unsupported`] if any manifest of the bucket cannot be read.
    pub fn exclusive_bytes(&self, names: &HashSet<&str>) -> Result<u64> {
        let (mut theirs, mut others) = (HashSet::new(), HashSet::new());
        self.read_manifests("", |name, _, manifest| {
            let objects = if names.contains(name.as_str()) { &mut theirs } else { &mut others };
            objects.extend(manifest?.iter().flat_map(Manifest::objects));
            Ok(())
        })?;
        Ok(theirs.difference(&others).map(|object| u64::from(object.size_bytes)).sum())
    }

    fn needed_keys(&self) -> Result<HashSet<String>> {
        let (mut keys, mut objects, mut missing) = (HashSet::new(), HashSet::new(), HashSet::new());
        self.read_manifests("", |name, _, manifest| {
            if let Some(manifest) = manifest? {
                keys.insert(self.layout.marker(manifest.identity, &name));
                objects.extend(manifest.objects());
            } else {
                missing.insert(name);
            }
            Ok(())
        })?;
        // One answer that a manifest is missing is too little to delete its objects for. A gateway can give that.
        if !missing.is_empty()
            && let Some((name, _)) = self.names("")?.find(|(name, _)| missing.contains(name))
        {
            return Err(Error::Refused(format!("that `{name}` is missing, yet lists it; nothing was swept")));
        }
        keys.extend(objects.iter().map(|object| self.layout.object(object)));
        Ok(keys)
    }
}
