//! What a file's data keys end in, and the values that they lead to.

use std::ops::Range;

use super::Place;
use super::codec::{Decoder, Encode, MALFORMED, MALFORMED_KEY};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, Result};

const BLOCKS_MAX: u64 = FILE_BYTES_MAX.div_ceil(BLOCK_BYTES);
const EXTENT: u8 = b'a';
const BLOCK: u8 = b'b';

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

/// Refuses a value that cannot be a block.
pub(crate) fn checked_block(value: &[u8]) -> Result<&[u8]> {
    if value.len() as u64 <= BLOCK_BYTES { Ok(value) } else { Err(Error::Corrupt("a block is too long")) }
}
