//! The keys and values that make up a volume. `docs/keys.md` gives the layouts byte by byte.
//!
//! ```text
//! A directory user           that user may run tree commands below the directory with that number
//! B directory                the directory with that number is a branch
//! D place \0 a end           the start of an extent of a file with holes
//! D place \0 b block         up to 4 KiB of a file
//! H                          the header: version, serials, features
//! I place                    a mark: the root of a clone
//! M parent \0 name           a record: an inode, or the body of a hard-linked file
//! M scope \1 id parent name  a back-reference from a body to one of its names
//! M scope \2 lower           a parent pointer: where the directory with that number is
//! N upper                    what stands for that upper half in short inode numbers
//! O scope                    the scope that it was cloned from
//! Q scope                    the scope waits for a sweep
//! R place \0 a end           the start of an extent for which space is reserved
//! S                          what the last scrub found
//! ```
//!
//! A place is a path with a NUL after each name. Its first name is `t` for the visible tree, `l<scope>` for the
//! bodies of hard-linked files, `g<id>` for the start of a branch, and `h<id>` for something hidden that does not
//! outlive the process: removed or staged.

mod branch;
mod codec;
mod data;
mod header;
mod inode;
mod keys;
mod litter;
mod mark;
mod number;
pub(crate) mod patch;
mod place;
mod provenance;
mod record;
mod scope;
mod scrub;
mod update;

pub use branch::BranchTerms;
pub(crate) use branch::{Branch, Grant, Target, directory_of};
pub(crate) use codec::{Decoder, Encode, MALFORMED};
pub(crate) use data::{DataKey, checked_block, decode_extent, encode_extent};
pub(crate) use header::{HEADER_KEY, Header};
pub(crate) use inode::{Inode, SETGID};
pub(crate) use keys::Family;
pub(crate) use litter::{Litter, Origin};
pub(crate) use mark::{Mark, marks_below, marks_in};
pub(crate) use number::{Body, Number, Scope};
pub(crate) use place::{Place, first_name, from_hexadecimal, names_in};
pub use provenance::{LocalTime, Provenance, SnapshotSource};
pub(crate) use record::Record;
pub(crate) use scope::{BackReference, Pointer, ScopeKey};
pub use scrub::Scrubbed;
pub(crate) use update::update_record;

use crate::Options;

/// Registers the merge functions that a volume's upserts name.
pub(crate) fn with_merges(options: Options) -> Options {
    options
        .merge(patch::PATCH, "pandofs-patch", patch::Patch)
        .merge(update::TOUCH, "pandofs-touch", update::Touch)
        .merge(update::RESTAT, "pandofs-restat", update::Restat)
}
