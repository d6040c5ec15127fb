//! Puts a snapshot in a bucket: first the objects that it lacks, last the manifest.

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use pandofs_stream::{Frames, Provenance};

use crate::layout::Object;
use crate::lease::{Lease, Purpose};
use crate::location::check_name;
use crate::manifest::{Increment, Manifest, Piece};
use crate::s3::Listed;
use crate::{Bucket, Error, Result, parallel};

/// Up to this size, an object is uploaded without asking whether the bucket has it.
const SMALL_OBJECT_BYTES: usize = 16 << 10;
/// Once this many increments in a row are each one small object, they become one, so that a pull needs few requests.
const BUNDLE_INCREMENTS: usize = 16;
const BUNDLED_INCREMENT_BYTES_MAX: u32 = 64 << 10;
const SWEEP_POLL: Duration = Duration::from_secs(1);

/// A snapshot to push.
#[derive(Debug, Clone)]
pub struct Outgoing {
    /// Its identity.
    pub identity: u128,
    /// Its source and time, if it has them.
    pub provenance: Option<Provenance>,
    /// Its [weight](pandofs_stream::Snapshot::weight_bytes).
    pub weight_bytes: u64,
    /// The snapshots that its stream could be based on, best first.
    pub bases: Vec<u128>,
}

/// How to push.
#[derive(Debug, Default, Clone, Copy)]
pub struct PushOptions {
    /// Take the name from another snapshot, instead of refusing.
    pub replace: bool,
    /// Trust nothing in the bucket, and upload everything. This mends damaged objects.
    pub whole: bool,
}

/// Stores the frames of one stream.
pub struct Upload<'a> {
    bucket: &'a Bucket,
    trusting: bool,
    pieces: Vec<Piece>,
}

impl Upload<'_> {
    /// Reads a stream to its end and uploads what the bucket lacks. `progress` is told of each frame's length.
    ///
    /// # Errors
    ///
    /// [`Error::Stream`] if the stream fails, or is cut or damaged.
    pub fn read_from(&mut self, stream: impl Read, progress: impl Fn(u64)) -> Result<()> {
        let mut frames = Frames::new(stream);
        let frames = std::iter::from_fn(|| frames.next_bytes().map_err(Error::from).transpose());
        let (bucket, trusting) = (self.bucket, self.trusting);
        let mut pieces = Vec::new();
        let keep = |object: Object| {
            progress(object.size_bytes.into());
            pieces.push(object.into());
            Ok(())
        };
        parallel::in_order(frames, |frame| bucket.store(&frame, trusting), keep)?;
        self.pieces = pieces;
        Ok(())
    }
}

impl Bucket {
    /// Stores a snapshot as `name`. It appears only when all of it is there.
    ///
    /// `send` is called up to twice, with the identity of a base or with none, and must give that stream to the upload.
    /// Pushing the same snapshot again does nothing, or goes on from where an earlier push failed. Any number of pushes
    /// may run at once; one that finds a sweep running waits for it.
    ///
    /// # Errors
    ///
    /// Those of `send`; [`Error::Exists`]; [`Error::Damaged`] or [`Error::Unsupported`] for the manifest at `name` or an
    /// object to build on; [`Error::LeaseLost`] or [`Error::Unconfirmed`].
    ///
    /// # Panics
    ///
    /// If `send` succeeds without having given the upload a stream.
    pub fn push<E: From<Error>>(
        &self,
        name: &str,
        snapshot: &Outgoing,
        options: PushOptions,
        mut send: impl FnMut(Option<u128>, &mut Upload) -> Result<(), E>,
    ) -> Result<(), E> {
        check_name(name)?;
        let overwrite = match self.manifest(name) {
            Ok(Some(there)) if there.identity == snapshot.identity && !options.whole => return Ok(()),
            Ok(Some(there)) if there.identity != snapshot.identity && !options.replace => {
                return Err(Error::Exists(name.into()).into());
            }
            Ok(there) => there.is_some() || options.replace,
            Err(Error::Damaged { .. }) if options.replace || options.whole => true,
            Err(error) => return Err(error.into()),
        };
        let mut upload = |base| -> Result<_, E> {
            let mut upload = Upload { bucket: self, trusting: !options.whole, pieces: Vec::new() };
            send(base, &mut upload)?;
            assert!(!upload.pieces.is_empty(), "`send` gives the upload a stream");
            Ok(upload.pieces)
        };
        self.with_lease(Purpose::Push, |lease| {
            let list_markers = || if options.whole { Ok(Vec::new()) } else { self.client.list(&self.layout.markers()) };
            let (markers, waited) = parallel::beside(list_markers, || wait_for_sweeps(lease));
            let markers = waited.and(markers)?;
            let (marked, manifest) = parallel::beside(
                || self.client.put(&self.layout.marker(snapshot.identity, name), &[]),
                // Only a manifest that is read after the wait is sure to keep its objects.
                || self.grow(self.closest_manifest(&markers, snapshot)?, snapshot, &mut upload),
            );
            let mut manifest = manifest?;
            manifest.provenance.clone_from(&snapshot.provenance);
            Ok(marked.and_then(|()| self.publish(lease, name, &manifest, overwrite))?)
        })
    }

