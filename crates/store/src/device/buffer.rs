//! Memory that direct I/O accepts.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;

use super::SECTOR_BYTES;

/// Growable bytes that start at a multiple of the sector size.
pub(crate) struct Buffer {
    memory: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let mut memory = Vec::<u8>::with_capacity(capacity + SECTOR_BYTES);
        let start = memory.as_ptr().addr().wrapping_neg() % SECTOR_BYTES;
        memory.resize(start, 0);
        Self { memory, start }
    }

    pub(crate) fn zeroed(len: usize) -> Self {
        let mut memory = vec![0; len + SECTOR_BYTES];
        let start = memory.as_ptr().addr().wrapping_neg() % SECTOR_BYTES;
        memory.truncate(start + len);
        Self { memory, start }
    }

    /// `bytes`, and zeros up to a whole number of sectors.
    pub(crate) fn padded(bytes: &[u8]) -> Self {
        let mut buffer = Self::with_capacity(bytes.len().next_multiple_of(SECTOR_BYTES));
        buffer.extend(bytes);
        buffer.pad();
        buffer
    }

    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        // The vector must never move by itself, since it would lose its alignment.
        if self.memory.capacity() - self.memory.len() < bytes.len() {
            let mut larger = Self::with_capacity(2 * self.len() + bytes.len());
            larger.memory.extend_from_slice(self);
            *self = larger;
        }
        self.memory.extend_from_slice(bytes);
    }

    pub(crate) fn pad(&mut self) {
        self.extend(&[0; SECTOR_BYTES][..self.len().wrapping_neg() % SECTOR_BYTES]);
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.memory.truncate(self.start + len);
    }

    pub(crate) fn freeze(self) -> Bytes {
        Bytes::from(self.memory).slice(self.start..)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }
}
