//! Inode numbers below 2^53, for programs that keep them in floating point.
//!
//! The lower half of a number stays as it is, and each upper half that is in use gets an index of 21 bits. Where it
//! can, the index is the low bits of the half itself, so an index that was never stored mostly comes out the same again.

use std::collections::{HashMap, HashSet};

use pandofs_store::Need;
use parking_lot::RwLock;

use crate::change::{Chore, Chores, Terms, Writer};
use crate::error::unless_damaged;
use crate::nodes::IdHasher;
use crate::schema::{Decoder, Encode};
use crate::view::View;
use crate::{NodeId, Result};

const KEYS: &[u8] = b"N";
const INDEXES: u32 = 1 << 21;
/// Files that were moved out of a clone keep its upper half, so only a walk can tell which are free. One is made for
/// every so many new ones, which is seldom enough to cost little, and leaves most of the indexes free.
const PRUNE_INTERVAL: usize = 1 << 16;

pub(crate) struct ShortNumbers(RwLock<Table>);

#[derive(Default)]
struct Table {
    indexes: HashMap<u32, u32, IdHasher>,
    taken: HashSet<u32, IdHasher>,
    /// The upper halves whose keys are not as `indexes` says.
    unstored: Vec<u32>,
    /// The size at which the next walk is due.
    prune_at: usize,
    /// During a walk, the halves that have been asked for.
    asked: Option<HashSet<u32>>,
}

fn key(upper: u32) -> Vec<u8> {
    [KEYS, &upper.to_be_bytes()].concat()
}

fn upper_half(inode: u64) -> u32 {
    (inode >> 32) as u32
}

impl ShortNumbers {
    pub(crate) fn load(view: &pandofs_store::View) -> Result<ShortNumbers> {
        let mut table = Table::default();
        for pair in view.prefix(KEYS) {
            let Some((key, value)) = unless_damaged(pair)? else { continue };
            let [upper, index] = [&key[KEYS.len()..], &value[..]].map(|bytes| bytes.try_into().map(u32::from_be_bytes));
            if let (Ok(upper), Ok(index @ 1..INDEXES)) = (upper, index)
                && table.taken.insert(index)
            {
                table.indexes.insert(upper, index);
            }
        }
        table.prune_at = (table.indexes.len() + 1).next_multiple_of(PRUNE_INTERVAL);
        Ok(ShortNumbers(RwLock::new(table)))
    }

    /// The numbers that are not stored yet must stay the same too.
    pub(crate) fn save(&self, out: &mut Vec<u8>) {
        let table = self.0.read();
        out.varint(table.unstored.len() as u64);
        for upper in &table.unstored {
            out.varint(*upper);
            out.varint(table.indexes.get(upper).copied().unwrap_or(0));
        }
    }

    pub(crate) fn restore(&self, input: &mut Decoder, chores: &Chores) -> Result<()> {
        let table = &mut *self.0.write();
        for _ in 0..input.varint::<u64>()? {
            match (input.varint()?, input.varint()?) {
                (upper, 0) => table.unstored.extend(table.indexes.remove(&upper).map(|_| upper)),
                (upper, index) => {
                    table.indexes.insert(upper, index);
                    table.unstored.push(upper);
                }
            }
            chores.raise(Chore::Numbers);
        }
        table.taken = table.indexes.values().copied().collect();
        Ok(())
    }

    /// If every index is taken, the number stays long.
    pub(crate) fn shorten(&self, inode: u64, chores: &Chores) -> u64 {
        let (upper, with) = (upper_half(inode), |index: u32| u64::from(index) << 32 | u64::from(inode as u32));
        if upper == 0 {
            return inode;
        }
        let table = self.0.read();
        if let (Some(index), None) = (table.indexes.get(&upper), &table.asked) {
            return with(*index);
        }
        drop(table);
        let table = &mut *self.0.write();
        table.asked.iter_mut().for_each(|asked| _ = asked.insert(upper));
        if let Some(index) = table.indexes.get(&upper) {
            return with(*index);
        }
        let mut candidates = (0..INDEXES).map(|step| upper.wrapping_add(step) % INDEXES);
        let Some(index) = candidates.find(|index| *index != 0 && table.taken.insert(*index)) else { return inode };
        table.indexes.insert(upper, index);
        table.unstored.push(upper);
        chores.raise(Chore::Numbers);
        with(index)
    }

    pub(crate) fn store(&self, writer: &Writer) -> Result<()> {
        let mut uppers = Vec::new();
        let stored = writer.change(Terms::default(), &mut |plan| {
            let mut table = self.0.write();
            writer.chores.take(Chore::Numbers);
            uppers.append(&mut table.unstored);
            for upper in &uppers {
                match table.indexes.get(upper) {
                    Some(index) => plan.batch.put(key(*upper), index.to_be_bytes()),
                    None => plan.batch.delete(key(*upper)),
                };
            }
            plan.batch.allow(Need::Metadata);
            Ok(((), None))
        });
        if stored.is_err() {
            writer.chores.take(Chore::Numbers);
            self.0.write().unstored.append(&mut uppers);
        }
        stored.map(drop)
    }

    /// Frees the indexes that nothing uses. `observe` gives a view, and the nodes that are in use then.
    pub(crate) fn prune_if_due(&self, observe: impl FnOnce() -> (View, Vec<NodeId>)) -> Result<()> {
        let mut table = self.0.write();
        if table.indexes.len() < table.prune_at {
            return Ok(());
        }
        table.asked = Some(HashSet::new());
        drop(table);
        let (view, nodes) = observe();
        let walked =
            view.tree("/").and_then(|root| root.walk().map(|entry| Ok(upper_half(entry?.attributes.inode))).collect());

        let Table { indexes, taken, unstored, prune_at, asked } = &mut *self.0.write();
        let (asked, walked): (_, Result<HashSet<u32>>) = (asked.take().unwrap_or_default(), walked);
        *prune_at = indexes.len() + PRUNE_INTERVAL;
        let used = HashSet::<u32>::from_iter(nodes.iter().map(|node| upper_half(node.0)).chain(asked).chain(walked?));
        for (upper, index) in indexes.extract_if(|upper, _| !used.contains(upper)) {
            taken.remove(&index);
            unstored.push(upper);
        }
        *prune_at = indexes.len() + PRUNE_INTERVAL;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::{self, SimDevice};
    use crate::{CloneOptions, Options};

    #[test]
    fn halves_that_collide_get_different_indexes_which_last_and_are_freed_when_unused() {
        let (device, options) = (SimDevice::new(64 << 20, 0), Options::default().background(false));
        let volume = sim::create(device.clone(), options.clone()).unwrap();
        volume.create_directories("a").unwrap();
        volume.clone_tree("a", "b", CloneOptions::new()).unwrap();
        let clone = volume.metadata("b").unwrap().inode;
        let rival = clone ^ 1 << 63;
        let short = [rival, clone].map(|inode| volume.short_number(NodeId(inode)));
        assert!(short[0] != short[1] && short.iter().all(|short| *short < 1 << 53 && *short as u32 == clone as u32));
        volume.sync().unwrap();

        let volume = sim::open(device.crash(), options).unwrap();
        assert_eq!(volume.short_number(NodeId(clone)), short[1]);
        let numbers = ShortNumbers::load(volume.view().store()).unwrap();
        numbers.0.write().prune_at = 2;
        numbers.prune_if_due(|| (volume.view(), Vec::new())).unwrap();
        assert_eq!(Vec::from_iter(numbers.0.read().indexes.keys().copied()), [upper_half(clone)]);
    }
}
