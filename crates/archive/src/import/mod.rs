//! Import: a [`Source`] becomes a tar stream, which is built into a hidden tree and published when it is whole.

mod source;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Caller, Kind, NodeId, NodePath, Publish, Stage, Stale, Volume};
use serde::{Deserialize, Serialize};
pub use source::{ImageArchive, Source};

use crate::builder::{Builder, Dialect};
use crate::oci::{self, Digest, KeptLayers};
use crate::{Error, Result, Summary, tar};

/// What a [`Source`] is going to send. It must reach [`Import::receive`] first, by any means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The chain id of each layer, lowest first, if the source is an image.
    layers: Option<Vec<Digest>>,
}

/// The half of an import that writes the volume, and its settings.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Import {
    /// Swap out whatever is at the destination. Otherwise only an empty directory may be there.
    pub replace: bool,
    /// Make the tree a snapshot.
    pub read_only: bool,
    /// A uid and gid to own everything. A file whose owner changes loses its setuid and setgid bits.
    pub owner: Option<(u32, u32)>,
    /// The uid and gid that own the directories which an archive has no entry for, if not those of this process.
    pub importer: Option<(u32, u32)>,
    /// Do not add an image's layers to those that the volume keeps for other images to share.
    pub discard_layers: bool,
}

impl Import {
    /// Reads `input` to its end, then makes the tree appear at `destination` in one step. `replies` leads back to the
    /// source.
    ///
    /// It does not sync. If the volume is mounted, the kernel must be told what is [`Stale`].
    ///
    /// # Errors
    ///
    /// [`Error::Stream`] if either stream fails; [`Error::NotAnArchive`], [`Error::Cut`], [`Error::Malformed`] or
    /// [`Error::Entry`] for the archive; [`Error::Volume`] if the volume refuses the destination or an entry, or is full.
    /// The volume is then as it was.
    pub fn receive(
        &self,
        plan: &Plan,
        input: impl Read,
        replies: impl Write,
        volume: &Volume,
        destination: &NodePath,
    ) -> Result<(Summary, Stale)> {
        self.check_destination(volume, destination)?;
        let Some(chain) = &plan.layers else {
            let (stage, summary) = self.build_archive(volume, input)?;
            return Ok((summary, self.publish(stage, destination)?));
        };
        // If the image is to be the volume's root, kept layers would show up inside it.
        let is_root = destination.node == NodeId::ROOT && destination.below.file_name().is_none();
        let mut layers = KeptLayers::new(volume, self.owner, !self.discard_layers && !is_root);
        let (stage, mut summary) = oci::receive(chain, input, replies, self.owner, &mut layers)?;
        // The tree goes first: layers are only a saving for later, and without the tree they would be lost space.
        let mut stale = self.publish(stage, destination)?;
        summary.warnings.extend(layers.publish(&mut stale).err());
        Ok((summary, stale))
    }

    fn build_archive(&self, volume: &Volume, input: impl Read) -> Result<(Stage, Summary)> {
        let mut builder = Builder::new(volume.stage()?, Dialect::Archive, self.owner);
        let Caller { uid, gid, .. } = Caller::current();
        builder.importer = self.importer.unwrap_or((uid, gid));
        builder.reset_root()?;
        let mut reader = tar::Reader::new(input);
        while let Some(entry) = reader.next_entry()? {
            builder.add(entry, &mut reader)?;
        }
        let (stage, mut summary) = builder.finish();
        if !reader.finish()? {
            summary.warnings.push("there is more after the archive's end marker, and it was ignored".into());
        }
        summary.warnings.extend(image_hint(&stage)?);
        Ok((stage, summary))
    }

    fn publish(&self, stage: Stage, destination: &NodePath) -> Result<Stale> {
        let publish = Publish::new().replace(self.replace).read_only(self.read_only);
        Ok(stage.publish_if_vacant(destination, publish)?)
    }

    /// Refuses what publishing would, before any work is done.
    fn check_destination(&self, volume: &Volume, destination: &NodePath) -> Result<()> {
        use pandofs_volume::Error::{Exists, NotFound, Snapshot};
        let (view, paths) = volume.view_at(std::slice::from_ref(destination))?;
        if let Some(parent) = paths[0].parent()
            && view.tree(parent)?.root().attributes.read_only
        {
            return Err(Error::from(Snapshot));
        }
        let tree = match view.tree(&paths[0]) {
            Err(NotFound) => return Ok(()),
            tree => tree?,
        };
        let attributes = tree.root().attributes;
        let is_vacant = attributes.kind == Kind::Directory && !attributes.read_only && tree.walk().nth(1).is_none();
        if self.replace || is_vacant { Ok(()) } else { Err(Error::from(Exists)) }
    }
}

/// What to tell someone who has imported an image's files, and may have wanted its file system.
fn image_hint(stage: &Stage) -> Result<Option<String>> {
    let has = |name| stage.kind(name).map(|kind| kind == Some(Kind::File));
    let is_configuration = |name: &OsString| name.len() == 64 + ".json".len() && name.as_bytes().ends_with(b".json");
    let prefix = if has("oci-layout")? && has("index.json")? {
        "oci-archive: before a tar file, or oci: before a directory"
    } else if has("manifest.json")? && (has("repositories")? || stage.names("")?.iter().any(is_configuration)) {
        "docker-archive: before the tar file"
    } else {
        return Ok(None);
    };
    Ok(Some(format!("this looks like a container image, and was imported as plain files; to unpack it, put {prefix}")))
}
