//! redb, a copy-on-write B-tree.

use anyhow::{Result, bail};
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::{Engine, Session, Settings, VisitRecord, VisitValue, Work};

type Slice = &'static [u8];
const RECORDS: TableDefinition<'_, Slice, Slice> = TableDefinition::new("records");

/// Its cache is its write buffer too, so it gets the share of both.
pub fn create(settings: &Settings) -> Result<Database> {
    let cache_bytes = settings.cache_bytes() + settings.buffer_bytes();
    Ok(Database::builder().set_cache_size(cache_bytes as usize).create(settings.directory.join("redb"))?)
}

impl Engine for Database {
    fn session(&self, writes: bool, work: &mut Work<'_>) -> Result<()> {
        if !writes {
            return work(&mut Records(self.begin_read()?.open_table(RECORDS)?));
        }
        let transaction = self.begin_write()?;
        work(&mut Records(transaction.open_table(RECORDS)?))?;
        Ok(transaction.commit()?)
    }
}

/// The table of either kind of transaction.
struct Records<T>(T);

trait Put {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
}

impl Put for Table<'_, Slice, Slice> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.insert(key, value).map(drop)?)
    }
}

impl Put for ReadOnlyTable<Slice, Slice> {
    fn put(&mut self, _: &[u8], _: &[u8]) -> Result<()> {
        bail!("a workload wrote in a session for reading")
    }
}

impl<T: ReadableTable<Slice, Slice> + Put> Session for Records<T> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.0.put(key, value)
    }

    fn get(&mut self, key: &[u8], visit: &mut VisitValue<'_>) -> Result<bool> {
        self.0.get(key)?.map_or(Ok(false), |value| visit(value.value()).map(|()| true))
    }

    fn scan(&mut self, first_key: &[u8], most_records: usize, visit: &mut VisitRecord<'_>) -> Result<()> {
        self.0.range(first_key..)?.take(most_records).try_for_each(|record| {
            let (key, value) = record?;
            visit(key.value(), value.value())
        })
    }
}
