//! The tar format: ustar, GNU and pax are read, and pax is written.
//!
//! Tar is also the language between the two halves of an import or export, so that a plain archive passes through the
//! command untouched. The `tar` crate is not used: it reads neither pax sparse files nor global headers, and it takes
//! an archive that was cut between two entries for a whole one.

mod acl;
mod header;
mod input;
mod pax;
mod reader;
mod sparse;
mod writer;

pub(crate) use header::is_header;
pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

/// Headers take one block, and data is padded to a whole number of blocks.
pub(crate) const BLOCK_BYTES: usize = 512;

/// The zeros that follow `length_bytes` of data.
fn padding_bytes(length_bytes: u64) -> usize {
    (length_bytes.wrapping_neg() % BLOCK_BYTES as u64) as usize
}

/// Parses digits alone, which is stricter than `str::parse`.
fn parse_digits(text: &[u8], radix: u32) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    text.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

fn parse_decimal(text: &[u8]) -> Option<u64> {
    parse_digits(text, 10)
}
