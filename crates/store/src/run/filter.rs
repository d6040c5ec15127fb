//! A Bloom filter whose probes for one key stay in one cache line.

use twox_hash::XxHash3_64;

const LINE_BYTES: usize = 64;
/// With six probes, this lets about one absent key in a hundred through.
const BITS_PER_KEY: usize = 10;
const PROBES: u32 = 6;

pub(super) fn hash(key: &[u8]) -> u64 {
    XxHash3_64::oneshot(key)
}

/// The byte and the bit of each probe.
fn probes(hash: u64, lines: usize) -> impl Iterator<Item = (usize, u8)> {
    let line = (((hash >> 32) * lines as u64) >> 32) as usize;
    let bits = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (1..=PROBES).map(move |probe| {
        let bit = (bits >> (64 - 9 * probe)) as usize % (8 * LINE_BYTES);
        (line * LINE_BYTES + bit / 8, 1 << (bit % 8))
    })
}

pub(super) fn build(hashes: &[u64]) -> Vec<u8> {
    let lines = (hashes.len() * BITS_PER_KEY).div_ceil(8 * LINE_BYTES);
    let mut filter = vec![0; lines * LINE_BYTES];
    for &hash in hashes {
        probes(hash, lines).for_each(|(byte, bit)| filter[byte] |= bit);
    }
    filter
}

/// An empty filter lets everything through.
pub(super) fn may_contain(filter: &[u8], key: &[u8]) -> bool {
    let lines = filter.len() / LINE_BYTES;
    lines == 0 || probes(hash(key), lines).all(|(byte, bit)| filter[byte] & bit != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_every_key_and_few_others() {
        let filter = build(&(0..10_000u32).map(|key| hash(&key.to_be_bytes())).collect::<Vec<_>>());
        let passes = |keys: std::ops::Range<u32>| keys.filter(|key| may_contain(&filter, &key.to_be_bytes())).count();
        assert_eq!(passes(0..10_000), 10_000);
        assert!(passes(10_000..110_000) < 1_500);
    }
}
