//! Checking every byte of a run, and mending what parity can.

use super::reader::{decode_block, recover_block, recover_index};
use super::{IndexPlace, Reader, Run, parity};
use crate::codec::checksum;
use crate::device::{Buffer, SECTOR_BYTES};
use crate::error::{Result, ensure};
use crate::range::{Range, RangeRef};

#[derive(Default)]
pub(crate) struct Audit {
    /// Whether there were faults that lose nothing.
    pub mendable: bool,
    /// What cannot be read, in the run's own keys.
    pub lost: Vec<Range>,
}

/// Reads `run` from the device, whatever is cached. With `mend`, rewrites what is wrong and can be put right.
pub(crate) fn audit(reader: &Reader, run: &Run, mend: bool) -> Result<Audit> {
    let (suspect, readable) = reader.read_all(run);
    let Ok(index) = recover_index(run, &suspect) else {
        return Ok(Audit { mendable: false, lost: vec![RangeRef::ALL.to_owned()] });
    };
    let layout = &run.layout;
    let mut right = Buffer::padded(&suspect.bytes);
    let (mut lost, mut unknown) = (Vec::new(), Vec::new());
    for (number, info) in index.blocks.iter().enumerate() {
        let verified = recover_block(run, &index, number, &suspect).and_then(|stored| {
            right[info.place()].copy_from_slice(&stored);
            let block = decode_block(&index, number, stored)?;
            ensure((0..block.len()).all(|at| index.find(block.key(at)) == Some(number)), "a filter lacks a key")
        });
        if verified.is_err() {
            lost.push(Range::inclusive(index.first_key(number), index.last_key(number)));
            unknown.push(info.place());
        }
    }

    let mut filter_lost = false;
    let body_bytes = layout.body_bytes();
    right[layout.filter().end..body_bytes].fill(0);
    if let IndexPlace::Stored { .. } = layout.index {
        filter_lost = checksum(&index.filter) != index.filter_checksum;
        if filter_lost {
            unknown.push(layout.filter());
        } else {
            right[layout.filter()].copy_from_slice(&index.filter);
        }
        let encoded = index.encode();
        for copy in layout.index_copies().into_iter().filter(|copy| copy.len() == encoded.len()) {
            right[copy].copy_from_slice(&encoded);
        }
    }
    // Parity of bytes that are known to be wrong would only hide the fault.
    if unknown.is_empty() {
        let parity = parity::compute(&right[..body_bytes]);
        right[body_bytes..].copy_from_slice(&parity);
    }
    // A sector that could not be read may be readable again later, so none is written that is known only in part.
    for place in unknown {
        let sectors = place.start / SECTOR_BYTES * SECTOR_BYTES..place.end.next_multiple_of(SECTOR_BYTES);
        right[sectors.clone()].copy_from_slice(&suspect.bytes[sectors]);
    }

    let mendable = right[..] != suspect.bytes[..] || (lost.is_empty() && (filter_lost || !readable));
    if mend && mendable {
        reader.disk.rewrite_differences(&run.extents, &suspect.bytes, &right)?;
    }
    Ok(Audit { mendable, lost })
}
