//! A run's index: where each block is, which keys it spans, and its checksum.

use std::ops::Range;

use super::{Size, filter, partition_point};
use crate::codec::{Decoder, Encode, common_prefix_len, head};
use crate::error::{Result, ensure};
use crate::options::Compression;
use crate::range::{CutRef, RangeRef};

/// A run ends when the keys in its index reach this, which bounds what a decoder allocates.
pub(super) const MAX_KEY_BYTES: usize = 16 << 20;

/// It is small because a volume of many gigabytes has a million of these in its cache.
#[derive(Clone, Debug)]
pub(crate) struct BlockInfo {
    pub(super) place: Range<u32>,
    pub raw_bytes: u32,
    pub compression: Compression,
    pub checksum: u64,
    pub messages: u32,
    pub deletes: u32,
}

impl BlockInfo {
    /// The block's bytes within the run.
    pub(crate) fn place(&self) -> Range<usize> {
        self.place.start as usize..self.place.end as usize
    }

    pub(crate) fn size(&self) -> Size {
        // Counting an eighth of the raw bytes at least keeps a leaf of zeros from taking seconds to merge.
        let bytes = self.place.len().max(self.raw_bytes as usize / 8);
        Size { bytes: bytes as u64, messages: self.messages.into(), deletes: self.deletes.into() }
    }
}

#[derive(Default)]
pub(crate) struct Index {
    pub blocks: Vec<BlockInfo>,
    /// The first and the last key of each block, end to end.
    keys: Vec<u8>,
    key_ends: Vec<u32>,
    /// How many bytes all keys share, and how each block's last key goes on. A search then stays within a few
    /// cache lines.
    shared_bytes: usize,
    heads: Vec<u32>,
    pub(super) filter_checksum: u64,
    pub(super) filter: Vec<u8>,
}

impl Index {
    pub(super) fn push(&mut self, first: &[u8], last: &[u8], block: BlockInfo) {
        for key in [first, last] {
            self.keys.extend_from_slice(key);
            self.key_ends.push(self.keys.len() as u32);
        }
        self.blocks.push(block);
    }

    #[inline]
    fn key(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |previous| self.key_ends[previous]);
        &self.keys[start as usize..self.key_ends[number] as usize]
    }

    /// Call it after the last block.
    pub(super) fn finish(&mut self) {
        let Some(last) = self.blocks.len().checked_sub(1) else { return };
        self.shared_bytes = common_prefix_len(self.first_key(0), self.last_key(last));
        self.heads = (0..=last).map(|block| short_head(&self.last_key(block)[self.shared_bytes..])).collect();
        self.blocks.shrink_to_fit();
        self.keys.shrink_to_fit();
        self.key_ends.shrink_to_fit();
    }

    pub(crate) fn first_key(&self, block: usize) -> &[u8] {
        self.key(2 * block)
    }

    pub(crate) fn last_key(&self, block: usize) -> &[u8] {
        self.key(2 * block + 1)
    }

    pub(super) fn key_bytes(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.keys.capacity() + self.filter.len() + self.blocks.len() * (size_of::<BlockInfo>() + 12) + size_of::<Self>()
    }

    /// The first block with a key beyond `cut`.
    fn first_reaching(&self, cut: CutRef<'_>) -> usize {
        let mut candidates = 0..self.blocks.len();
        if !cut.after
            && let Some(rest) = cut.key.strip_prefix(&self.keys[..self.shared_bytes])
        {
            let head = short_head(rest);
            candidates.start = self.heads.partition_point(|&other| other < head);
            candidates.end = candidates.start + self.heads[candidates.start..].partition_point(|&other| other == head);
        }
        partition_point(candidates, |block| CutRef::before(self.last_key(block)) < cut)
    }

    /// The blocks that may have keys in `range`.
    pub(crate) fn overlapping(&self, range: RangeRef<'_>) -> Range<usize> {
        let start = self.first_reaching(range.start);
        start..partition_point(start..self.blocks.len(), |block| CutRef::before(self.first_key(block)) < range.end)
    }

    /// The one block that may have `key`.
    pub(crate) fn find(&self, key: &[u8]) -> Option<usize> {
        if !filter::may_contain(&self.filter, key) {
            return None;
        }
        let block = self.first_reaching(CutRef::before(key));
        (block < self.blocks.len() && self.first_key(block) <= key).then_some(block)
    }

    /// The bytes of some adjacent blocks within the run.
    pub(crate) fn place(&self, blocks: Range<usize>) -> Range<usize> {
        self.blocks[blocks.start].place().start..self.blocks[blocks.end - 1].place().end
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(32 * self.blocks.len());
        out.fixed(self.filter_checksum);
        out.count(self.blocks.len());
        for (number, block) in self.blocks.iter().enumerate() {
            let previous = number.checked_sub(1).map_or(&[][..], |previous| self.last_key(previous));
            out.key_after(previous, self.first_key(number));
            out.key_after(self.first_key(number), self.last_key(number));
            out.push(block.compression.code());
            for number in [block.place.len() as u32, block.raw_bytes, block.messages, block.deletes] {
                out.varint(number.into());
            }
            out.fixed(block.checksum);
        }
        out
    }

    /// Decodes the index of a run whose blocks take `data_bytes`. The filter is left empty.
    pub(super) fn decode(bytes: &[u8], data_bytes: usize) -> Result<Self> {
        let mut input = Decoder(bytes);
        let mut index = Self { filter_checksum: input.fixed()?, ..Self::default() };
        let (mut previous, mut offset) = (Vec::new(), 0);
        for number in 0..input.count()? {
            let first = input.key_after(&previous)?;
            let last = input.key_after(&first)?;
            ensure((number == 0 || previous < first) && first <= last, "an index is out of order")?;
            ensure(index.key_bytes() <= 2 * MAX_KEY_BYTES + 4 * bytes.len(), "an index claims huge keys")?;
            let compression = Compression::from_code(input.byte()?)?;
            let place = offset..offset + input.at_most(data_bytes - offset)?;
            let raw_bytes = input.at_most(u32::MAX as usize)?;
            let messages = input.at_most(raw_bytes)?;
            let (deletes, checksum) = (input.at_most(messages)?, input.fixed()?);
            ensure(!place.is_empty() && messages > 0 && (messages == 1) == (first == last), "an index is impossible")?;
            offset = place.end;
            let (place, raw_bytes) = (place.start as u32..place.end as u32, raw_bytes as u32);
            let (messages, deletes) = (messages as u32, deletes as u32);
            index.push(&first, &last, BlockInfo { place, raw_bytes, compression, checksum, messages, deletes });
            previous = last;
        }
        ensure(offset == data_bytes && input.is_empty(), "an index does not match its run")?;
        index.finish();
        Ok(index)
    }
}

fn short_head(key: &[u8]) -> u32 {
    (head(key) >> 32) as u32
}
