//! Builds a snapshot from streams, out of sight, and publishes it when all of it has arrived.

use std::io::Read;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Kind, NodePath, Provenance, Publish, Stage, Stale, Volume};

use crate::error::At;
use crate::frame::Frames;
use crate::record::{Heading, Mark, Side, Step, next_step};
use crate::window::Window;
use crate::wire::Reader;
use crate::{Error, Result};

/// How to [`receive`].
#[derive(Debug, Default, Clone, Copy)]
pub struct ReceiveOptions {
    /// Swap out what is at the destination, instead of refusing.
    pub replace: bool,
    /// Refuse any snapshot but the one with this identity.
    pub identity: Option<u128>,
}

/// What [`receive`] made.
#[non_exhaustive]
pub struct Received {
    /// What a kernel that has the volume mounted must forget.
    pub stale: Stale,
}

/// Reads `input` to its end and makes the snapshot that it holds at `destination`. It does not sync.
///
/// The input may be several streams, each based on the one before; only the last snapshot is kept. The base of the
/// first is found by its identity, wherever it lies in the volume, and the new snapshot shares space with it.
///
/// No input changes anything outside `destination`, but it may put any owner, setuid bit or device there. Other threads
/// may use the volume meanwhile, and a crash leaves all of the snapshot or none.
///
/// # Errors
///
/// Those of [`Frames::next_bytes`]; [`Error::MissingBase`], [`Error::WrongBase`] or [`Error::WrongSnapshot`]; and
/// [`Error::Volume`], with a path from the destination's node, if the volume refuses the destination or a step, or is
/// full. The volume is then as it was.
pub fn receive(volume: &Volume, input: impl Read, destination: &NodePath, options: ReceiveOptions) -> Result<Received> {
    let path = &destination.below;
    check_destination(volume, destination, options.replace).at(path)?;
    let tree = build(volume, Frames::new(input)).map_err(|error| error.below(path))?;
    let identity = tree.identity;
    if let Some(expected) = options.identity.filter(|&expected| expected != identity) {
        return Err(Error::WrongSnapshot { expected, received: identity });
    }
    let publish = Publish::new().replace(options.replace).read_only(true).identity(identity);
    Ok(Received { stale: tree.stage.publish_copy(destination, publish, tree.provenance).at(path)? })
}

/// Publishing checks all this again. Checking now saves waiting for a stream that has nowhere to go.
fn check_destination(volume: &Volume, destination: &NodePath, replace: bool) -> volume::Result<()> {
    if let Some(parent) = destination.below.parent() {
        match volume.metadata_at(&NodePath::new(destination.node, parent))? {
            parent if parent.kind != Kind::Directory => return Err(volume::Error::NotDirectory),
            parent if parent.read_only => return Err(volume::Error::Snapshot),
            _ => {}
        }
    }
    match volume.metadata_at(destination) {
        Ok(_) if !replace => Err(volume::Error::Exists),
        Ok(_) | Err(volume::Error::NotFound) => Ok(()),
        Err(error) => Err(error),
    }
}

fn build(volume: &Volume, mut frames: Frames<impl Read>) -> Result<Growing> {
    let mut tree = None;
    while let Some(first) = frames.next_frame()? {
        let contents = first.unpack()?;
        let mut reader = Reader(&contents);
        let heading = Heading::decode(&mut reader).map_err(|what| Error::Damaged { offset: first.offset(), what })?;
        let mut next = Growing::begin(volume, heading, tree, first.offset())?;
        next.apply_frame(reader, first.offset())?;
        if !first.is_last() {
            next.apply_remaining_frames(&mut frames)?;
        }
        tree = Some(next);
    }
    tree.ok_or(Error::Empty)
}

/// The tree that one stream builds.
struct Growing {
    identity: u128,
    provenance: Option<Provenance>,
    /// A hidden clone, so that the snapshot itself may be renamed or removed meanwhile.
    base: Option<Stage>,
    stage: Stage,
    path: PathBuf,
}

impl Growing {
    fn begin(volume: &Volume, heading: Heading, previous: Option<Growing>, offset: u64) -> Result<Growing> {
        let path = PathBuf::new();
        let base = match (heading.base, previous) {
            (None, None) => None,
            (Some((identity, senders_path)), None) => {
                let base = stage_snapshot(volume, identity).at(&path)?;
                Some(base.ok_or(Error::MissingBase { identity, path: senders_path })?)
            }
            (Some((identity, _)), Some(previous)) if identity == previous.identity => Some(previous.stage),
            (_, Some(_)) => return Err(Error::WrongBase { offset }),
        };
        let stage = base.as_ref().map_or_else(|| volume.stage(), Stage::fork).at(&path)?;
        Ok(Growing { identity: heading.identity, provenance: heading.provenance, base, stage, path })
    }

    fn apply_remaining_frames(&mut self, frames: &mut Frames<impl Read>) -> Result<()> {
        let mut unpacking = Window::new();
        let mut ended = false;
        while !ended {
            let frame = frames.next_frame()?.expect("an input that ends inside a stream is an error");
            ended = frame.is_last();
            unpacking.start(move || (frame.unpack(), frame.offset()));
            while let Some((contents, offset)) = if ended { unpacking.next() } else { unpacking.next_if_due() } {
                self.apply_frame(Reader(&contents?), offset)?;
            }
        }
        Ok(())
    }

    fn apply_frame(&mut self, mut reader: Reader, offset: u64) -> Result<()> {
        while let Some(step) = next_step(&mut reader, &mut self.path).map_err(|what| Error::Damaged { offset, what })? {
            self.apply(step).at(&self.path)?;
        }
        Ok(())
    }

    /// A stage follows no symlink and knows no path outside itself, which is what confines a stream.
    fn apply(&mut self, step: Step) -> volume::Result<()> {
        let Growing { stage, base, path, .. } = self;
        match step {
            Step::Put(new, metadata) => stage.put(path, new, &metadata),
            Step::Clone(Side::Base, source) => match base {
                Some(base) => stage.clone_from_stage(base, source, path),
                None => Err(volume::Error::Invalid("the stream clones from a base, and names none")),
            },
            Step::Clone(Side::Within, source) => stage.clone_within(source, path),
            Step::Link(existing) => stage.link(existing, path),
            Step::Remove => stage.remove(path),
            Step::SetMetadata(metadata) => stage.set_metadata(path, &metadata),
            Step::SetSize(size_bytes) => stage.set_size(path, size_bytes),
            Step::Punch(bytes) => stage.punch(path, bytes),
            Step::Write(offset, data) => stage.write(path, offset, data),
            Step::SetFlags(flags) => stage.set_flags(path, flags),
            Step::Mark(Mark { origin, created, identity, provenance }) => {
                let origin = origin.map(|origin| Path::new("/").join(origin));
                stage.mark_clone(path, &origin.unwrap_or_default(), created, identity, provenance)
            }
        }
    }
}

/// Clones the snapshot with this identity into a stage.
fn stage_snapshot(volume: &Volume, identity: u128) -> volume::Result<Option<Stage>> {
    let mut found = volume.view().find_snapshot(identity)?;
    while let Some(path) = found {
        let stage = volume.stage_from(&path);
        // If the snapshot has moved since it was found, something else may have been cloned.
        found = volume.view().find_snapshot(identity)?;
        if found.as_ref() == Some(&path) {
            return stage.map(Some);
        }
    }
    Ok(None)
}
