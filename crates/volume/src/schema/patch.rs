//! The upsert that changes part of a block without reading it.
//!
//! A block is stored without its trailing zeros, and an absent one reads as zeros. A delta first cuts the block to a
//! length, and then writes pieces, which are sorted and disjoint.

use pandofs_store::Merge;

use super::codec::{Decoder, Encode};
use crate::BLOCK_BYTES;

/// The id of the merge function [`Patch`].
pub(crate) const PATCH: u8 = 1;

const BLOCK: usize = BLOCK_BYTES as usize;

/// The delta that writes `bytes` at `offset` in a block.
pub(crate) fn write(offset: usize, bytes: &[u8]) -> Vec<u8> {
    Delta { kept_bytes: BLOCK, pieces: vec![(offset, bytes)] }.encode()
}

/// The delta that zeroes a block from `offset` on.
pub(crate) fn cut(offset: usize) -> Vec<u8> {
    Delta { kept_bytes: offset, pieces: Vec::new() }.encode()
}

/// A block as it is stored.
pub(crate) fn trimmed(block: &[u8]) -> &[u8] {
    let zero_words = block.rchunks_exact(16).take_while(|word| **word == [0; 16]).count();
    let block = &block[..block.len() - 16 * zero_words];
    &block[..block.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

struct Delta<'a> {
    kept_bytes: usize,
    pieces: Vec<(usize, &'a [u8])>,
}

impl<'a> Delta<'a> {
    /// Pieces that touch are written as one, so that a run of appends stays one piece.
    fn encode(&self) -> Vec<u8> {
        let mut delta = Vec::with_capacity(self.pieces.iter().map(|(_, bytes)| bytes.len() + 4).sum::<usize>() + 2);
        delta.varint((BLOCK - self.kept_bytes) as u64);
        for run in self.pieces.chunk_by(|(offset, bytes), (next, _)| offset + bytes.len() == *next) {
            delta.varint(run[0].0 as u64);
            delta.varint(run.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>());
            run.iter().for_each(|(_, bytes)| delta.extend_from_slice(bytes));
        }
        delta
    }

    fn decode(delta: &'a [u8]) -> Option<Delta<'a>> {
        let mut decoder = Decoder(delta);
        let kept_bytes = BLOCK.checked_sub(decoder.varint().ok()?)?;
        let (mut pieces, mut end) = (Vec::new(), 0);
        while !decoder.is_empty() {
            let (offset, bytes): (usize, _) = (decoder.varint().ok()?, decoder.counted().ok()?);
            if offset < end || offset.checked_add(bytes.len())? > BLOCK {
                return None;
            }
            end = offset + bytes.len();
            pieces.push((offset, bytes));
        }
        Some(Delta { kept_bytes, pieces })
    }
}

/// Applies the deltas that [`write`] and [`cut`] make.
pub(super) struct Patch;

impl Merge for Patch {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        let block = value.get_or_insert_default();
        // A merge cannot fail, so a malformed delta leaves a block too long for any reader to accept.
        let Some(delta) = Delta::decode(delta).filter(|_| block.len() <= BLOCK) else {
            return block.resize(BLOCK + 1, 0);
        };
        block.truncate(delta.kept_bytes);
        for (offset, bytes) in delta.pieces {
            let end = offset + bytes.len();
            block.resize(block.len().max(end), 0);
            block[offset..end].copy_from_slice(bytes);
        }
        block.truncate(trimmed(block).len());
        value.take_if(|block| block.is_empty());
    }

    fn combine(&self, older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        let (older, newer) = (Delta::decode(older)?, Delta::decode(newer)?);
        let mut pieces = newer.pieces.clone();
        for (offset, bytes) in older.pieces {
            let (mut at, end) = (offset, (offset + bytes.len()).min(newer.kept_bytes));
            let covers = newer.pieces.iter().map(|(offset, bytes)| *offset..offset + bytes.len());
            for cover in covers.chain(std::iter::once(BLOCK..BLOCK)) {
                if at < cover.start.min(end) {
                    pieces.push((at, &bytes[at - offset..cover.start.min(end) - offset]));
                }
                at = at.max(cover.end);
            }
        }
        pieces.retain(|(_, bytes)| !bytes.is_empty());
        pieces.sort_unstable_by_key(|(offset, _)| *offset);
        Some(Delta { kept_bytes: older.kept_bytes.min(newer.kept_bytes), pieces }.encode())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn combined_deltas_do_what_they_did_apart() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut expected: Vec<u8> = (0..BLOCK).map(|_| random.u8(..)).collect();
            let (mut apart, mut together) = (Some(expected.clone()), Some(expected.clone()));
            let mut combined = cut(BLOCK);
            for _ in 0..random.usize(1..20) {
                let offset = random.usize(..BLOCK);
                let delta = if random.u8(..6) == 0 {
                    expected[offset..].fill(0);
                    cut(offset)
                } else {
                    let bytes = vec![random.u8(..4); random.usize(..=(BLOCK - offset).min(900))];
                    expected[offset..][..bytes.len()].copy_from_slice(&bytes);
                    write(offset, &bytes)
                };
                Patch.apply(&mut apart, &delta);
                combined = Patch.combine(&combined, &delta).unwrap();
            }
            Patch.apply(&mut together, &combined);
            assert_eq!(apart.as_deref().unwrap_or_default(), trimmed(&expected), "seed {seed}");
            assert_eq!(together, apart, "seed {seed}");
        }
    }
}
