//! pandofs, through its public interface.

use anyhow::Result;
use pandofs_store::{Compression, Merge, Options, Store};

use super::{Engine, Session, Settings, VisitRecord, VisitValue, Work, data};

struct Add;
const ADD: u8 = 1;

impl Merge for Add {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        if let Some(value) = value {
            data::add(value, delta);
        }
    }

    fn combine(&self, older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        let mut sum = older.to_vec();
        data::add(&mut sum, newer);
        Some(sum)
    }
}

pub fn create(settings: &Settings) -> Result<Store> {
    let mut options = Options::default()
        .compression(Compression::None)
        .cache_bytes(settings.cache_bytes())
        .table_bytes(settings.buffer_bytes() as usize)
        .merge(ADD, "add", Add);
    if let Some(shape) = settings.shape {
        options = options.fanout(shape.fanout).leaf_bytes(shape.leaf_kib << 10);
    }
    Ok(Store::create(settings.directory.join("pandofs"), options)?)
}

impl Engine for Store {
    fn session(&self, writes: bool, work: &mut Work<'_>) -> Result<()> {
        work(&mut &*self)?;
        if writes { Ok(self.sync()?) } else { Ok(()) }
    }

    fn settle(&self) -> Result<()> {
        while self.step()? {}
        Ok(())
    }
}

impl Session for &Store {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(Store::put(self, key, value)?)
    }

    fn get(&mut self, key: &[u8], visit: &mut VisitValue<'_>) -> Result<bool> {
        Store::get(self, key)?.map_or(Ok(false), |value| visit(&value).map(|()| true))
    }

    fn scan(&mut self, first_key: &[u8], most_records: usize, visit: &mut VisitRecord<'_>) -> Result<()> {
        let mut scan = self.view().range(first_key..);
        for _ in 0..most_records {
            let Some((key, value)) = scan.next_entry()? else { break };
            visit(key, value)?;
        }
        Ok(())
    }

    fn upsert(&mut self, key: &[u8], delta: &[u8]) -> Result<()> {
        Ok(Store::upsert(self, key, ADD, delta)?)
    }
}
