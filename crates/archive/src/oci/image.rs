//! One image's layers, wherever they were listed.

use std::path::PathBuf;

use serde::Deserialize;

use super::files::Part;
use super::{Digest, Files};
use crate::{Error, Result};

pub(crate) struct Image {
    pub(super) files: Files,
    pub(super) layers: Vec<Layer>,
}

pub(super) struct Layer {
    pub(super) blob: Blob,
    /// The digest of the uncompressed tar.
    pub(super) diff_id: Digest,
}

/// What is said of one of an image's files.
pub(super) struct Blob {
    pub(super) name: PathBuf,
    pub(super) size_bytes: u64,
    /// Docker's archives give none for a layer as it is stored.
    pub(super) digest: Option<Digest>,
}

#[derive(Deserialize)]
struct Configuration {
    rootfs: RootFileSystem,
}

#[derive(Deserialize)]
struct RootFileSystem {
    diff_ids: Option<Vec<Digest>>,
}

impl Image {
    pub(super) fn new(files: Files, configuration: &Blob, blobs: Vec<Blob>) -> Result<Image> {
        let what = "the configuration";
        let diff_ids =
            configuration.open(&files, what)?.parse::<Configuration>(what)?.rootfs.diff_ids.unwrap_or_default();
        if blobs.len() != diff_ids.len() {
            let (blobs, diff_ids) = (blobs.len(), diff_ids.len());
            return Err(Error::Layout(format!("the manifest has {blobs} layers but the configuration {diff_ids}")));
        }
        Ok(Image {
            files,
            layers: blobs.into_iter().zip(diff_ids).map(|(blob, diff_id)| Layer { blob, diff_id }).collect(),
        })
    }

    /// For each layer, a digest of it together with all below it.
    pub(crate) fn chain(&self) -> Vec<Digest> {
        let mut chain: Vec<Digest> = Vec::new();
        for Layer { diff_id, .. } in &self.layers {
            chain.push(chain.last().map_or_else(|| diff_id.clone(), |below| below.stacked(diff_id)));
        }
        chain
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.blob.size_bytes))
    }
}

impl Blob {
    /// Opens it and checks its digest and size, before anything else looks at it.
    pub(super) fn open(&self, files: &Files, what: &str) -> Result<Part> {
        let part = files.open(&self.name, what)?;
        self.digest.iter().try_for_each(|digest| part.verify(digest, what))?;
        match part.size_bytes() {
            size_bytes if size_bytes == self.size_bytes => Ok(part),
            size_bytes => {
                Err(Error::Layout(format!("{what} has {size_bytes} bytes but should have {}", self.size_bytes)))
            }
        }
    }
}
