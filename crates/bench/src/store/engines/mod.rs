//! The engines behind one interface, each set up for the same memory, durability, compression and threads.

mod fjall;
mod lmdb;
mod pandofs;
mod redb;
mod rocksdb;
mod rocksdb_api;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::data::{self, VALUE_BYTES};

pub type Work<'a> = dyn FnMut(&mut dyn Session) -> Result<()> + 'a;
pub type VisitValue<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;
pub type VisitRecord<'a> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 'a;

pub trait Engine {
    /// Does some work, and makes it durable if it `writes`. An engine with transactions uses one for all of it.
    fn session(&self, writes: bool, work: &mut Work<'_>) -> Result<()>;

    /// Returns when the engine has no background work left.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
}

/// Results are lent to a visitor, so that no engine pays for a copy that it could do without.
pub trait Session {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// Returns whether the key was found.
    fn get(&mut self, key: &[u8], visit: &mut VisitValue<'_>) -> Result<bool>;

    fn scan(&mut self, first_key: &[u8], most_records: usize, visit: &mut VisitRecord<'_>) -> Result<()>;

    /// Applies [`data::add`]. An engine without merge functions has to read the value first.
    fn upsert(&mut self, key: &[u8], delta: &[u8]) -> Result<()> {
        let mut value = [0; VALUE_BYTES];
        let is_found = self.get(key, &mut |found| Ok(found.try_into().map(|found| value = found)?))?;
        ensure!(is_found, "a record to upsert is missing");
        data::add(&mut value, delta);
        self.put(key, &value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Kind {
    Pandofs,
    Rocksdb,
    Redb,
    Fjall,
    Lmdb,
}

impl Kind {
    pub fn check_installed(self) -> Result<()> {
        if self == Self::Rocksdb { rocksdb_api::Api::load().map(drop) } else { Ok(()) }
    }

    pub fn create(self, settings: &Settings) -> Result<Box<dyn Engine>> {
        std::fs::create_dir(&settings.directory)?;
        Ok(match self {
            Self::Pandofs => Box::new(pandofs::create(settings)?),
            Self::Rocksdb => Box::new(rocksdb::Rocksdb::create(settings)?),
            Self::Redb => Box::new(redb::create(settings)?),
            Self::Fjall => Box::new(fjall::Fjall::create(settings)?),
            Self::Lmdb => Box::new(lmdb::Lmdb::create(settings)?),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub directory: PathBuf,
    pub memory_bytes: u64,
    /// For pandofs, in place of its default.
    pub shape: Option<Shape>,
}

impl Settings {
    /// The rest of the memory is for write buffers, the process itself and the page cache.
    fn cache_bytes(&self) -> u64 {
        self.memory_bytes / 3
    }

    /// The size of one of up to three write buffers.
    fn buffer_bytes(&self) -> u64 {
        self.memory_bytes / 8
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    pub fanout: usize,
    pub leaf_kib: usize,
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "fan-out {}, {} KiB", self.fanout, self.leaf_kib)
    }
}
