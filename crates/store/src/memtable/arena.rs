//! Memory for the batches that memtables point into.

use bytes::{Bytes, BytesMut};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_COPIED_BYTES: usize = CHUNK_BYTES / 32;

/// Packs small batches into shared chunks. One allocation each would scatter their keys, and take the sealer longer
/// to free than to write.
#[derive(Default)]
pub(crate) struct Arena(BytesMut);

impl Arena {
    pub(crate) fn keep(&mut self, mut batch: Vec<u8>) -> Bytes {
        if batch.len() > MAX_COPIED_BYTES {
            // Spare capacity would be memory that no memtable is charged for.
            if batch.capacity() > batch.len() + batch.len() / 4 {
                batch = batch.as_slice().to_vec();
            }
            return batch.into();
        }
        if self.0.capacity() < batch.len() {
            self.0 = BytesMut::with_capacity(CHUNK_BYTES);
        }
        self.0.extend_from_slice(&batch);
        self.0.split().freeze()
    }
}
