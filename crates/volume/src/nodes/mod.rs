//! The files that are in use. This is all in memory, and has no way to reach the store.
//!
//! Every change is written through to the store at once, so a node never holds the only copy of anything that has a
//! name.

mod admission;
mod edits;
mod id_hasher;
mod location;
mod node;
mod offsets;
mod removed;
mod saved;
mod stamps;
mod table;

pub(crate) use admission::{Found, Recognized};
pub(crate) use edits::Edits;
pub(crate) use id_hasher::IdHasher;
pub(crate) use location::{Location, ancestry, locate};
pub(crate) use node::{Counted, Directory, File, Home, Name, Pin, Slot};
pub(crate) use offsets::FIRST_OFFSET;
pub(crate) use stamps::{Moment, Subject};
pub(crate) use table::{Abandoned, NodeTable};
