//! What makes a store survive: the superblock, the manifest of the skeleton, and the log of recent batches.

pub(crate) mod identity;
pub(crate) mod log;
pub(crate) mod manifest;
pub(crate) mod place;
#[cfg(test)]
mod sample;
pub(crate) mod skeleton;
pub(crate) mod superblock;
