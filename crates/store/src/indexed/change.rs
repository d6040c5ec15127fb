//! Changing rows, with their index entries in the same batch.

use std::collections::{BTreeSet, HashMap};

use twox_hash::XxHash3_64;

use super::{IndexedTable, ROW_LOCKS};
use crate::batch::Batch;
use crate::error::Result;

/// A change to one row of an [`IndexedTable`], by key.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Change<'a> {
    /// Adds a row, and reads nothing. The caller vouches that the key is new: if it is not, the row is replaced but
    /// its old index entries stay.
    Insert(&'a [u8], &'a [u8]),
    /// Adds or replaces a row. It reads the old row, which alone tells what index entries to remove.
    Put(&'a [u8], &'a [u8]),
    /// Removes a row, if it is there. It reads the row for the same reason.
    Delete(&'a [u8]),
}

impl<'a> Change<'a> {
    fn key_and_value(self) -> (&'a [u8], Option<&'a [u8]>) {
        match self {
            Self::Insert(key, value) | Self::Put(key, value) => (key, Some(value)),
            Self::Delete(key) => (key, None),
        }
    }
}

impl IndexedTable {
    /// Writes one [`Change::Insert`], which is for new keys only and reads nothing.
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(&[Change::Insert(key.as_ref(), value.as_ref())])
    }

    /// Writes one [`Change::Put`].
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(&[Change::Put(key.as_ref(), value.as_ref())])
    }

    /// Writes one [`Change::Delete`].
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(&[Change::Delete(key.as_ref())])
    }

    /// Applies changes in order, as one batch with all their index entries.
    ///
    /// # Errors
    /// Those of [`Store::write`](crate::Store::write) and [`Store::get`](crate::Store::get). Nothing is applied then.
    pub fn write(&self, changes: &[Change<'_>]) -> Result<()> {
        // No one else may change a row between our read and our write. Taking locks in order rules out deadlock.
        let lock_of = |change: &Change<'_>| XxHash3_64::oneshot(change.key_and_value().0) as usize % ROW_LOCKS;
        let locks: BTreeSet<usize> = changes.iter().map(lock_of).collect();
        let _held: Vec<_> = locks.into_iter().map(|lock| self.row_locks[lock].lock()).collect();

        let (mut batch, mut changed) = (Batch::new(), HashMap::new());
        for change in changes {
            let (key, value) = change.key_and_value();
            let stored;
            let old_value = match changed.insert(key, value) {
                Some(earlier) => earlier,
                None if self.indexes.is_empty() || matches!(change, Change::Insert(..)) => None,
                None => {
                    stored = self.get(&self.view(), key)?;
                    stored.as_deref()
                }
            };
            self.add_change(&mut batch, key, old_value, value);
        }
        if changes.iter().all(|change| matches!(change, Change::Delete(_))) {
            batch.use_reserve();
        }
        self.writer.write(batch)
    }

    fn add_change(&self, batch: &mut Batch, key: &[u8], old_value: Option<&[u8]>, value: Option<&[u8]>) {
        match value {
            Some(value) => batch.put(self.keys.row(key), value),
            None => batch.delete(self.keys.row(key)),
        };
        for index in &self.indexes {
            let [old, new] = [old_value, value].map(|value| (index.extract)(key, value?));
            if old == new {
                continue;
            }
            if let Some((term, _)) = old {
                batch.delete(self.keys.entry(&index.name, &term, key));
            }
            if let Some((term, cover)) = new {
                batch.put(self.keys.entry(&index.name, &term, key), cover);
            }
        }
    }
}
