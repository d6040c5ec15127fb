//! The records, and a model of them against which every result is checked.
//!
//! The key space is cut into equal slots, and each slot has one random key. So keys are spread evenly, and yet the
//! key that must come next in a scan is known at the cost of one byte a slot.

use anyhow::{Result, ensure};
use fastrand::Rng;

pub const KEY_BYTES: usize = 24;
pub const VALUE_BYTES: usize = 100;
/// A value starts with a counter, which upserts add to. The rest is random and follows from the key.
const COUNTER_BYTES: usize = 8;

/// The finaliser of SplitMix64.
pub fn scramble(number: u64) -> u64 {
    let number = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}

/// The merge function of every engine: adds the number in `delta` to the counter in `value`.
pub fn add(value: &mut [u8], delta: &[u8]) {
    if let (Some(counter), Some(delta)) = (value.first_chunk_mut(), delta.first_chunk()) {
        *counter = u64::from_le_bytes(*counter).wrapping_add(u64::from_le_bytes(*delta)).to_le_bytes();
    }
}

pub struct Model {
    /// For each slot, zero if it is empty and else its counter as [`residue`] gives it.
    counters: Vec<u8>,
    slot_width: u64,
    /// How many have been inserted.
    pub records: u64,
}

fn residue(counter: u64) -> u8 {
    ((counter + 254) % 255 + 1) as u8
}

impl Model {
    /// An empty model with room for `records`, and for those that later workloads add.
    pub fn new(records: u64) -> Self {
        let slots = records + records / 4 + 100_000;
        Self { counters: vec![0; slots as usize], slot_width: u64::MAX / slots, records: 0 }
    }

    fn slots(&self) -> u64 {
        self.counters.len() as u64
    }

    pub fn is_full(&self) -> bool {
        self.records == self.slots()
    }

    /// The slot of the record that is inserted `number`th: a random permutation, by a Feistel network that is
    /// applied again until its result is in range.
    pub fn slot_of(&self, mut number: u64) -> u64 {
        let half_bits = self.slots().ilog2() / 2 + 1;
        let mask = (1 << half_bits) - 1;
        loop {
            for round in 1..=4 {
                let (high, low) = (number >> half_bits, number & mask);
                number = low << half_bits | (high ^ scramble(low | round << 56) & mask);
            }
            if number < self.slots() {
                return number;
            }
        }
    }

    pub fn key(&self, slot: u64) -> [u8; KEY_BYTES] {
        let (mut random, mut key) = (Rng::with_seed(scramble(slot)), [0; KEY_BYTES]);
        key[..8].copy_from_slice(&(slot * self.slot_width + random.u64(..self.slot_width)).to_be_bytes());
        random.fill(&mut key[8..]);
        key
    }

    pub fn value(&self, slot: u64) -> [u8; VALUE_BYTES] {
        let mut value = [0; VALUE_BYTES];
        value[0] = self.counters[slot as usize];
        Rng::with_seed(scramble(!slot)).fill(&mut value[COUNTER_BYTES..]);
        value
    }

    /// Adds a record, and returns its slot.
    pub fn insert(&mut self) -> u64 {
        let slot = self.slot_of(self.records);
        self.records += 1;
        self.counters[slot as usize] = 1;
        slot
    }

    pub fn increment(&mut self, slot: u64) {
        let counter = &mut self.counters[slot as usize];
        *counter = residue(u64::from(*counter) + 1);
    }

    /// The slots that have records, in key order.
    pub fn slots_from(&self, first: u64) -> impl Iterator<Item = u64> {
        (first..self.slots()).filter(|&slot| self.counters[slot as usize] != 0)
    }

    pub fn check(&self, slot: u64, found: &[u8]) -> Result<()> {
        let expected = self.value(slot);
        let is_right = found.split_first_chunk().is_some_and(|(counter, rest)| {
            residue(u64::from_le_bytes(*counter)) == expected[0] && *rest == expected[COUNTER_BYTES..]
        });
        ensure!(is_right, "the record in slot {slot} has the wrong value");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_is_used_once_and_keys_sort_as_slots_do() {
        let mut model = Model::new(1000);
        while !model.is_full() {
            model.insert();
        }
        assert_eq!(model.slots_from(0).count() as u64, model.records);
        assert!(model.slots_from(0).map(|slot| model.key(slot)).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_lost_upsert_or_a_wrong_byte_shows() {
        let mut model = Model::new(1000);
        let slot = model.insert();
        let mut value = model.value(slot);
        for _ in 0..600 {
            model.increment(slot);
            assert!(model.check(slot, &value).is_err());
            add(&mut value, &1u64.to_le_bytes());
            model.check(slot, &value).unwrap();
        }
        value[VALUE_BYTES - 1] ^= 1;
        assert!(model.check(slot, &value).is_err());
    }
}
