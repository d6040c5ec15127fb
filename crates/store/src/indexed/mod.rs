//! Rows with secondary indexes, made of ordinary keys, batches and clones.

mod change;
mod index;
mod keys;
mod query;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::batch::Batch;
use crate::engine::Writer;
use crate::error::{Error, Result};
use crate::read::View;
use crate::store::{Claims, Store};
pub use change::Change;
pub use index::Index;
use keys::Keys;
pub use query::{Row, Rows};

/// Rows share this many locks, so that updates of different rows seldom wait for each other's reads.
const ROW_LOCKS: usize = 64;
const BUILD_BATCH_BYTES: usize = 1 << 20;

/// Rows, and indexes that always agree with them: in every view, and after any crash.
///
/// A table owns the keys of its store that start with its name and a NUL. It has one handle at a time, which any
/// number of threads may share. Its writes are as durable as those of [`Store::write`].
///
/// ```
/// use pandofs_store::{Index, IndexedTable, Options, Store};
///
/// # let directory = tempfile::tempdir()?;
/// # let store = Store::create(directory.path().join("example"), Options::default())?;
/// let by_colour = Index::new("colour", |_fruit, colour| Some(colour.to_vec()));
/// let fruit = IndexedTable::open(&store, "fruit", [by_colour])?;
/// fruit.insert("lime", "green")?;
/// fruit.insert("banana", "green")?;
/// fruit.put("banana", "yellow")?;
///
/// let green = fruit.query(&store.view(), "colour", "green"..="green")?;
/// assert_eq!(green.map(|row| Ok(row?.key)).collect::<pandofs_store::Result<Vec<_>>>()?, [b"lime"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct IndexedTable {
    writer: Arc<Writer>,
    /// A second handle would share neither the locks nor the indexes of the first.
    open_tables: Claims,
    keys: Keys,
    indexes: Vec<Index>,
    row_locks: [Mutex<()>; ROW_LOCKS],
}

impl IndexedTable {
    /// Opens a table, which is empty if it is new. An index that it does not have yet is built from its rows.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the table has an index that is not among `indexes`, if two of those have one name, if
    /// `name` holds a NUL, or if the table is open already.
    pub fn open(store: &Store, name: &str, indexes: impl IntoIterator<Item = Index>) -> Result<Self> {
        let (writer, open_tables) = store.share();
        let table = Self::claim(&writer, &open_tables, name, indexes.into_iter().collect())?;
        let mut unbuilt: HashSet<&[u8]> = HashSet::new();
        if let Some(index) = table.indexes.iter().find(|index| !unbuilt.insert(index.name.as_bytes())) {
            return Err(Error::Invalid(format!("two indexes are named {:?}", index.name)));
        }
        let catalogue = table.keys.catalogue("");
        for entry in table.view().prefix(&catalogue) {
            let index = &entry?.0[catalogue.len()..];
            if !unbuilt.remove(index) {
                let index = String::from_utf8_lossy(index);
                return Err(Error::Invalid(format!("the table {name:?} opens only with its index {index:?}")));
            }
        }
        for index in table.indexes.iter().filter(|index| unbuilt.contains(index.name.as_bytes())) {
            table.build(index)?;
        }
        Ok(table)
    }

    /// Clones the rows and indexes to another name, in time that does not depend on their size, and opens the clone.
    /// It replaces any table of that name.
    ///
    /// # Errors
    /// Those of [`Store::write`], or [`Error::Invalid`] if a table of that name is open or the name holds a NUL.
    pub fn fork(&self, name: &str) -> Result<Self> {
        let fork = Self::claim(&self.writer, &self.open_tables, name, self.indexes.clone())?;
        let mut batch = Batch::new();
        batch.clone_prefix(&self.keys.prefix, &fork.keys.prefix);
        self.writer.write(batch)?;
        Ok(fork)
    }

    /// Removes an index, so that the table opens without it.
    ///
    /// # Errors
    /// Those of [`Store::write`], or [`Error::Invalid`] if the table has no such index.
    pub fn remove_index(&mut self, index: &str) -> Result<()> {
        let position = self.position_of(index)?;
        let mut batch = Batch::new();
        batch.delete(self.keys.catalogue(index)).delete_prefix(self.keys.index(index)).use_reserve();
        self.writer.write(batch)?;
        self.indexes.remove(position);
        Ok(())
    }

    /// Removes the table with its rows and indexes, in time that does not depend on their size.
    pub fn remove(self) -> Result<()> {
        let mut batch = Batch::new();
        batch.delete_prefix(&self.keys.prefix).use_reserve();
        self.writer.write(batch)
    }

    fn claim(writer: &Arc<Writer>, open_tables: &Claims, name: &str, indexes: Vec<Index>) -> Result<Self> {
        let keys = Keys::new(name)?;
        if !open_tables.lock().insert(keys.prefix.clone()) {
            return Err(Error::Invalid(format!("the table {name:?} is open already")));
        }
        let row_locks = std::array::from_fn(|_| Mutex::new(()));
        Ok(Self { writer: writer.clone(), open_tables: open_tables.clone(), keys, indexes, row_locks })
    }

    /// The index enters the catalogue last. After a crash before that it is built again, from nothing.
    fn build(&self, index: &Index) -> Result<()> {
        let mut batch = Batch::new();
        batch.delete_prefix(self.keys.index(&index.name));
        for row in self.rows::<&[u8]>(&self.view(), ..) {
            let row = row?;
            if let Some((term, cover)) = (index.extract)(&row.key, &row.value) {
                batch.put(self.keys.entry(&index.name, &term, &row.key), cover);
            }
            if batch.len_bytes() >= BUILD_BATCH_BYTES {
                self.writer.write(std::mem::take(&mut batch))?;
            }
        }
        batch.put(self.keys.catalogue(&index.name), []);
        self.writer.write(batch)
    }

    fn position_of(&self, name: &str) -> Result<usize> {
        let position = self.indexes.iter().position(|index| index.name == name);
        position.ok_or_else(|| Error::Invalid(format!("the table has no index {name:?}")))
    }

    fn view(&self) -> View {
        self.writer.view()
    }
}

impl Drop for IndexedTable {
    fn drop(&mut self) {
        self.open_tables.lock().remove(&self.keys.prefix);
    }
}
