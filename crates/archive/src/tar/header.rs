//! The 512-byte header that starts every entry.

use std::ops::Range;

use super::{BLOCK_BYTES, parse_digits};

pub(super) type Field = Range<usize>;

pub(super) const NAME: Field = 0..100;
pub(super) const MODE: Field = 100..108;
pub(super) const UID: Field = 108..116;
pub(super) const GID: Field = 116..124;
pub(super) const SIZE: Field = 124..136;
pub(super) const MTIME: Field = 136..148;
const CHECKSUM: Field = 148..156;
const TYPE: usize = 156;
pub(super) const LINK_NAME: Field = 157..257;
const MAGIC: Field = 257..265;
pub(super) const DEVICE_MAJOR: Field = 329..337;
pub(super) const DEVICE_MINOR: Field = 337..345;
/// Only in ustar headers: GNU headers keep other things here.
const PREFIX: Field = 345..500;

const USTAR_MAGIC: &[u8; 8] = b"ustar\x0000";

/// The values of a header's type byte.
pub(super) mod flag {
    pub(crate) const FILE: u8 = b'0';
    pub(crate) const HARD_LINK: u8 = b'1';
    pub(crate) const SYMLINK: u8 = b'2';
    pub(crate) const CHARACTER_DEVICE: u8 = b'3';
    pub(crate) const BLOCK_DEVICE: u8 = b'4';
    pub(crate) const DIRECTORY: u8 = b'5';
    pub(crate) const FIFO: u8 = b'6';
    pub(crate) const PAX_LOCAL: u8 = b'x';
    pub(crate) const PAX_GLOBAL: u8 = b'g';
    pub(crate) const SOLARIS_LOCAL: u8 = b'X';
    pub(crate) const GNU_LISTED_DIRECTORY: u8 = b'D';
    pub(crate) const GNU_LONG_LINK: u8 = b'K';
    pub(crate) const GNU_LONG_NAME: u8 = b'L';
    pub(crate) const GNU_CONTINUED: u8 = b'M';
    pub(crate) const GNU_SPARSE: u8 = b'S';
    pub(crate) const GNU_LABEL: u8 = b'V';
}

/// Whether `bytes` starts with a header whose checksum is right.
pub(crate) fn is_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|block| Header(*block).is_sound())
}

pub(super) struct Header(pub(super) [u8; BLOCK_BYTES]);

impl Header {
    pub(super) fn new(flag: u8) -> Header {
        let mut block = [0; BLOCK_BYTES];
        block[TYPE] = flag;
        block[MAGIC].copy_from_slice(USTAR_MAGIC);
        Header(block)
    }

    pub(super) fn flag(&self) -> u8 {
        self.0[TYPE]
    }

    pub(super) fn is_zero(&self) -> bool {
        self.0 == [0; BLOCK_BYTES]
    }

    /// Some old writers summed signed bytes, so either sum is accepted.
    pub(super) fn is_sound(&self) -> bool {
        let stored = self.number(CHECKSUM);
        stored == Some(self.sum(i32::from).into()) || stored == Some(self.sum(|byte| (byte as i8).into()).into())
    }

    /// The sum of all bytes, with the checksum field counted as spaces.
    fn sum(&self, value: impl Fn(u8) -> i32) -> i32 {
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i32>();
        sum(&self.0) - sum(&self.0[CHECKSUM]) + sum(&[b' '; 8])
    }

    pub(super) fn text(&self, field: Field) -> &[u8] {
        until_nul(&self.0[field])
    }

    pub(super) fn name(&self) -> Vec<u8> {
        match self.text(PREFIX) {
            prefix @ [_, ..] if self.0[MAGIC].starts_with(b"ustar\0") => [prefix, b"/", self.text(NAME)].concat(),
            _ => self.text(NAME).to_vec(),
        }
    }

    /// Reads octal, or GNU's big-endian two's complement, which the top bit announces. A blank field is zero.
    pub(super) fn number(&self, field: Field) -> Option<i64> {
        let bytes = &self.0[field];
        if bytes[0] & 0x80 != 0 {
            let top = i64::from((bytes[0] << 1) as i8 >> 1);
            return bytes[1..].iter().try_fold(top, |value, &byte| value.checked_mul(256)?.checked_add(byte.into()));
        }
        match until_nul(bytes).trim_ascii() {
            [] => Some(0),
            digits => parse_digits(digits, 8)?.try_into().ok(),
        }
    }

    /// Stores as much of `text` as fits, and says whether that was all.
    pub(super) fn set_text(&mut self, field: Field, text: &[u8]) -> bool {
        let kept_bytes = text.len().min(field.len());
        self.0[field][..kept_bytes].copy_from_slice(&text[..kept_bytes]);
        kept_bytes == text.len()
    }

    /// Stores `value` in octal if it fits and zero if not, and says whether it did fit.
    pub(super) fn set_number(&mut self, field: Field, value: u64) -> bool {
        let digits = &mut self.0[field.start..field.end - 1];
        let fits = value >> (3 * digits.len()) == 0;
        let mut rest = if fits { value } else { 0 };
        for digit in digits.iter_mut().rev() {
            *digit = b'0' + (rest & 7) as u8;
            rest >>= 3;
        }
        fits
    }

    /// Stores `value` in GNU's big-endian form. Every field has room for an id, and the size's for any size.
    pub(super) fn set_binary_number(&mut self, field: Field, value: u64) {
        let bytes = &mut self.0[field];
        bytes.copy_from_slice(&u128::from(value).to_be_bytes()[size_of::<u128>() - bytes.len()..]);
        bytes[0] |= 0x80;
    }

    /// Fills in the checksum.
    pub(super) fn seal(&mut self) -> &[u8] {
        let sum = self.sum(i32::from);
        self.set_number(CHECKSUM.start..CHECKSUM.end - 1, sum as u64);
        self.0[CHECKSUM.end - 1] = b' ';
        &self.0
    }
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(field: &[u8; 12]) -> Option<i64> {
        let mut header = Header::new(flag::FILE);
        header.set_text(SIZE, field);
        header.number(SIZE)
    }

    #[test]
    fn numbers_are_octal_or_binary() {
        assert_eq!(number(b"00000001750\0"), Some(1000));
        assert_eq!(number(b"      1750 \0"), Some(1000));
        assert_eq!(number(b"777777777777"), Some((1 << 36) - 1));
        assert_eq!(number(&[0; 12]), Some(0));
        assert_eq!(number(b"\x80\0\0\0\0\0\0\x02\0\0\0\0"), Some(1 << 33));
        assert_eq!(number(&[0xff; 12]), Some(-1));
        assert_eq!(number(b"\x80\x01\0\0\0\0\0\0\0\0\0\0"), None);
        assert_eq!(number(b"00000000009\0"), None);
    }

    #[test]
    fn a_number_too_large_for_octal_is_stored_in_binary() {
        let mut header = Header::new(flag::FILE);
        header.set_binary_number(SIZE, 1 << 33);
        header.set_binary_number(UID, u32::MAX.into());
        assert_eq!((header.number(SIZE), header.number(UID)), (Some(1 << 33), Some(u32::MAX.into())));
    }

    #[test]
    fn a_sealed_header_is_sound_until_it_changes() {
        let mut header = Header::new(flag::FILE);
        header.set_text(NAME, b"caf\xe9");
        assert!(is_header(header.seal()));
        header.0[0] ^= 1;
        assert!(!header.is_sound());
    }
}
