//! The sending half of an image's import.

use std::io::{self, Read, Write};

use pandofs_volume::Metadata;

use super::files::Part;
use super::section::{SectionWriter, read_u32};
use super::{Digest, Image, whiteout};
use crate::entry::{Body, Entry};
use crate::error::OnFile;
use crate::pump::{Counted, pump};
use crate::{Compression, Progress, Result, tar};

pub(crate) fn send(image: &Image, mut sink: impl Write, replies: impl Read, progress: Progress) -> Result<()> {
    let kept_layers = read_u32(replies)? as usize;
    for (index, layer) in image.layers.iter().enumerate() {
        // A layer that is not needed is checked too, so that a damaged layout fails whatever the volume holds.
        let what = format!("layer {}", index + 1);
        let part = layer.blob.open(&image.files, &what)?;
        if index < kept_layers {
            match layer.blob.digest {
                Some(_) => progress(layer.blob.size_bytes),
                None => send_checked(&part, (&layer.diff_id, &what), io::sink(), progress)?,
            }
            continue;
        }

        let mut removals = tar::Writer::new(SectionWriter(&mut sink));
        if index > 0 {
            send_removals(&part, &mut removals)?;
        }
        removals.finish()?.finish()?;

        let mut section = SectionWriter(&mut sink);
        send_checked(&part, (&layer.diff_id, &what), &mut section, progress)?;
        section.finish()?;
    }
    Ok(())
}

fn send_checked(part: &Part, (diff_id, what): (&Digest, &str), mut sink: impl Write, progress: Progress) -> Result<()> {
    diff_id.verify(&format!("{what}, uncompressed,"), |hasher| {
        pump(decompress(part, progress)?, Some(&part.shown), |piece| {
            hasher.update(piece);
            Ok(sink.write_all(piece)?)
        })
    })
}

fn send_removals(part: &Part, removals: &mut tar::Writer<impl Write>) -> Result<()> {
    let mut reader = tar::Reader::new(decompress(part, &|_| {})?).without_end_marker();
    while let Some(entry) = reader.next_entry().map_err(|error| error.in_file(&part.shown))? {
        if whiteout::may_remove(&entry) {
            // Only the name matters.
            removals.entry(&Entry { path: entry.path, body: Body::Directory, metadata: Metadata::default() })?;
        }
    }
    Ok(())
}

/// The compression is told by content, because media types are often wrong about it.
fn decompress<'a>(part: &Part, progress: Progress<'a>) -> Result<Box<dyn Read + 'a>> {
    let (compression, _) = Compression::detect(part.clone()).on(&part.shown)?;
    compression.decoder(Counted { source: part.clone(), progress }).on(&part.shown)
}
