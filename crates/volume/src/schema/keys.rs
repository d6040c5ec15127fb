//! The keys that are made from a place.

use std::ops::Range;

use super::codec::MALFORMED_KEY;
use super::{DataKey, Place};
use crate::Result;

/// One of the key ranges that are sorted by place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Family {
    Data = b'D',
    Index = b'I',
    Metadata = b'M',
    Reservations = b'R',
}

impl Place {
    /// What the keys of the records of all hidden places start with.
    pub(crate) const HIDDEN_RECORDS: &[u8] = b"M\0h";
    /// The same for the starts of branches.
    pub(crate) const START_RECORDS: &[u8] = b"M\0g";

    /// What all keys of a family below this place start with. In the index it is also the place's own key.
    pub(crate) fn prefix(&self, family: Family) -> Vec<u8> {
        [&[family as u8], self.bytes()].concat()
    }

    /// The length of this place's prefix in any family.
    pub(crate) fn prefix_bytes(&self) -> usize {
        1 + self.bytes().len()
    }

    /// The range of the keys that have that prefix.
    pub(crate) fn keys(&self, family: Family) -> Range<Vec<u8>> {
        let (start, mut end) = (self.prefix(family), self.prefix(family));
        end.last_mut().into_iter().for_each(|last| *last += 1);
        start..end
    }

    /// The key of this place's record, which lies with those of its siblings and not under its own prefix.
    pub(crate) fn record_key(&self) -> Vec<u8> {
        let (parent, name) = self.split();
        [&[Family::Metadata as u8], parent, &[0], name].concat()
    }

    /// The place whose record has this key.
    pub(crate) fn of_record_key(key: &[u8]) -> Result<Place> {
        let key = key.strip_prefix(&[Family::Metadata as u8]).ok_or(MALFORMED_KEY)?;
        let separator = key.iter().rposition(|&byte| byte == 0).ok_or(MALFORMED_KEY)?;
        Ok(Place::decode(&key[..separator])?.child(Place::stored_name(&key[separator + 1..])?))
    }

    /// The key of a child's record. With an empty name, what all such keys start with.
    pub(crate) fn child_key(&self, name: &[u8]) -> Vec<u8> {
        [&[Family::Metadata as u8], self.bytes(), &[0], name].concat()
    }

    /// The keys of the records of the children whose names sort after `name`.
    pub(crate) fn children_after(&self, name: &[u8]) -> Range<Vec<u8>> {
        let (mut start, mut end) = (self.child_key(name), self.prefix(Family::Metadata));
        start.push(0);
        end.push(1);
        start..end
    }

    /// What the data keys of a file at this very place start with.
    pub(crate) fn own_data(&self) -> Vec<u8> {
        [&[Family::Data as u8], self.bytes(), &[0]].concat()
    }

    /// The range of those keys. The data of what lies below this place comes right after it.
    pub(crate) fn own_data_keys(&self) -> Range<Vec<u8>> {
        self.own_data()..[&[Family::Data as u8], self.bytes(), &[1]].concat()
    }

    pub(crate) fn data_key(&self, key: DataKey) -> Vec<u8> {
        self.key_in(Family::Data, key)
    }

    /// The key of a file's block or extent. Reservations are extents in a family of their own.
    pub(crate) fn key_in(&self, family: Family, key: DataKey) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes().len() + 12);
        bytes.push(family as u8);
        bytes.extend_from_slice(self.bytes());
        key.append_to(&mut bytes);
        bytes
    }

    pub(crate) fn block_keys(&self, blocks: Range<u64>) -> Range<Vec<u8>> {
        self.data_key(DataKey::Block(blocks.start))..self.data_key(DataKey::Block(blocks.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_sorts_as_a_walk_in_name_order_reads_it() {
        let root = Place::tree();
        let files = [root.child(b"a").child(b"z"), root.child(b"a\x01"), root.child(b"a.c"), root.child(b"b")];
        let suffixes = [DataKey::Extent(9), DataKey::Block(0), DataKey::Block(255), DataKey::Block(256)];
        let keys: Vec<_> = files.iter().flat_map(|file| suffixes.map(|suffix| file.data_key(suffix))).collect();
        assert!(keys.is_sorted());
        assert_eq!(DataKey::owner(&keys[1][1..]).unwrap(), files[0]);
        assert_eq!(DataKey::decode(&keys[3][files[0].prefix_bytes()..]).unwrap(), DataKey::Block(256));
    }

    #[test]
    fn the_entries_of_a_directory_come_before_all_that_is_below_them() {
        let root = Place::tree();
        let (last, below) = (root.child(b"\xff"), root.child(b"\x01").child(b"a"));
        assert!(root.children_after(b"").contains(&last.record_key()));
        assert!(root.children_after(b"").end <= below.record_key());
        assert_eq!(Place::of_record_key(&below.record_key()).unwrap(), below);
    }
}
