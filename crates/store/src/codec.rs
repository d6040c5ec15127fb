//! The few encodings that every stored structure is built from.

use twox_hash::XxHash3_64;

use crate::error::{Error, Result};

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    chained_checksum(0, bytes)
}

/// A checksum that also depends on `seed`, which ties the bytes to a store or to what came before them.
pub(crate) fn chained_checksum(seed: u64, bytes: &[u8]) -> u64 {
    // A fuzzer cannot forge checksums, and the decoders behind them are what it is after.
    if cfg!(fuzzing) { 0 } else { XxHash3_64::oneshot_with_seed(seed, bytes) }
}

pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    let (words_a, words_b) = (a.as_chunks::<8>().0, b.as_chunks::<8>().0);
    let whole = 8 * words_a.iter().zip(words_b).take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

/// The first eight bytes of a key as a number. Unequal heads order their keys without a visit to either.
pub(crate) fn head(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => key.iter().enumerate().fold(0, |head, (at, &byte)| head | u64::from(byte) << (56 - 8 * at)),
    }
}

/// Appends primitives to a value.
pub trait Encode {
    /// Seven bits a byte, lowest first.
    fn varint(&mut self, number: u64);
    /// A varint that counts something.
    fn count(&mut self, number: usize) {
        self.varint(number as u64);
    }
    /// A varint in which 0, -1, 1 and -2 are 0, 1, 2 and 3.
    fn signed(&mut self, number: i64) {
        self.varint((number << 1 ^ number >> 63) as u64);
    }
    /// Eight bytes, lowest first.
    fn fixed(&mut self, number: u64);
    /// A length and that many bytes.
    fn string(&mut self, bytes: &[u8]);
    /// The length shared with `previous`, and the rest as a string.
    fn key_after(&mut self, previous: &[u8], key: &[u8]) {
        let shared = common_prefix_len(previous, key);
        self.count(shared);
        self.string(&key[shared..]);
    }
}

impl Encode for Vec<u8> {
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    fn fixed(&mut self, number: u64) {
        self.extend_from_slice(&number.to_le_bytes());
    }

    fn string(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.extend_from_slice(bytes);
    }
}

/// Reads what [`Encode`] wrote, trusting no length.
#[derive(Clone, Copy)]
pub struct Decoder<'a>(pub &'a [u8]);

#[cold]
fn malformed() -> Error {
    Error::damaged("a record is malformed")
}

impl<'a> Decoder<'a> {
    /// Whether all has been read.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(malformed)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(malformed)
    }

    /// See [`Encode::varint`].
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        match *self.0 {
            [low @ ..0x80, ..] => self.take(1).map(|_| low.into()),
            [low, high @ ..0x80, ..] => self.take(2).map(|_| u64::from(low & 0x7f) | u64::from(high) << 7),
            _ => self.long_varint(),
        }
    }

    /// See [`Encode::signed`].
    pub fn signed(&mut self) -> Result<i64> {
        self.varint().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    fn long_varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            if shift == 63 && byte > 1 {
                break;
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed())
    }

    #[inline]
    pub(crate) fn at_most(&mut self, limit: usize) -> Result<usize> {
        usize::try_from(self.varint()?).ok().filter(|&number| number <= limit).ok_or_else(malformed)
    }

    /// A number of things that follow, each of which takes at least a byte.
    #[inline]
    pub(crate) fn count(&mut self) -> Result<usize> {
        self.at_most(self.0.len())
    }

    pub(crate) fn fixed(&mut self) -> Result<u64> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*bytes))
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<&'a [u8]> {
        let len = self.count()?;
        self.take(len)
    }

    pub(crate) fn key_after(&mut self, previous: &[u8]) -> Result<Vec<u8>> {
        let shared = self.at_most(previous.len())?;
        Ok([&previous[..shared], self.string()?].concat())
    }

    /// A count, and that many items.
    pub(crate) fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }
}
