//! Parity sectors, which let any one damaged sector of a run be rebuilt, or a short series of them.
//!
//! A damaged block hides every key that it might have held. In a small run high in the tree that can be most of the
//! store, so no run is left with a single point of failure.

use std::ops::Range;

use crate::device::{Buffer, SECTOR_BYTES};

/// How many parity sectors follow a body. Sector `n` of the body belongs to stripe `n` modulo that number.
pub(super) fn stripes(body_bytes: usize) -> usize {
    (body_bytes / SECTOR_BYTES / 128).clamp(1, 8)
}

fn xor_into(target: &mut [u8], source: &[u8]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target ^= source);
}

pub(super) fn compute(body: &[u8]) -> Vec<u8> {
    let mut parity = vec![0; stripes(body.len()) * SECTOR_BYTES];
    for row in body.chunks(parity.len()) {
        xor_into(&mut parity, row);
    }
    parity
}

/// A whole run as it was read, and how that differs from its parity.
pub(super) struct Suspect {
    pub bytes: Buffer,
    syndromes: Vec<u8>,
}

impl Suspect {
    pub(super) fn new(bytes: Buffer, body_bytes: usize) -> Self {
        let mut syndromes = compute(&bytes[..body_bytes]);
        xor_into(&mut syndromes, &bytes[body_bytes..]);
        Self { bytes, syndromes }
    }

    /// The bytes at `place`, mended if need be so that `is_right` accepts them.
    ///
    /// Parity tells how a stripe is wrong but not where. So each series of sectors is blamed in turn.
    pub(super) fn recover(&self, place: Range<usize>, is_right: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        let stripes = self.syndromes.len() / SECTOR_BYTES;
        let sectors = place.start / SECTOR_BYTES..place.end.div_ceil(SECTOR_BYTES);
        let base = sectors.start * SECTOR_BYTES;
        let wanted = place.start - base..place.end - base;
        let mut trial = self.bytes[base..sectors.end * SECTOR_BYTES].to_vec();
        if is_right(&trial[wanted.clone()]) {
            return Some(trial[wanted].to_vec());
        }
        let syndrome = |sector: usize| &self.syndromes[sector % stripes * SECTOR_BYTES..][..SECTOR_BYTES];
        for first in sectors.clone().filter(|&sector| syndrome(sector).iter().any(|&byte| byte != 0)) {
            let blamed = first..sectors.end.min(first + stripes);
            for sector in blamed.clone() {
                xor_into(&mut trial[sector * SECTOR_BYTES - base..], syndrome(sector));
                if is_right(&trial[wanted.clone()]) {
                    return Some(trial[wanted].to_vec());
                }
            }
            blamed.for_each(|sector| xor_into(&mut trial[sector * SECTOR_BYTES - base..], syndrome(sector)));
        }
        None
    }
}
