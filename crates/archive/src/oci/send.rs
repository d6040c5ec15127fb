//! The sending half of an image's import.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use pandofs_volume::Metadata;

use super::section::{SectionWriter, read_u32};
use super::{Image, whiteout};
use crate::entry::{Body, Entry};
use crate::error::OnFile;
use crate::pump::{Counted, pump};
use crate::{Compression, Error, Progress, Result, tar};

pub(crate) fn send(image: &Image, mut sink: impl Write, replies: impl Read, progress: Progress) -> Result<()> {
    let kept_layers = read_u32(replies)? as usize;
    for (index, layer) in image.layers.iter().enumerate() {
        // A layer that is not needed is checked too, so that a damaged layout fails whatever the volume holds.
        let what = format!("layer {}", index + 1);
        let (file, path) = image.open_blob(&layer.blob, &what)?;
        if index < kept_layers {
            progress(layer.blob.size_bytes);
            continue;
        }

        let mut removals = tar::Writer::new(SectionWriter(&mut sink));
        if index > 0 {
            send_removals(&file, &path, &mut removals)?;
        }
        removals.finish()?.finish()?;

        let mut section = SectionWriter(&mut sink);
        layer.diff_id.verify(&format!("{what}, uncompressed,"), |hasher| {
            pump(decompress(&file, progress).on(&path)?, Some(&path), |piece| {
                hasher.update(piece);
                Ok(section.write_all(piece)?)
            })
        })?;
        section.finish()?;
    }
    Ok(())
}

fn send_removals(file: &File, path: &Path, removals: &mut tar::Writer<impl Write>) -> Result<()> {
    let mut reader = tar::Reader::new(decompress(file, &|_| {}).on(path)?).without_end_marker();
    let blame_the_file = |error| match error {
        Error::Stream(cause) => Error::File { path: path.into(), cause },
        other => other,
    };
    while let Some(entry) = reader.next_entry().map_err(blame_the_file)? {
        if whiteout::may_remove(&entry) {
            // Only the name matters.
            removals.entry(&Entry { path: entry.path, body: Body::Directory, metadata: Metadata::default() })?;
        }
    }
    Ok(())
}

/// Reads from the start. The compression is told by content, because media types are often wrong about it.
fn decompress<'a>(mut file: &'a File, progress: Progress<'a>) -> io::Result<Box<dyn Read + 'a>> {
    file.rewind()?;
    let (compression, _) = Compression::detect(file)?;
    file.rewind()?;
    compression.decoder(Counted { source: file, progress })
}
