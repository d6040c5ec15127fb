//! OCI images: a layout or an archive, applied layer by layer, each to a clone of the one below.
//!
//! The receiver speaks first, with the number of layers that the volume has already (a little-endian `u32`). For each
//! further layer the sender writes two [sections](section): a tar stream of what it [removes](whiteout), and then the
//! layer itself. A whiteout hides only what lower layers made, wherever it stands in its own. Taking removals first
//! gives that meaning with no record of what the layer has touched, at the price of reading it twice.

mod archive;
mod choice;
mod digest;
mod docker;
mod files;
mod image;
mod kept;
mod layout;
mod receive;
mod section;
mod send;
mod whiteout;

pub(crate) use archive::Archive;
pub(crate) use digest::Digest;
pub(crate) use files::Files;
pub(crate) use image::Image;
pub(crate) use kept::KeptLayers;
pub(crate) use receive::receive;
pub(crate) use send::send;
