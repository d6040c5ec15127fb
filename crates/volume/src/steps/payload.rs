//! Moving, copying and erasing the keys below a place.

use pandofs_store::{Batch, Bytes, View};

use crate::error::unless_damaged;
use crate::schema::{DataKey, Family, Inode, Place};
use crate::{BLOCK_BYTES, Result};

/// Up to this much, copying keys is cheaper than the seam that a range operation leaves in the store. It is also what
/// the store itself copies from memory for a clone.
pub(crate) const COPY_BYTES_MAX: u64 = 128 << 10;
/// Up to this many keys, point deletes are cheaper than a range delete.
pub(crate) const POINT_DELETES_MAX: u64 = 8;

/// Everything below a place, on its way to another.
#[derive(Default)]
pub(crate) struct Payload {
    /// Where the ranges are.
    from: Place,
    /// Families that travel as one range operation.
    ranges: Vec<Family>,
    /// Keys that travel one by one, without the prefix of their place. They are written over the ranges.
    keys: Vec<(Family, Vec<u8>, Bytes)>,
}

impl Payload {
    /// Families that a batch has put at a place.
    pub(crate) fn of_ranges(from: Place, ranges: Vec<Family>) -> Payload {
        Payload { from, ranges, keys: Vec::new() }
    }

    /// Adds a key, which is given as it would be at `place`.
    pub(crate) fn put(&mut self, family: Family, place: &Place, key: &[u8], value: Vec<u8>) {
        self.keys.push((family, key[place.prefix_bytes()..].to_vec(), value.into()));
    }

    /// Gathers the data of a file or all that is below a directory, as keys if that comes to `room_bytes` or less.
    pub(crate) fn contents(view: &View, from: Place, inode: &Inode, room_bytes: u64) -> Result<Payload> {
        let mut payload = Payload { from, ..Payload::default() };
        if inode.is_directory() {
            payload.ranges = vec![Family::Metadata, Family::Data];
        } else if inode.blocks > room_bytes / BLOCK_BYTES {
            payload.ranges = vec![Family::Data];
        } else if inode.blocks > 0 {
            payload.add(view, Family::Data, u64::MAX)?;
        }
        Ok(payload)
    }

    /// Adds a family as keys, unless they are too many or some are damaged: a range operation carries damage along.
    pub(crate) fn add(&mut self, view: &View, family: Family, mut room_bytes: u64) -> Result<()> {
        let first = self.keys.len();
        for pair in view.prefix(self.from.prefix(family)).whole() {
            let fitting = unless_damaged(pair)?.filter(|(key, value)| (key.len() + value.len()) as u64 <= room_bytes);
            let Some((mut key, value)) = fitting else {
                self.keys.truncate(first);
                self.ranges.push(family);
                break;
            };
            room_bytes -= (key.len() + value.len()) as u64;
            key.drain(..self.from.prefix_bytes());
            self.keys.push((family, key, value));
        }
        Ok(())
    }

    /// Adds a family as a range, unread.
    pub(crate) fn add_range(&mut self, family: Family) {
        self.ranges.push(family);
    }

    /// Deletes the keys where they were gathered. The ranges stay until they are moved.
    pub(crate) fn delete_keys(&self, batch: &mut Batch) {
        for (family, suffix, _) in &self.keys {
            batch.delete([&self.from.prefix(*family)[..], suffix].concat());
        }
    }

    /// Moves the ranges alone, which frees the old place for something else.
    pub(crate) fn move_ranges(&mut self, batch: &mut Batch, to: &Place) {
        for family in self.ranges.iter().filter(|_| self.from != *to) {
            batch.rename_prefix(self.from.prefix(*family), to.prefix(*family));
        }
        self.from = to.clone();
    }

    /// Becomes a copy of itself, with its ranges at `to`.
    pub(crate) fn clone_ranges(&mut self, batch: &mut Batch, to: &Place) {
        for family in &self.ranges {
            batch.clone_prefix(self.from.prefix(*family), to.prefix(*family));
        }
        self.from = to.clone();
    }

    pub(crate) fn deliver(mut self, batch: &mut Batch, to: &Place) {
        self.move_ranges(batch, to);
        for (family, suffix, value) in &self.keys {
            batch.put([&to.prefix(*family)[..], suffix].concat(), value);
        }
    }
}

/// Erases the data of a file, reading nothing. A range delete takes effect without a merge, so it is for a full volume.
pub(crate) fn erase_data(batch: &mut Batch, place: &Place, inode: &Inode, as_range: bool) {
    if inode.mapped || inode.blocks > if as_range { 0 } else { POINT_DELETES_MAX } {
        batch.delete_prefix(place.prefix(Family::Data));
    } else {
        (0..inode.blocks).for_each(|block| _ = batch.delete(place.data_key(DataKey::Block(block))));
    }
}
