//! The form `IMAGE:/path`. Names may hold colons too, so what exists decides where a path is cut.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::failure::Failure;
use crate::image;
use crate::output::shown;

/// The image, and the path below its root, if `typed` has this form.
pub(crate) fn parse(typed: &Path) -> Option<(&Path, PathBuf)> {
    let (image, inside) = splits(typed).find(|(image, inside)| {
        (inside.has_root() || inside.as_os_str().is_empty()) && image::can_be_at(image) && !with_colon(image).exists()
    })?;
    let mut below = PathBuf::new();
    for component in inside.components() {
        match component {
            Component::Normal(name) => below.push(name),
            Component::ParentDir => _ = below.pop(),
            _ => {}
        }
    }
    Some((image, below))
}

/// The image that `typed` names as a whole: `IMAGE`, `IMAGE/` or `IMAGE:/`.
pub(crate) fn whole(typed: &Path) -> Option<&Path> {
    match parse(typed) {
        Some((image, below)) => below.as_os_str().is_empty().then_some(image),
        None => Some(typed.components().as_path()).filter(|image| image::can_be_at(image)),
    }
}

/// Reads an IMAGE argument, which need not exist.
pub(crate) fn argument() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|typed| match (whole(&typed), parse(&typed)) {
        (None, Some((image, _))) => Err(format!("it is a path inside a volume; name only the image, {}", shown(image))),
        (image, _) => Ok(image.unwrap_or(&typed).to_owned()),
    })
}

/// For a path that leads nowhere, what is wrong with it if it was meant to have this form.
pub(super) fn mistake(typed: &Path) -> Option<Failure> {
    splits(typed).filter(|(image, _)| !with_colon(image).exists()).find_map(|(image, inside)| {
        if inside.has_root() {
            return Some(Failure::new(format!("there is no image {}", shown(image))).advice("check the path"));
        }
        let advice = format!("for a path inside that image, write {}", shown(root(image).join(inside)));
        image::can_be_at(image).then(|| Failure::new("no such file or directory").advice(advice))
    })
}

/// `IMAGE:/`.
pub(super) fn root(image: &Path) -> PathBuf {
    with_colon(image).join("")
}

/// Each way to cut a path at a colon.
fn splits(path: &Path) -> impl Iterator<Item = (&Path, &Path)> {
    let bytes = path.as_os_str().as_bytes();
    let part = |bytes| Path::new(OsStr::from_bytes(bytes));
    (0..bytes.len()).filter(|&at| bytes[at] == b':').map(move |at| (part(&bytes[..at]), part(&bytes[at + 1..])))
}

fn with_colon(image: &Path) -> PathBuf {
    let mut text = image.as_os_str().to_owned();
    text.push(":");
    text.into()
}
