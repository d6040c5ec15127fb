//! The layers that a volume keeps, so that a later image starts from a clone of the base that it shares.

use std::path::{Path, PathBuf};

use pandofs_volume::{Caller, Error, Kind, Metadata, Publish, Result, Stage, Stale, Timestamp, Volume};

use super::Digest;

/// Where a volume keeps the layers of imported images, from its root. Each is a snapshot of the tree after that layer,
/// named by its chain id. Removing any of them harms no image.
const LAYERS_DIRECTORY: &str = "/.oci-layers";

pub(crate) struct KeptLayers<'a> {
    volume: &'a Volume,
    /// The owner that the import imposes, which makes for different trees.
    owner: Option<(u32, u32)>,
    /// The layers to add, or `None` if the import is to add none.
    new: Option<Vec<(Digest, Stage)>>,
}

impl<'a> KeptLayers<'a> {
    pub(crate) fn new(volume: &'a Volume, owner: Option<(u32, u32)>, adds_layers: bool) -> Self {
        KeptLayers { volume, owner, new: adds_layers.then(Vec::new) }
    }

    /// A clone of the highest layer of `chain` that is kept, or an empty tree, and how many layers that stands for.
    pub(super) fn stage_highest(&self, chain: &[Digest]) -> Result<(usize, Stage)> {
        if self.check_private().is_ok() {
            for (index, id) in chain.iter().enumerate().rev() {
                let path = self.path(id);
                if self.volume.metadata(&path).is_ok_and(|layer| layer.kind == Kind::Directory && layer.read_only) {
                    return Ok((index + 1, self.volume.stage_from(path)?));
                }
            }
        }
        Ok((0, self.volume.stage()?))
    }

    /// Sets a clone of `tree` aside as the layer `id`.
    pub(super) fn offer(&mut self, id: &Digest, tree: &Stage) -> Result<()> {
        if let Some(new) = &mut self.new {
            new.push((id.clone(), tree.fork()?));
        }
        Ok(())
    }

    /// Publishes the layers that were set aside, and adds to `stale` what that changes. The error is a warning.
    pub(crate) fn publish(mut self, stale: &mut Stale) -> std::result::Result<(), String> {
        let kept = self.new.take().into_iter().flatten().try_for_each(|(id, layer)| self.keep(&id, layer, stale));
        kept.map_err(|error| format!("layers were not kept in {LAYERS_DIRECTORY} for other images to share: {error}"))
    }

    fn keep(&self, id: &Digest, layer: Stage, stale: &mut Stale) -> Result<()> {
        let mut publish = |stage: Stage, path: &Path, read_only| {
            match stage.publish(path, Publish::new().read_only(read_only)) {
                // Another import was quicker.
                Err(Error::Exists) => Ok(()),
                result => result.map(|more| {
                    stale.entries.extend(more.entries);
                    stale.nodes.extend(more.nodes);
                }),
            }
        };
        if let Err(Error::NotFound) = self.check_private() {
            let (Caller { uid, gid, .. }, now) = (Caller::current(), Timestamp::now());
            let metadata = Metadata { mode: 0o700, uid, gid, accessed: now, modified: now, ..Metadata::default() };
            let mut directory = self.volume.stage()?;
            directory.set_metadata("", &metadata)?;
            publish(directory, Path::new(LAYERS_DIRECTORY), false)?;
        }
        self.check_private()?;
        publish(layer, &self.path(id), true)
    }

    /// Whoever can write the directory can forge a layer, and whoever can enter it can run an image's setuid programs.
    fn check_private(&self) -> Result<()> {
        let directory = self.volume.metadata(LAYERS_DIRECTORY)?;
        let is_private = directory.uid == Caller::current().uid && directory.mode & 0o077 == 0;
        if directory.kind == Kind::Directory && is_private {
            Ok(())
        } else {
            Err(Error::Invalid("it is not a directory that only this user can enter"))
        }
    }

    fn path(&self, id: &Digest) -> PathBuf {
        let (_, hex) = id.parts();
        Path::new(LAYERS_DIRECTORY).join(self.owner.map_or(hex.into(), |(uid, gid)| format!("{hex}-{uid}-{gid}")))
    }
}
