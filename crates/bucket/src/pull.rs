//! Fetches the streams that a volume needs to make a snapshot.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use pandofs_stream::Provenance;

use crate::layout::Object;
use crate::location::check_name;
use crate::manifest::{Manifest, Piece, fetched_bytes, requests};
use crate::spool::Spool;
use crate::{Bucket, Error, Result, parallel};

/// A pull that has been planned.
pub struct Download<'a> {
    bucket: &'a Bucket,
    name: String,
    identity: u128,
    provenance: Option<Provenance>,
    /// Empty if the volume has the snapshot already.
    route: Vec<Piece>,
    spool: Option<Spool>,
}

impl Bucket {
    /// Plans a pull of `name` to a volume that holds the snapshots with the identities in `held`.
    ///
    /// Objects are kept below `spool` until [`Download::finish`], so that a second try need not fetch them again.
    ///
    /// # Errors
    ///
    /// [`Error::NoSnapshot`], or [`Error::Damaged`] or [`Error::Unsupported`] for its manifest.
    pub fn pull(&self, name: &str, held: &HashSet<u128>, spool: Option<&Path>) -> Result<Download<'_>> {
        check_name(name)?;
        let manifest = self.manifest(name)?.ok_or_else(|| Error::NoSnapshot(name.into()))?;
        let identity = manifest.identity;
        let route = if held.contains(&identity) { Vec::new() } else { manifest.route(|base| held.contains(&base)) };
        let spool = spool.filter(|_| requests(&route).count() > 1).and_then(|root| Spool::open(root, identity));
        Ok(Download { spool, ..Download::along(self, name, &manifest, route) })
    }
}

impl<'a> Download<'a> {
    /// One that fetches `route`, and keeps nothing for a second try.
    pub(crate) fn along(bucket: &'a Bucket, name: &str, manifest: &Manifest, route: Vec<Piece>) -> Self {
        let (identity, provenance) = (manifest.identity, manifest.provenance.clone());
        Download { bucket, name: name.into(), identity, provenance, route, spool: None }
    }

    /// The identity of the snapshot that the streams end with.
    pub fn identity(&self) -> u128 {
        self.identity
    }

    /// The size of the objects to fetch.
    pub fn size_bytes(&self) -> u64 {
        fetched_bytes(&self.route)
    }

    /// Writes the input for [`pandofs_stream::receive`]. `progress` is told of each object's size.
    ///
    /// # Errors
    ///
    /// [`Error::Damaged`], [`Error::Changed`] or [`Error::Output`]. What was written may then end between two streams, so
    /// the receiver must ask for this [identity](Self::identity).
    pub fn write_to(&self, mut output: impl Write, progress: impl Fn(u64)) -> Result<()> {
        if self.route.is_empty() {
            pandofs_stream::send_unchanged(self.identity, self.provenance.clone(), &mut output)?;
        }
        parallel::in_order(
            requests(&self.route).map(Ok),
            |pieces| Ok((pieces, self.fetch(pieces[0].object)?)),
            |(pieces, bytes)| {
                progress(bytes.len() as u64);
                let mut parts =
                    pieces.iter().map(|piece| &bytes[piece.offset as usize..][..piece.length_bytes as usize]);
                parts.try_for_each(|part| output.write_all(part)).map_err(Error::Output)
            },
        )
    }

    /// Removes the kept objects, once the snapshot is in the volume.
    pub fn finish(self) {
        if let Some(spool) = self.spool {
            spool.remove();
        }
    }

    /// A pull holds no lease, so a sweep may take an object that the name has ceased to need.
    fn is_outdated(&self, object: Object) -> bool {
        let needs = |manifest: Manifest| manifest.objects().any(|needed| needed == object);
        self.bucket.manifest(&self.name).is_ok_and(|manifest| !manifest.is_some_and(needs))
    }

    fn fetch(&self, object: Object) -> Result<Vec<u8>> {
        if let Some(bytes) = self.spool.as_ref().and_then(|spool| spool.read(&object)) {
            return Ok(bytes);
        }
        let bytes = self.bucket.fetch(&object).map_err(|error| match error {
            Error::Damaged { .. } if self.is_outdated(object) => Error::Changed(self.name.clone()),
            error => error,
        })?;
        if let Some(spool) = &self.spool {
            spool.keep(&object, &bytes);
        }
        Ok(bytes)
    }
}
