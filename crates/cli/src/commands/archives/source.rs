//! What the SOURCE of an import names. Images are spelt as skopeo spells them.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pandofs_archive::{ImageArchive, Source};

use super::archive_failure;
use crate::failure::{About, Result};
use crate::output::shown;
use crate::progress::Meter;
use crate::standard_streams;

const STANDARD_INPUT: &str = "-";

/// Errors call it `name`.
pub(super) fn open(source: &Path, name: &str) -> Result<Source> {
    let after = |prefix: &str| source.as_os_str().as_bytes().strip_prefix(prefix.as_bytes());
    let opened = if let Some(reference) = after("docker-archive:") {
        return open_archive(ImageArchive::Docker, reference, name);
    } else if let Some(reference) = after("oci-archive:") {
        return open_archive(ImageArchive::Oci, reference, name);
    } else if let Some(reference) = after("oci:") {
        let (layout, tag) = split(reference, |layout| layout.join("index.json").exists());
        Source::image(layout, tag)
    } else if source.as_os_str() == STANDARD_INPUT {
        Ok(Source::open_tar(standard_streams::input()?, Path::new(name)))
    } else {
        Source::open(source)
    };
    opened.map_err(|error| archive_failure(error, name))
}

fn open_archive(kind: ImageArchive, reference: &[u8], name: &str) -> Result<Source> {
    let (path, tag) = split(reference, |path| path.metadata().is_ok_and(|found| !found.is_dir()));
    let file = match path.as_os_str() == STANDARD_INPUT {
        true => standard_streams::input()?,
        false => File::open(path).about(if path.as_os_str().is_empty() { name.into() } else { shown(path) })?,
    };
    let meter = Meter::bytes("Reading");
    Source::image_archive(kind, (file, path), tag, &|bytes| meter.add(bytes))
        .map_err(|error| archive_failure(error, name))
}

/// Splits `PATH[:TAG]`. Either part may hold colons, so the path is the longest start that `fits`, or else the shortest.
fn split(reference: &[u8], fits: impl Fn(&Path) -> bool) -> (&Path, Option<&str>) {
    let colons = (0..reference.len()).rev().filter(|&index| reference[index] == b':');
    let mut splits = std::iter::once(reference.len()).chain(colons).filter_map(|index| {
        let tag = str::from_utf8(reference.get(index + 1..).unwrap_or_default()).ok()?;
        Some((Path::new(OsStr::from_bytes(&reference[..index])), Some(tag).filter(|tag| !tag.is_empty())))
    });
    let fitting = splits.clone().find(|(path, _)| fits(path));
    fitting.or_else(|| splits.next_back()).expect("the whole reference is always a candidate")
}
