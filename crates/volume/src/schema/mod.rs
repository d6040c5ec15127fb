//! The keys and values that make up a volume. `docs/keys.md` gives the layouts byte by byte.
//!
//! ```text
//! D place \0 a end      the start of an extent of a file with holes
//! D place \0 b block    up to 4 KiB of a file
//! H                     the header: version, serial limit, features
//! I place               the index: a name of a hard-linked file, or the root of a clone
//! M parent \0 name      a record: an inode, or the id of a hard-linked file
//! ```
//!
//! A place is a path with a NUL after each name. Its first name is `t` for the visible tree, `l<id>` for a
//! hard-linked file, and `h<id>` for something hidden that does not outlive the process: removed or staged.

mod codec;
mod data;
mod header;
mod inode;
mod keys;
mod mark;
mod number;
pub(crate) mod patch;
mod place;
mod record;

pub(crate) use data::{DataKey, checked_block, decode_extent, encode_extent};
pub(crate) use header::{HEADER_KEY, Header};
pub(crate) use inode::{Inode, SETGID};
pub(crate) use keys::Family;
pub(crate) use mark::{CloneMark, Mark, links_below, marks_below};
pub(crate) use number::Number;
pub(crate) use place::{Place, first_name};
pub(crate) use record::{Record, Resolved, TOUCH, touch};

use crate::Options;

/// Registers the merge functions that a volume's upserts name.
pub(crate) fn with_merges(options: Options) -> Options {
    options.merge(patch::PATCH, "pandofs-patch", patch::Patch).merge(TOUCH, "pandofs-touch", record::Touch)
}
