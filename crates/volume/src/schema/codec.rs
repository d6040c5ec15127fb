//! The primitives from which values are built: the store's, with times added and the volume's errors.

use pandofs_store::codec;

use crate::time::NANOSECONDS_PER_SECOND;
use crate::{Error, Result, Timestamp};

pub(crate) const MALFORMED: Error = Error::Corrupt("a stored value is malformed");
pub(crate) const MALFORMED_KEY: Error = Error::Corrupt("a key is malformed");

/// Appends primitives to a value.
pub(crate) trait Encode {
    fn varint(&mut self, value: impl Into<u64>);
    fn signed(&mut self, value: i64);
    fn counted(&mut self, bytes: &[u8]);
    fn time(&mut self, time: Timestamp, base: Timestamp);
}

impl Encode for Vec<u8> {
    fn varint(&mut self, value: impl Into<u64>) {
        codec::Encode::varint(self, value.into());
    }

    fn signed(&mut self, value: i64) {
        codec::Encode::signed(self, value);
    }

    fn counted(&mut self, bytes: &[u8]) {
        codec::Encode::string(self, bytes);
    }

    /// The nanoseconds are big-endian, so that times close together start with the same bytes and compress.
    fn time(&mut self, time: Timestamp, base: Timestamp) {
        self.signed(time.seconds.wrapping_sub(base.seconds));
        self.extend_from_slice(&time.nanoseconds.to_be_bytes());
    }
}

/// Takes primitives from the front of a value, trusting nothing in it.
pub(crate) struct Decoder<'a>(pub(crate) &'a [u8]);

impl<'a> Decoder<'a> {
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or(MALFORMED)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(crate) fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    fn by_store<T>(&mut self, read: impl FnOnce(&mut codec::Decoder<'a>) -> pandofs_store::Result<T>) -> Result<T> {
        let mut decoder = codec::Decoder(self.0);
        let value = read(&mut decoder);
        self.0 = decoder.0;
        value.or(Err(MALFORMED))
    }

    pub(crate) fn varint<T: TryFrom<u64>>(&mut self) -> Result<T> {
        T::try_from(self.by_store(codec::Decoder::varint)?).or(Err(MALFORMED))
    }

    pub(crate) fn signed(&mut self) -> Result<i64> {
        self.by_store(codec::Decoder::signed)
    }

    pub(crate) fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.varint()?;
        self.0.split_off(..length).ok_or(MALFORMED)
    }

    pub(crate) fn time(&mut self, base: Timestamp) -> Result<Timestamp> {
        let seconds = base.seconds.wrapping_add(self.signed()?);
        let nanoseconds = u32::from_be_bytes(self.array()?);
        if nanoseconds < NANOSECONDS_PER_SECOND { Ok(Timestamp { seconds, nanoseconds }) } else { Err(MALFORMED) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns what was decoded, provided that nothing is left over.
    pub(crate) fn finish<T>(self, decoded: T) -> Result<T> {
        if self.is_empty() { Ok(decoded) } else { Err(MALFORMED) }
    }
}
