//! Finds one image's layers in what `docker save` writes: manifest.json lists each image's files by name.

use std::path::PathBuf;

use serde::Deserialize;

use super::choice::{Candidate, choose};
use super::image::Blob;
use super::{Digest, Files, Image};
use crate::{Error, Result};

const MANIFEST: &str = "manifest.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<PathBuf>>,
}

impl Image {
    pub(crate) fn in_docker_archive(files: Files, tag: Option<&str>) -> Result<Image> {
        if !files.has(MANIFEST) {
            return Err(Error::NotAnImage {
                expected: "an archive in Docker's format, which holds manifest.json",
                instead: files.has("index.json").then_some("oci-archive:"),
            });
        }
        let mut manifests: Vec<Manifest> = files.open(MANIFEST.as_ref(), MANIFEST)?.parse(MANIFEST)?;
        let candidates = Vec::from_iter(manifests.iter().map(|manifest| Candidate {
            names: manifest.repo_tags.iter().flatten().map(String::as_str).collect(),
            alias: None,
            identity: manifest.config.to_string_lossy().into(),
            platform: None,
        }));
        let manifest = manifests.swap_remove(choose(&candidates, tag)?);
        let blob = |name: PathBuf, what: &str| {
            Ok(Blob { size_bytes: files.open(&name, what)?.size_bytes(), digest: None, name })
        };
        // Each program that writes this format names the configuration for its digest, in one way or another.
        let stem = manifest.config.file_stem().unwrap_or_default().to_string_lossy();
        let digest = Digest::try_from(format!("sha256:{}", stem.trim_start_matches("sha256:"))).ok();
        let configuration = Blob { digest, ..blob(manifest.config, "the configuration")? };
        let layers = manifest.layers.into_iter().flatten().map(|name| blob(name, "a layer")).collect::<Result<_>>()?;
        Image::new(files, &configuration, layers)
    }
}
