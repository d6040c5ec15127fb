//! The data of regular files: blocks of 4 KiB, and the extents that tell them from holes.

mod allocation;
mod copy;
mod edit;
mod read;
mod write;

use std::ops::Range;

pub(crate) use allocation::{Extents, join_touching};
pub use write::Allocate;

use crate::BLOCK_BYTES;

/// The blocks that hold any of these bytes.
pub(crate) fn blocks_touching(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES)
}

pub(crate) fn bytes_of(blocks: &Range<u64>) -> Range<u64> {
    blocks.start * BLOCK_BYTES..blocks.end * BLOCK_BYTES
}

/// What two ranges have in common, which may be empty.
pub(crate) fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}
