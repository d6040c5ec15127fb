//! The primitives from which values are built.

use crate::time::NANOSECONDS_PER_SECOND;
use crate::{Error, Result, Timestamp};

pub(super) const MALFORMED: Error = Error::Corrupt("a stored value is malformed");
pub(super) const MALFORMED_KEY: Error = Error::Corrupt("a key is malformed");

/// Appends primitives to a value.
pub(super) trait Encode {
    fn varint(&mut self, value: impl Into<u64>);
    fn signed(&mut self, value: i64);
    fn counted(&mut self, bytes: &[u8]);
    fn time(&mut self, time: Timestamp, base: Timestamp);
}

impl Encode for Vec<u8> {
    fn varint(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn signed(&mut self, value: i64) {
        self.varint((value << 1 ^ value >> 63) as u64);
    }

    fn counted(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    /// The nanoseconds are big-endian, so that times close together start with the same bytes and compress.
    fn time(&mut self, time: Timestamp, base: Timestamp) {
        self.signed(time.seconds.wrapping_sub(base.seconds));
        self.extend_from_slice(&time.nanoseconds.to_be_bytes());
    }
}

/// Takes primitives from the front of a value, trusting nothing in it.
pub(super) struct Decoder<'a>(pub(super) &'a [u8]);

impl<'a> Decoder<'a> {
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or(MALFORMED)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub(super) fn varint<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| MALFORMED);
            }
        }
        Err(MALFORMED)
    }

    pub(super) fn signed(&mut self) -> Result<i64> {
        let value: u64 = self.varint()?;
        Ok((value >> 1) as i64 ^ -((value & 1) as i64))
    }

    pub(super) fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.varint()?;
        self.0.split_off(..length).ok_or(MALFORMED)
    }

    pub(super) fn time(&mut self, base: Timestamp) -> Result<Timestamp> {
        let seconds = base.seconds.wrapping_add(self.signed()?);
        let nanoseconds = u32::from_be_bytes(self.array()?);
        if nanoseconds < NANOSECONDS_PER_SECOND { Ok(Timestamp { seconds, nanoseconds }) } else { Err(MALFORMED) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns what was decoded, provided that nothing is left over.
    pub(super) fn finish<T>(self, decoded: T) -> Result<T> {
        if self.is_empty() { Ok(decoded) } else { Err(MALFORMED) }
    }
}