    /// The manifest of the snapshot itself, under any name, or else of its best base.
    fn closest_manifest(&self, markers: &[Listed], snapshot: &Outgoing) -> Result<Option<Manifest>> {
        let mut names = HashMap::<_, Vec<_>>::new();
        for (identity, name) in markers.iter().filter_map(|marker| self.layout.marked(&marker.key)) {
            names.entry(identity).or_default().push(name);
        }
        for identity in std::iter::once(&snapshot.identity).chain(&snapshot.bases) {
            for name in names.get(identity).into_iter().flatten() {
                // A marker comes before its manifest, and outlives it until the next sweep.
                match self.manifest(name) {
                    Ok(Some(manifest)) if manifest.identity == *identity => return Ok(Some(manifest)),
                    Ok(_) | Err(Error::Damaged { .. } | Error::Unsupported(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(None)
    }

    /// Uploads what leads from `start` to the snapshot.
    fn grow<E: From<Error>>(
        &self,
        start: Option<Manifest>,
        snapshot: &Outgoing,
        upload: &mut impl FnMut(Option<u128>) -> Result<Vec<Piece>, E>,
    ) -> Result<Manifest, E> {
        let Some(mut manifest) = start else {
            return Ok(Manifest::new(snapshot.identity, snapshot.weight_bytes, upload(None)?));
        };
        if manifest.identity != snapshot.identity {
            self.bundle(&mut manifest.history)?;
            let pieces = upload(Some(manifest.identity))?;
            manifest.extend(snapshot.identity, snapshot.weight_bytes, pieces);
            if manifest.is_due_for_whole() {
                manifest.set_whole(upload(None)?);
            }
        }
        Ok(manifest)
    }

    fn bundle(&self, history: &mut [Increment]) -> Result<()> {
        let is_loose = |increment: &Increment| match increment.pieces[..] {
            [piece] => piece == piece.object.into() && piece.length_bytes <= BUNDLED_INCREMENT_BYTES_MAX,
            _ => false,
        };
        let Some(tail) = history.last_chunk_mut::<BUNDLE_INCREMENTS>().filter(|tail| tail.iter().all(is_loose)) else {
            return Ok(());
        };
        let streams = parallel::map(tail.iter(), |increment| self.fetch(&increment.pieces[0].object))?;
        let object = self.store(&streams.concat(), true)?;
        let mut offset = 0;
        for piece in tail.iter_mut().flat_map(|increment| &mut increment.pieces) {
            *piece = Piece { object, offset, ..*piece };
            offset += piece.length_bytes;
        }
        Ok(())
    }

    fn store(&self, bytes: &[u8], trusting: bool) -> Result<Object> {
        let object = Object::of(bytes);
        let key = self.layout.object(&object);
        let ask = trusting && bytes.len() > SMALL_OBJECT_BYTES;
        if !(ask && self.client.size_bytes(&key)? == Some(bytes.len() as u64)) {
            self.client.put(&key, bytes)?;
        }
        Ok(object)
    }

    fn publish(&self, lease: &Lease, name: &str, manifest: &Manifest, overwrite: bool) -> Result<()> {
        let (key, bytes) = (self.layout.manifest(name), manifest.encode());
        if overwrite {
            lease.client.put(&key, &bytes)?;
        } else if !lease.client.put_new(&key, &bytes)? {
            // The manifest in the way may be this one, from an attempt whose answer was lost or from a twin of this push.
            let is_this = |there: &Manifest| there.identity == manifest.identity;
            self.manifest(name)?.filter(is_this).ok_or_else(|| Error::Exists(name.into()))?;
        }
        if lease.is_unbroken() { Ok(()) } else { Err(Error::Unconfirmed(name.into())) }
    }
}

fn wait_for_sweeps(lease: &Lease) -> Result<()> {
    while lease.holders(Purpose::Sweep)?.alive {
        std::thread::sleep(SWEEP_POLL);
    }
    Ok(())
}
