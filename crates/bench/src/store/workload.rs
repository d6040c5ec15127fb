//! What each workload asks of an engine, one operation at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::data::{Model, scramble};
use super::engines::Session;
use super::zipf::Zipf;

/// The model takes this many writes at a time, so that its cache misses overlap and hardly count. The engine gets them
/// one by one.
const PREPARED_WRITES: u64 = 64;
const SHORT_SCAN_RECORDS: usize = 50;
/// A full scan goes in pieces of this many records, so that it can be stopped.
const FULL_SCAN_PIECE_RECORDS: usize = 100_000;

/// They run in this order, each on what the earlier ones left. That of YCSB is the one its authors advise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    Insert,
    Get,
    ScanShort,
    ScanFull,
    Upsert,
    GetAfterUpserts,
    YcsbA,
    YcsbB,
    YcsbC,
    YcsbF,
    YcsbD,
    YcsbE,
}

/// When a workload ends.
pub enum Goal {
    Operations(u64),
    Time(Duration),
}

impl Workload {
    /// Workloads that leave much behind have a count, so that every engine is left with the same.
    pub fn goal(self, records: u64, scale: f64) -> Goal {
        let seconds = |seconds: f64| Goal::Time(Duration::from_secs_f64(seconds * scale.max(0.05)));
        match self {
            Self::Insert | Self::ScanFull => Goal::Operations(records),
            Self::Upsert => Goal::Operations(records / 2),
            Self::Get | Self::ScanShort | Self::GetAfterUpserts => seconds(5.0),
            _ => seconds(3.0),
        }
    }

    pub fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::ScanShort | Self::ScanFull | Self::GetAfterUpserts | Self::YcsbC)
    }
}

/// The one client of an engine. It makes the same choices for each.
pub struct Client {
    pub model: Model,
    pub random: Rng,
    zipf: Zipf,
    upserts: u64,
    next_scanned_slot: u64,
}

impl Client {
    pub fn new(records: u64) -> Self {
        let (model, zipf) = (Model::new(records), Zipf::new(records));
        Self { model, random: Rng::with_seed(0), zipf, upserts: 0, next_scanned_slot: 0 }
    }

    /// Does the workload's next step, and returns how many operations that was.
    pub fn step(&mut self, workload: Workload, session: &mut dyn Session, most_operations: u64) -> Result<u64> {
        match workload {
            Workload::Insert => return self.insert_some(session, most_operations),
            Workload::Get => _ = self.any_record().get(session)?,
            Workload::ScanShort => _ = self.any_record().scan(session, SHORT_SCAN_RECORDS)?,
            Workload::ScanFull => {
                let (records, next_slot) = self.at(self.next_scanned_slot).scan(session, FULL_SCAN_PIECE_RECORDS)?;
                self.next_scanned_slot = next_slot;
                return Ok(records);
            }
            Workload::Upsert => return self.upsert_some(session, most_operations),
            Workload::GetAfterUpserts => {
                let number = self.random.u64(1..=self.upserts);
                self.upserted_record(number).get(session)?;
            }
            _ => self.step_ycsb(workload, session)?,
        }
        Ok(1)
    }

    fn insert_some(&mut self, session: &mut dyn Session, most_operations: u64) -> Result<u64> {
        let slots: Vec<u64> = (0..most_operations.min(PREPARED_WRITES)).map(|_| self.model.insert()).collect();
        slots.iter().try_for_each(|&slot| session.put(&self.model.key(slot), &self.model.value(slot)))?;
        Ok(slots.len() as u64)
    }

    fn upsert_some(&mut self, session: &mut dyn Session, most_operations: u64) -> Result<u64> {
        let numbers = self.upserts + 1..=self.upserts + most_operations.min(PREPARED_WRITES);
        let slots: Vec<u64> = numbers.map(|number| self.upserted_record(number).slot).collect();
        self.upserts += slots.len() as u64;
        slots.iter().for_each(|&slot| self.model.increment(slot));
        slots.iter().try_for_each(|&slot| session.upsert(&self.model.key(slot), &1u64.to_le_bytes()))?;
        Ok(slots.len() as u64)
    }

    fn step_ycsb(&mut self, workload: Workload, session: &mut dyn Session) -> Result<()> {
        // Records are numbered as they were inserted, so the popular ones are scattered over the keys.
        let (percent, rank) = (self.random.u8(..100), self.zipf.rank(&mut self.random));
        let scan_records = self.random.usize(1..=100);
        match (workload, percent) {
            (Workload::YcsbA, ..50) | (Workload::YcsbB, ..5) => self.record(rank).update(session),
            (Workload::YcsbF, ..50) => self.record(rank).get(session)?.update(session),
            (Workload::YcsbD | Workload::YcsbE, ..5) => self.insert(session),
            (Workload::YcsbD, _) => self.record(self.model.records - 1 - rank).get(session).map(drop),
            (Workload::YcsbE, _) => self.record(rank).scan(session, scan_records).map(drop),
            _ => self.record(rank).get(session).map(drop),
        }
    }

    fn insert(&mut self, session: &mut dyn Session) -> Result<()> {
        ensure!(!self.model.is_full(), "the key space is used up; raise --scale");
        let slot = self.model.insert();
        session.put(&self.model.key(slot), &self.model.value(slot))
    }

    fn at(&mut self, slot: u64) -> Record<'_> {
        Record { model: &mut self.model, slot }
    }

    fn record(&mut self, number: u64) -> Record<'_> {
        self.at(self.model.slot_of(number))
    }

    fn any_record(&mut self) -> Record<'_> {
        let number = self.random.u64(..self.model.records);
        self.record(number)
    }

    fn upserted_record(&mut self, upsert: u64) -> Record<'_> {
        self.record(scramble(upsert) % self.model.records)
    }
}

/// Does one thing to a record in both the engine and the model.
struct Record<'a> {
    model: &'a mut Model,
    slot: u64,
}

impl Record<'_> {
    fn get(self, session: &mut dyn Session) -> Result<Self> {
        let is_found = session.get(&self.model.key(self.slot), &mut |value| self.model.check(self.slot, value))?;
        ensure!(is_found, "the record in slot {} is missing", self.slot);
        Ok(self)
    }

    fn update(self, session: &mut dyn Session) -> Result<()> {
        self.model.increment(self.slot);
        session.put(&self.model.key(self.slot), &self.model.value(self.slot))
    }

    /// Returns how many records there were, and the slot after the last.
    fn scan(self, session: &mut dyn Session, most_records: usize) -> Result<(u64, u64)> {
        let (model, mut records, mut next_slot) = (&*self.model, 0, self.slot);
        let mut expected = model.slots_from(self.slot).take(most_records);
        session.scan(&model.key(self.slot), most_records, &mut |key, value| {
            let slot = expected.next().context("a scan gave too many records")?;
            ensure!(key == model.key(slot), "a scan gave another key for that of slot {slot}");
            (records, next_slot) = (records + 1, slot + 1);
            model.check(slot, value)
        })?;
        ensure!(expected.next().is_none(), "a scan ended early");
        Ok((records, next_slot))
    }
}
