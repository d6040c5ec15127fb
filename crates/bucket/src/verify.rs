//! Proves that snapshots can be restored, by restoring them.

use std::collections::HashSet;

use crate::layout::Object;
use crate::manifest::{Manifest, Piece};
use crate::{Bucket, Download, Error, Result, parallel};

/// The name of a snapshot, and whether it could be restored.
pub type Verdict<E> = (String, Result<(), E>);

impl Bucket {
    /// Verifies the snapshots whose names begin with `start`, and returns their verdicts in the order of their names.
    ///
    /// `restore` must receive each download into a volume that holds nothing but what it last received. Snapshots that
    /// build on one another come in order, so what they share is fetched once.
    ///
    /// # Errors
    ///
    /// [`Error::NoSnapshot`] if `start` is not empty and nothing begins with it.
    pub fn verify<E: From<Error>>(
        &self,
        start: &str,
        mut restore: impl FnMut(&Download) -> Result<(), E>,
    ) -> Result<Vec<Verdict<E>>> {
        let (mut verdicts, mut readable) = (Vec::new(), Vec::new());
        self.read_manifests(start, |name, _, manifest| {
            match manifest {
                Ok(manifest) => readable.extend(manifest.map(|manifest| (name, manifest.route(|_| false), manifest))),
                Err(error) => verdicts.push((name, Err(error.into()))),
            }
            Ok(())
        })?;
        if verdicts.is_empty() && readable.is_empty() && !start.is_empty() {
            return Err(Error::NoSnapshot(start.into()));
        }

        // A bundle takes the place of small streams, so the lengths of pieces put a route before those that extend it.
        readable.sort_by_cached_key(|(_, route, _)| Vec::from_iter(route.iter().map(|piece| piece.length_bytes)));
        let (mut restored, mut sound): (&[Piece], _) = (&[], HashSet::new());
        for (name, route, manifest) in &readable {
            let rest = route.strip_prefix(restored).unwrap_or(route);
            let verdict = restore(&Download::along(self, name, manifest, rest.to_vec())).and_then(|()| {
                restored = route;
                sound.extend(route.iter().map(|piece| piece.object));
                Ok(self.check_history(manifest, &mut sound)?)
            });
            verdicts.push((name.clone(), verdict));
        }
        verdicts.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(verdicts)
    }

    /// Fetches the increments that only a volume with an older snapshot would.
    fn check_history(&self, manifest: &Manifest, sound: &mut HashSet<Object>) -> Result<()> {
        let unchecked: HashSet<_> = manifest.objects().filter(|object| !sound.contains(object)).collect();
        parallel::map(&unchecked, |object| self.fetch(object).map(drop))?;
        sound.extend(unchecked);
        Ok(())
    }
}
