//! Finds one image's layers in a layout: index.json, any nested indexes, the manifest and the configuration.
//!
//! The `oci-spec` crate is not used: these few fields are all that is needed, and an image must not be refused for what
//! it has in the others.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Digest;
use crate::error::OnFile;
use crate::pump::pump;
use crate::{Error, Result};

const JSON_BYTES_MAX: u64 = 16 << 20;
const TAG_ANNOTATIONS: [&str; 2] = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];
/// How the media types of tar layers end, in OCI's spelling and Docker's.
const TAR_SUFFIXES: [&str; 5] = [".tar", ".tar+gzip", ".tar+zstd", ".tar.gzip", ".tar.zstd"];

pub(crate) struct Image {
    layout: PathBuf,
    pub(super) layers: Vec<Layer>,
}

pub(super) struct Layer {
    pub(super) blob: Descriptor,
    /// The digest of the uncompressed tar.
    pub(super) diff_id: Digest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: Digest,
    #[serde(rename = "size")]
    pub(super) size_bytes: u64,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

/// An index, which has `manifests`, or a manifest, which has the rest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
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
    pub(crate) fn open(layout: &Path, tag: Option<&str>) -> Result<Image> {
        let mut image = Image { layout: layout.into(), layers: Vec::new() };
        let index_path = layout.join("index.json");
        if layout.metadata().on(layout)?.is_file() || !index_path.exists() {
            return Err(Error::Layout("not an OCI layout, which is a directory that holds index.json".into()));
        }
        let index: Document = parse(File::open(&index_path).on(&index_path)?, &index_path, "index.json")?;
        let mut candidates = with_tag(index.manifests.unwrap_or_default(), tag)?;
        // Digests rule out a cycle of indexes.
        let manifest = loop {
            match image.read_json(&for_this_machine(candidates)?, "the manifest")? {
                Document { manifests: Some(manifests), .. } => candidates = manifests,
                manifest => break manifest,
            }
        };
        let config = manifest.config.ok_or(Error::Layout("the manifest names no configuration".into()))?;
        let configuration: Configuration = image.read_json(&config, "the configuration")?;
        let (blobs, diff_ids) =
            (manifest.layers.unwrap_or_default(), configuration.rootfs.diff_ids.unwrap_or_default());
        if blobs.len() != diff_ids.len() {
            let (blobs, diff_ids) = (blobs.len(), diff_ids.len());
            return Err(Error::Layout(format!("the manifest has {blobs} layers but the configuration {diff_ids}")));
        }
        if let Some(blob) = blobs.iter().find(|blob| !TAR_SUFFIXES.iter().any(|end| blob.media_type.ends_with(end))) {
            return Err(Error::Layout(format!("a layer is of type {:?}, which is not a tar", blob.media_type)));
        }
        image.layers = blobs.into_iter().zip(diff_ids).map(|(blob, diff_id)| Layer { blob, diff_id }).collect();
        Ok(image)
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

    /// Opens a blob and checks its digest and size, before anything else looks at it.
    pub(super) fn open_blob(&self, blob: &Descriptor, what: &str) -> Result<(File, PathBuf)> {
        let (algorithm, hex) = blob.digest.parts();
        let path = self.layout.join("blobs").join(algorithm).join(hex);
        if !path.metadata().on(&path)?.is_file() {
            return Err(Error::Layout(format!("{what} is not a regular file")));
        }
        let mut file = File::open(&path).on(&path)?;
        blob.digest.verify(what, |hasher| {
            pump(&file, Some(&path), |piece| {
                hasher.update(piece);
                Ok(())
            })
        })?;
        let size_bytes = file.stream_position().on(&path)?;
        if size_bytes != blob.size_bytes {
            return Err(Error::Layout(format!("{what} has {size_bytes} bytes but should have {}", blob.size_bytes)));
        }
        file.rewind().on(&path)?;
        Ok((file, path))
    }

    fn read_json<T: DeserializeOwned>(&self, blob: &Descriptor, what: &str) -> Result<T> {
        let (file, path) = self.open_blob(blob, what)?;
        parse(file, &path, what)
    }
}

fn parse<T: DeserializeOwned>(file: File, path: &Path, what: &str) -> Result<T> {
    let mut text = Vec::new();
    file.take(JSON_BYTES_MAX).read_to_end(&mut text).on(path)?;
    serde_json::from_slice(&text).map_err(|error| Error::Layout(format!("{what} is malformed: {error}")))
}

impl Descriptor {
    fn tags(&self) -> impl Iterator<Item = &str> {
        TAG_ANNOTATIONS.iter().filter_map(|key| self.annotations.as_ref()?.get(*key)).map(String::as_str)
    }
}

fn with_tag(mut manifests: Vec<Descriptor>, tag: Option<&str>) -> Result<Vec<Descriptor>> {
    let mut tags: Vec<_> = manifests.iter().filter_map(|manifest| manifest.tags().next()).collect();
    tags.sort_unstable();
    tags.dedup();
    let known = if tags.is_empty() { "it has no tags".into() } else { format!("its tags are {}", tags.join(", ")) };
    let is_one_image = tags.len() < 2 || manifests.iter().all(|manifest| manifest.digest == manifests[0].digest);
    match tag {
        None if is_one_image => Ok(manifests),
        None => Err(Error::Layout(format!("the layout holds several images, so name one: {known}"))),
        Some(tag) => {
            manifests.retain(|manifest| manifest.tags().any(|name| name == tag));
            if manifests.is_empty() {
                return Err(Error::Layout(format!("the layout has no image called {tag:?}: {known}")));
            }
            Ok(manifests)
        }
    }
}

/// The only candidate, whatever its platform, or else the first for this machine.
fn for_this_machine(mut candidates: Vec<Descriptor>) -> Result<Descriptor> {
    // Builders list their attestations beside an image, under this platform.
    candidates.retain(|candidate| candidate.platform.as_ref().is_none_or(|platform| platform.os != "unknown"));
    let Some(first) = candidates.first() else { return Err(Error::Layout("the index lists no image".into())) };
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    };
    let is_only = candidates.iter().all(|candidate| candidate.digest == first.digest);
    let suits = |platform: &Platform| platform.os == "linux" && platform.architecture == architecture;
    let found = candidates.into_iter().find(|candidate| is_only || candidate.platform.as_ref().is_some_and(suits));
    found.ok_or_else(|| Error::Layout(format!("the index lists several images, and none for linux/{architecture}")))
}
