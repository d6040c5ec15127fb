//! Places, and the keys that are made from them.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::codec::{Decoder, Encode, MALFORMED};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, NAME_BYTES_MAX, Result};

const MALFORMED_KEY: Error = Error::Corrupt("a key is malformed");
const BLOCKS_MAX: u64 = FILE_BYTES_MAX.div_ceil(BLOCK_BYTES);
const EXTENT: u8 = b'a';
const BLOCK: u8 = b'b';

/// One of the three key ranges that are sorted by place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Family {
    Data = b'D',
    Index = b'I',
    Metadata = b'M',
}

/// Where something is kept: a sequence of names, each followed by a NUL.
///
/// NUL sorts first, so places sort depth first with each directory in the order of its names.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place(Vec<u8>);

impl Place {
    /// The root of the visible tree.
    pub(crate) fn tree() -> Place {
        Place(b"t\0".to_vec())
    }

    /// The file that the names with this link id share.
    pub(crate) fn linked(id: u64) -> Place {
        Place::numbered(b'l', id)
    }

    /// Something removed but still in use, or staged.
    pub(crate) fn hidden(id: u64) -> Place {
        Place::numbered(b'h', id)
    }

    /// A letter and sixteen hexadecimal digits.
    fn numbered(letter: u8, id: u64) -> Place {
        let digits = (0..16).rev().map(|digit| b"0123456789abcdef"[(id >> (4 * digit)) as usize % 16]);
        Place([letter].into_iter().chain(digits).chain([0]).collect())
    }

    /// What every hidden place starts with. It is no place itself, and serves only to make prefixes.
    pub(crate) fn all_hidden() -> Place {
        Place(b"h".to_vec())
    }

    /// What the keys of the records of all hidden places start with.
    pub(crate) const HIDDEN_RECORDS: &[u8] = b"M\0h";

    /// The id, if this is the place of a hard-linked file.
    pub(crate) fn link_id(&self) -> Option<u64> {
        let digits = str::from_utf8(self.0.strip_prefix(b"l")?.strip_suffix(&[0])?).ok()?;
        u64::from_str_radix(digits, 16).ok().filter(|id| Place::linked(*id) == *self)
    }

    /// Checks bytes that were read from a key.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Place> {
        let names = bytes.strip_suffix(&[0]).map(|names| names.split(|&byte| byte == 0));
        if bytes.is_empty() || names.is_some_and(|mut names| names.all(is_name)) {
            Ok(Place(bytes.to_vec()))
        } else {
            Err(MALFORMED_KEY)
        }
    }

    /// The place whose record has this key.
    pub(crate) fn of_record_key(key: &[u8]) -> Result<Place> {
        let key = key.strip_prefix(&[Family::Metadata as u8]).ok_or(MALFORMED_KEY)?;
        let separator = key.iter().rposition(|&byte| byte == 0).ok_or(MALFORMED_KEY)?;
        Ok(Place::decode(&key[..separator])?.child(Place::stored_name(&key[separator + 1..])?))
    }

    /// Checks a name that was read from a key, so that no reader is ever handed `..` or a path.
    pub(crate) fn stored_name(name: &[u8]) -> Result<&[u8]> {
        if is_name(name) { Ok(name) } else { Err(MALFORMED_KEY) }
    }

    /// Checks a name that a caller gave.
    pub(crate) fn given_name(name: &OsStr) -> Result<&[u8]> {
        match name.as_bytes() {
            name if name.len() > NAME_BYTES_MAX => Err(Error::NameTooLong),
            name if is_name(name) => Ok(name),
            _ => Err(Error::Invalid("a name cannot be empty, \".\" or \"..\", or hold \"/\" or NUL")),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn child(&self, name: &[u8]) -> Place {
        Place([&self.0, name, &[0]].concat())
    }

    /// This place followed by the names, which are given last first.
    pub(crate) fn descend(mut self, names: &[&[u8]]) -> Place {
        self.0.reserve(names.iter().map(|name| name.len() + 1).sum());
        for name in names.iter().rev() {
            self.0.extend_from_slice(name);
            self.0.push(0);
        }
        self
    }

    pub(crate) fn join(&self, relative: &Place) -> Place {
        Place([&self.0[..], &relative.0].concat())
    }

    /// Whether `other` is this place or lies below it.
    pub(crate) fn contains(&self, other: &Place) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The rest of this place after `base`, if that contains it.
    pub(crate) fn relative_to(&self, base: &Place) -> Option<Place> {
        self.0.strip_prefix(&base.0[..]).map(|rest| Place(rest.to_vec()))
    }

    fn split(&self) -> (&[u8], &[u8]) {
        let names = self.0.strip_suffix(&[0]).unwrap_or_default();
        names.split_at(names.iter().rposition(|&byte| byte == 0).map_or(0, |separator| separator + 1))
    }

    pub(crate) fn parent(&self) -> Place {
        Place(self.split().0.to_vec())
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.split().1
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0).filter(|name| !name.is_empty())
    }

    /// The names as a relative path.
    pub(crate) fn relative_path(&self) -> PathBuf {
        self.names().map(OsStr::from_bytes).collect()
    }

    /// The path from the volume's root, if this place is in the visible tree.
    pub(crate) fn visible_path(&self) -> Option<PathBuf> {
        let relative = self.relative_to(&Place::tree())?;
        Some([&b"/"[..]].into_iter().chain(relative.names()).map(OsStr::from_bytes).collect())
    }

    /// What all keys of a family below this place start with. In the index it is also the place's own key.
    pub(crate) fn prefix(&self, family: Family) -> Vec<u8> {
        [&[family as u8], &self.0[..]].concat()
    }

    /// The range of the keys that have that prefix.
    pub(crate) fn keys(&self, family: Family) -> Range<Vec<u8>> {
        let (start, mut end) = (self.prefix(family), self.prefix(family));
        end.last_mut().into_iter().for_each(|last| *last += 1);
        start..end
    }

    /// What the data keys of a file at this very place start with.
    pub(crate) fn own_data(&self) -> Vec<u8> {
        [&[Family::Data as u8], &self.0[..], &[0]].concat()
    }

    /// The key of this place's record, which lies with those of its siblings and not under its own prefix.
    pub(crate) fn record_key(&self) -> Vec<u8> {
        let (parent, name) = self.split();
        [&[Family::Metadata as u8], parent, &[0], name].concat()
    }

    /// The key of a child's record. With an empty name, what all such keys start with.
    pub(crate) fn child_key(&self, name: &[u8]) -> Vec<u8> {
        [&[Family::Metadata as u8], &self.0[..], &[0], name].concat()
    }

    /// The keys of the records of the children whose names sort after `name`.
    pub(crate) fn children_after(&self, name: &[u8]) -> Range<Vec<u8>> {
        let (mut start, mut end) = (self.child_key(name), self.prefix(Family::Metadata));
        start.push(0);
        end.push(1);
        start..end
    }

    pub(crate) fn data_key(&self, key: DataKey) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() + 12);
        bytes.push(Family::Data as u8);
        bytes.extend_from_slice(&self.0);
        key.append_to(&mut bytes);
        bytes
    }

    pub(crate) fn block_keys(&self, blocks: Range<u64>) -> Range<Vec<u8>> {
        self.data_key(DataKey::Block(blocks.start))..self.data_key(DataKey::Block(blocks.end))
    }

    /// The length of this place's prefix in any family.
    pub(crate) fn prefix_bytes(&self) -> usize {
        1 + self.0.len()
    }
}

fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.len() <= NAME_BYTES_MAX && !name.iter().any(|&b| b == 0 || b == b'/')
}

/// The first name in the bytes of a place, or of a key with a place's prefix taken off.
pub(crate) fn first_name(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// What follows a file's prefix in a data key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DataKey {
    /// The extent that ends before this block. Keyed by its end, it is found by one forward seek.
    Extent(u64),
    Block(u64),
}

impl DataKey {
    /// The number is written as its length and then big-endian, which is short and sorts rightly.
    pub(crate) fn append_to(self, bytes: &mut Vec<u8>) {
        let (tag, number) = match self {
            DataKey::Extent(end) => (EXTENT, end),
            DataKey::Block(block) => (BLOCK, block),
        };
        let zeros = number.leading_zeros() as usize / 8;
        bytes.extend_from_slice(&[0, tag, 8 - zeros as u8]);
        bytes.extend_from_slice(&number.to_be_bytes()[zeros..]);
    }

    pub(crate) fn suffix(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }

    pub(crate) fn decode(suffix: &[u8]) -> Result<DataKey> {
        let [0, tag, length, digits @ ..] = suffix else { return Err(MALFORMED_KEY) };
        if digits.len() != usize::from(*length) || digits.len() > 8 || digits.first() == Some(&0) {
            return Err(MALFORMED_KEY);
        }
        match (*tag, digits.iter().fold(0, |number, &digit| number << 8 | u64::from(digit))) {
            (EXTENT, end @ ..=BLOCKS_MAX) => Ok(DataKey::Extent(end)),
            (BLOCK, block @ ..BLOCKS_MAX) => Ok(DataKey::Block(block)),
            _ => Err(MALFORMED_KEY),
        }
    }

    /// The block that a suffix names, where nothing else can be.
    pub(crate) fn decode_block(suffix: &[u8]) -> Result<u64> {
        match DataKey::decode(suffix)? {
            DataKey::Block(block) => Ok(block),
            DataKey::Extent(_) => Err(MALFORMED_KEY),
        }
    }

    /// The file that a data key belongs to; `bytes` is the key without its family, or without a longer prefix.
    pub(crate) fn owner(bytes: &[u8]) -> Result<Place> {
        if bytes.first() == Some(&0) {
            return Ok(Place::default());
        }
        Place::decode(&bytes[..=bytes.windows(2).position(|pair| pair == [0, 0]).ok_or(MALFORMED_KEY)?])
    }
}

pub(crate) fn encode_extent(extent: &Range<u64>) -> Vec<u8> {
    let mut value = Vec::new();
    value.varint(extent.start);
    value
}

pub(crate) fn decode_extent(suffix: &[u8], value: &[u8]) -> Result<Range<u64>> {
    let mut decoder = Decoder(value);
    match (decoder.varint()?, DataKey::decode(suffix)?) {
        (start, DataKey::Extent(end)) if start < end => decoder.finish(start..end),
        _ => Err(MALFORMED),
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
