//! The maps that say where a sparse file's data belongs.

use std::io::{Read, Write};

use super::header::{Field, Header};
use super::input::Input;
use super::pax::Records;
use super::{BLOCK_BYTES, padding_bytes, parse_decimal};
use crate::Result;
use crate::entry::{Extent, data_bytes};

/// A map comes before the data and must be held meanwhile, so its size is bounded.
const EXTENTS_MAX: usize = 1 << 24;

const NUMBER_BYTES: usize = 12;
const GNU_MAP_START: usize = 386;
const GNU_EXTENTS_IN_HEADER: usize = 4;
const GNU_EXTENTS_IN_BLOCK: usize = 21;
pub(super) const GNU_SIZE: Field = 483..495;

pub(super) fn extent(offset_bytes: u64, length_bytes: u64) -> Option<Extent> {
    Some(offset_bytes..offset_bytes.checked_add(length_bytes)?)
}

fn parsed_extent(offset_bytes: Option<u64>, length_bytes: Option<u64>) -> Option<Extent> {
    extent(offset_bytes?, length_bytes?)
}

/// Reads the map of GNU's own format, which starts in the header and goes on in extra blocks. `None` if malformed.
pub(super) fn read_gnu_map(header: &Header, input: &mut Input<impl Read>) -> Result<Option<Vec<Extent>>> {
    let mut map = Vec::new();
    let (mut block, mut start, mut slots) = (Header(header.0), GNU_MAP_START, GNU_EXTENTS_IN_HEADER);
    while map.len() <= EXTENTS_MAX {
        let end = start + slots * 2 * NUMBER_BYTES;
        let number = |at: usize| u64::try_from(block.number(at..at + NUMBER_BYTES)?).ok();
        for slot in (start..end).step_by(2 * NUMBER_BYTES).take_while(|slot| block.0[slot + NUMBER_BYTES] != 0) {
            let Some(extent) = parsed_extent(number(slot), number(slot + NUMBER_BYTES)) else { return Ok(None) };
            map.push(extent);
        }
        let is_continued = block.0[end] != 0;
        if !is_continued {
            return Ok(Some(map));
        }
        block.0.copy_from_slice(input.take(BLOCK_BYTES)?);
        (start, slots) = (0, GNU_EXTENTS_IN_BLOCK);
    }
    Ok(None)
}

/// Reads the map of pax version 1: a count, then offsets and lengths, one to a line. `None` if malformed.
pub(super) fn read_pax_map(input: &mut Input<impl Read>) -> Result<Option<Vec<Extent>>> {
    let start_bytes = input.position_bytes();
    let Some(count) = read_line(input)?.filter(|&count| count <= EXTENTS_MAX as u64) else { return Ok(None) };
    let mut map = Vec::new();
    for _ in 0..count {
        let Some(extent) = parsed_extent(read_line(input)?, read_line(input)?) else { return Ok(None) };
        map.push(extent);
    }
    input.take(padding_bytes(input.position_bytes() - start_bytes))?;
    Ok(Some(map))
}

fn read_line(input: &mut Input<impl Read>) -> Result<Option<u64>> {
    let mut digits = [0; 24];
    for length in 0..digits.len() {
        match input.take(1)?[0] {
            b'\n' => return Ok(parse_decimal(&digits[..length])),
            digit => digits[length] = digit,
        }
    }
    Ok(None)
}

/// Whether the extents are in order, lie inside the file and add up to what the archive stores.
pub(super) fn is_consistent(map: &[Extent], size_bytes: u64, stored_bytes: u64) -> bool {
    let end_bytes = map.iter().try_fold(0, |end_bytes, extent| (extent.start >= end_bytes).then_some(extent.end));
    end_bytes.is_some_and(|end_bytes| end_bytes <= size_bytes) && data_bytes(map) == stored_bytes
}

/// Names a sparse file so that a reader that does not know pax version 1 fails, where it would unpack the map and the
/// packed data. Returns the name for the header. The real name must follow, since Python takes the later one.
///
/// GNU's older entry type is no answer. Docker, Podman and containerd refuse it, and old BusyBoxes skip it.
pub(super) fn push_placeholder(records: &mut Records, is_alone: bool) -> &'static [u8] {
    if is_alone {
        // This archive may go through `tar -xO`, which makes no file. BusyBox skips a header with no name, and stops at
        // the map. Some other readers would leave such a file out of a tree unnoticed.
        return b"";
    }
    // No file can have either name.
    records.push("path", format!("{:_<256}", "this-tar-cannot-unpack-sparse-files"));
    b"GNUSparseFile.0/."
}

/// Encodes a map for pax version 1. GNU tar takes the size from the last extent, so an empty one marks the end.
pub(super) fn encode_pax_map(map: &[Extent], size_bytes: u64) -> Vec<u8> {
    let mut text = format!("{}\n", map.len() + 1).into_bytes();
    for extent in map.iter().chain([&(size_bytes..size_bytes)]) {
        writeln!(text, "{}\n{}", extent.start, extent.end - extent.start).expect("writing to a vector cannot fail");
    }
    text.resize(text.len().next_multiple_of(BLOCK_BYTES), 0);
    text
}
