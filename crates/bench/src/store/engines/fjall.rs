//! fjall, an LSM tree. It has filters by default, and no merge functions.

use std::time::Duration;

use anyhow::Result;
use fjall::config::CompressionPolicy;
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use super::{Engine, Session, Settings, VisitRecord, VisitValue, Work};

pub struct Fjall {
    keyspace: Keyspace,
    database: Database,
}

impl Fjall {
    pub fn create(settings: &Settings) -> Result<Self> {
        let database = Database::builder(&settings.directory)
            .cache_size(settings.cache_bytes())
            .worker_threads(crate::system::cores())
            .journal_compression(CompressionType::None)
            .manual_journal_persist(true)
            .open()?;
        let keyspace = database.keyspace("records", || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(settings.buffer_bytes())
                .data_block_compression_policy(CompressionPolicy::disabled())
                .manual_journal_persist(true)
        })?;
        Ok(Self { keyspace, database })
    }
}

impl Engine for Fjall {
    fn session(&self, writes: bool, work: &mut Work<'_>) -> Result<()> {
        work(&mut &self.keyspace)?;
        if writes { Ok(self.database.persist(PersistMode::SyncData)?) } else { Ok(()) }
    }

    /// There is no call that waits, and there is a gap between one compaction and the next. So it must be seen idle
    /// several times running.
    fn settle(&self) -> Result<()> {
        let mut idle_looks = 0;
        while idle_looks < 5 {
            std::thread::sleep(Duration::from_millis(2));
            let flushes = self.database.outstanding_flushes() + self.keyspace.sealed_memtable_count();
            idle_looks = if flushes + self.database.active_compactions() == 0 { idle_looks + 1 } else { 0 };
        }
        Ok(())
    }
}

impl Session for &Keyspace {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.insert(key, value)?)
    }

    fn get(&mut self, key: &[u8], visit: &mut VisitValue<'_>) -> Result<bool> {
        Keyspace::get(self, key)?.map_or(Ok(false), |value| visit(&value).map(|()| true))
    }

    fn scan(&mut self, first_key: &[u8], most_records: usize, visit: &mut VisitRecord<'_>) -> Result<()> {
        self.range(first_key..).take(most_records).try_for_each(|record| {
            let (key, value) = record.into_inner()?;
            visit(&key, &value)
        })
    }
}
