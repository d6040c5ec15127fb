//! The form `IMAGE:/path`. Names may hold colons too, so what exists decides where a path is cut.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::image;

/// The image, and the path below its root, if `typed` has this form.
pub(super) fn parse(typed: &Path) -> Option<(&Path, PathBuf)> {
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

/// For a path that leads nowhere, the image that it seems to name.
pub(super) fn intended_image(typed: &Path) -> Option<&Path> {
    splits(typed).find(|(image, inside)| inside.has_root() && !with_colon(image).exists()).map(|(image, _)| image)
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
