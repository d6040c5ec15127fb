//! The receiving half of an image's import.

use std::io::{self, Read, Write};
use std::path::Path;

use pandofs_volume::{Stale, Volume};

use super::kept::KeptLayers;
use super::section::SectionReader;
use super::{Digest, LAYERS_DIRECTORY, whiteout};
use crate::import::{Builder, Dialect};
use crate::{Import, Result, Summary, tar};

pub(crate) fn receive(
    import: &Import,
    chain: &[Digest],
    mut input: impl Read,
    mut replies: impl Write,
    volume: &Volume,
    destination: &Path,
) -> Result<(Summary, Stale)> {
    let kept = KeptLayers { volume, owner: import.owner };
    let (reused_layers, stage) = kept.stage_highest(chain)?;
    replies.write_all(&(reused_layers as u32).to_le_bytes())?;
    replies.flush()?;

    let mut builder = Builder::new(stage, Dialect::Layer, import.owner);
    if reused_layers == 0 {
        builder.reset_root()?;
    }
    // If the image is to be the volume's root, kept layers would show up inside it.
    let keeps_layers = !import.discard_layers && destination.file_name().is_some();
    let mut new_layers = Vec::new();
    for id in &chain[reused_layers..] {
        apply_layer(&mut builder, &mut input)?;
        if keeps_layers {
            new_layers.push((id, builder.stage.fork()?));
        }
    }
    // The sender may yet fail, on the digest of a layer that it did not have to send.
    io::copy(&mut input, &mut io::sink())?;

    let (stage, mut summary) = builder.finish();
    summary.reused_layers = reused_layers as u64;
    // The tree goes first: layers are only a saving for later, and without the tree they would be lost space.
    let mut stale = import.publish(stage, destination)?;
    if let Err(error) = new_layers.into_iter().try_for_each(|(id, layer)| kept.keep(id, layer, &mut stale)) {
        summary.warnings.push(format!("layers were not kept in {LAYERS_DIRECTORY} for other images to share: {error}"));
    }
    Ok((summary, stale))
}

fn apply_layer(builder: &mut Builder, mut input: impl Read) -> Result<()> {
    let mut removals = tar::Reader::new(SectionReader::new(&mut input));
    while let Some(entry) = removals.next_entry()? {
        whiteout::remove(builder, &entry).map_err(|error| error.at(&entry.path))?;
    }
    removals.finish()?;

    let mut layer = tar::Reader::new(SectionReader::new(&mut input)).without_end_marker();
    while let Some(entry) = layer.next_entry()? {
        if !whiteout::is_marker(&entry.path) {
            builder.add(entry, &mut layer)?;
        }
    }
    layer.finish().map(drop)
}
