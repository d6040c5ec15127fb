//! Finds one image's layers in a layout: index.json, any nested indexes, and the manifest.
//!
//! The `oci-spec` crate is not used: these few fields are all that is needed, and an image must not be refused for what
//! it has in the others.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::choice::{Candidate, Platform, choose, for_this_machine};
use super::image::Blob;
use super::{Digest, Files, Image};
use crate::{Error, Result};

const INDEX: &str = "index.json";
/// OCI's own name for an image. Docker and containerd put only the tag there, and the whole name in the other.
const REFERENCE_NAME: &str = "org.opencontainers.image.ref.name";
const WHOLE_NAME: &str = "io.containerd.image.name";
/// How the media types of tar layers end, in OCI's spelling and Docker's.
const TAR_SUFFIXES: [&str; 5] = [".tar", ".tar+gzip", ".tar+zstd", ".tar.gzip", ".tar.zstd"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: Digest,
    #[serde(rename = "size")]
    size_bytes: u64,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

/// An index, which has `manifests`, or a manifest, which has the rest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

impl Image {
    pub(crate) fn in_layout(files: Files, tag: Option<&str>) -> Result<Image> {
        if !files.has(INDEX) {
            let is_dockers = matches!(files, Files::Archive(_)) && files.has("manifest.json");
            return Err(Error::NotAnImage {
                expected: "an OCI layout, which holds index.json",
                instead: is_dockers.then_some("docker-archive:"),
            });
        }
        let read = |listed: &Descriptor| listed.blob().open(&files, "the manifest")?.parse::<Document>("the manifest");
        let listed = files.open(INDEX.as_ref(), INDEX)?.parse::<Document>(INDEX)?.manifests.unwrap_or_default();
        let mut manifest = read(&listed[choose(&candidates(&listed), tag)?])?;
        // Digests rule out a cycle of indexes.
        while let Some(listed) = manifest.manifests {
            manifest = read(&listed[for_this_machine(&candidates(&listed))?])?;
        }
        let configuration = manifest.config.ok_or(Error::Layout("the manifest names no configuration".into()))?;
        let layers = manifest.layers.unwrap_or_default();
        if let Some(layer) = layers.iter().find(|layer| !TAR_SUFFIXES.iter().any(|end| layer.media_type.ends_with(end)))
        {
            return Err(Error::Layout(format!("a layer is of type {:?}, which is not a tar", layer.media_type)));
        }
        Image::new(files, &configuration.blob(), layers.iter().map(Descriptor::blob).collect())
    }
}

impl Descriptor {
    fn blob(&self) -> Blob {
        let (algorithm, hex) = self.digest.parts();
        let name = Path::new("blobs").join(algorithm).join(hex);
        Blob { name, size_bytes: self.size_bytes, digest: Some(self.digest.clone()) }
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }
}

fn candidates(listed: &[Descriptor]) -> Vec<Candidate<'_>> {
    Vec::from_iter(listed.iter().map(|image| Candidate {
        names: image.annotation(WHOLE_NAME).or(image.annotation(REFERENCE_NAME)).into_iter().collect(),
        alias: image.annotation(REFERENCE_NAME),
        identity: image.digest.to_string(),
        platform: image.platform.as_ref(),
    }))
}
