//! The commonest batches, as single calls.

use crate::batch::Batch;
use crate::error::Result;
use crate::store::Store;

impl Store {
    /// Sets a key's value. This is [`write`](Self::write) of a batch with one change.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(|batch| batch.put(key, value))
    }

    /// Removes a key, if it is there. A full store still takes this.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(|batch| batch.delete(key).use_reserve())
    }

    /// Changes a key's value by the [`Merge`](crate::Merge) function registered under `merge_id`, without reading it.
    pub fn upsert(&self, key: impl AsRef<[u8]>, merge_id: u8, delta: impl AsRef<[u8]>) -> Result<()> {
        self.write_one(|batch| batch.upsert(key, merge_id, delta))
    }

    /// Like [`write`](Self::write), but returns only when the batch and every earlier write are durable.
    ///
    /// # Errors
    /// Those of `write`. If the device fails after the batch was accepted, the error is
    /// [`Error::ReadOnly`](crate::Error::ReadOnly), and the next open finds either all of the batch or none.
    pub fn write_durable(&self, batch: Batch) -> Result<()> {
        self.write(batch)?;
        self.sync()
    }

    fn write_one(&self, fill: impl FnOnce(&mut Batch) -> &mut Batch) -> Result<()> {
        let mut batch = Batch::new();
        fill(&mut batch);
        self.write(batch)
    }
}
