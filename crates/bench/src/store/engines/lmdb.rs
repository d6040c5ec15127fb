//! LMDB, a copy-on-write B-tree in mapped memory. The page cache is its only cache.

use std::ops::Bound;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, RwTxn};

use super::{Engine, Session, Settings, VisitRecord, VisitValue, Work};

pub struct Lmdb {
    environment: Env,
    records: Database<'static, Bytes, Bytes>,
}

impl Lmdb {
    pub fn create(settings: &Settings) -> Result<Self> {
        let mut options = EnvOpenOptions::new();
        // A writable map keeps a transaction's changed pages where the memory limit can push them out. No read-ahead
        // is LMDB's advice for data larger than memory.
        // SAFETY: Neither flag weakens locking or durability, and nothing else opens the files of this new directory.
        let environment = unsafe {
            options.map_size(1 << 38).flags(EnvFlags::WRITE_MAP | EnvFlags::NO_READ_AHEAD).open(&settings.directory)?
        };
        let created = environment.create_databases_and_commit(environment.write_txn()?, |opener, transaction| {
            opener.create_database::<Bytes, Bytes>(transaction, None).map(CommitOrAbort::<_, ()>::Commit)
        });
        let records = created?.unwrap_commit();
        Ok(Self { environment, records })
    }
}

impl Engine for Lmdb {
    /// A write transaction reads as quickly as any, and costs nothing to commit if it changed nothing.
    fn session(&self, _writes: bool, work: &mut Work<'_>) -> Result<()> {
        let mut session = Transaction { transaction: self.environment.write_txn()?, records: self.records };
        work(&mut session)?;
        Ok(session.transaction.commit()?)
    }
}

struct Transaction<'a> {
    transaction: RwTxn<'a>,
    records: Database<'static, Bytes, Bytes>,
}

impl Session for Transaction<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.records.put(&mut self.transaction, key, value)?)
    }

    fn get(&mut self, key: &[u8], visit: &mut VisitValue<'_>) -> Result<bool> {
        self.records.get(&self.transaction, key)?.map_or(Ok(false), |value| visit(value).map(|()| true))
    }

    fn scan(&mut self, first_key: &[u8], most_records: usize, visit: &mut VisitRecord<'_>) -> Result<()> {
        let records = self.records.range(&self.transaction, &(Bound::Included(first_key), Bound::Unbounded))?;
        records.take(most_records).try_for_each(|record| {
            let (key, value) = record?;
            visit(key, value)
        })
    }
}
