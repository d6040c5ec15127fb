//! Ordinary directories, read into a tar stream and written from one. No symlink below the root is ever followed.

mod cursor;
mod pack;
mod restore;
mod unpack;

pub(crate) use pack::pack;
pub(crate) use unpack::unpack;
