//! The receiving half of an image's import.

use std::io::{self, Read, Write};

use pandofs_volume::Stage;

use super::section::SectionReader;
use super::{Digest, KeptLayers, whiteout};
use crate::builder::{Builder, Dialect};
use crate::{Result, Summary, tar};

/// Builds the tree of the image whose layers are `chain`, and offers each new layer to `kept`.
pub(crate) fn receive(
    chain: &[Digest],
    mut input: impl Read,
    mut replies: impl Write,
    owner: Option<(u32, u32)>,
    kept: &mut KeptLayers,
) -> Result<(Stage, Summary)> {
    let (reused_layers, stage) = kept.stage_highest(chain)?;
    replies.write_all(&(reused_layers as u32).to_le_bytes())?;
    replies.flush()?;

    let mut builder = Builder::new(stage, Dialect::Layer, owner);
    if reused_layers == 0 {
        builder.reset_root()?;
    }
    for id in &chain[reused_layers..] {
        apply_layer(&mut builder, &mut input)?;
        kept.offer(id, &builder.stage)?;
    }
    // The sender may yet fail, on the digest of a layer that it did not have to send.
    io::copy(&mut input, &mut io::sink())?;

    let (stage, mut summary) = builder.finish();
    summary.reused_layers = reused_layers as u64;
    Ok((stage, summary))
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
