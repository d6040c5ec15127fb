//! A block: the unit of compression, checksums, caching and point reads.
//!
//! Its bytes are the payloads end to end, then a directory, then the length of the payloads in four bytes. The
//! directory has, for each message, its key after the one before, and its payload's length times four plus its kind.

use std::ops::Range;

use bytes::Bytes;

use crate::codec::{Decoder, head};
use crate::error::{Error, Result, ensure};
use crate::message::Kind;
use crate::options::Shape;
use crate::range::CutRef;

#[derive(Clone, Copy)]
struct Slot {
    /// The head of the key after what all keys of the block share.
    head: u64,
    key_end: u32,
    payload_end: u32,
    kind: Kind,
}

/// A decoded block: at least one message, in key order.
pub(crate) struct Block {
    keys: Vec<u8>,
    /// How many bytes all keys share.
    shared: usize,
    payloads: Bytes,
    /// Slot 0 marks the start, and slot `n + 1` the end of message `n`.
    slots: Vec<Slot>,
    pub memory_bytes: usize,
}

impl Block {
    pub(crate) fn decode(bytes: Bytes, messages: usize) -> Result<Self> {
        let (body, trailer) = bytes.split_last_chunk().ok_or_else(|| Error::damaged("a block is too short"))?;
        let payload_bytes = u32::from_le_bytes(*trailer) as usize;
        let mut input = Decoder(body);
        input.take(payload_bytes)?;
        ensure((1..=input.0.len() / 3).contains(&messages), "a block's directory is too short")?;
        let key_limit = Shape::MAX_BLOCK_BYTES + 2 * input.0.len();

        let mut keys = Vec::with_capacity(2 * input.0.len());
        let mut slots = Vec::with_capacity(messages + 1);
        slots.push(Slot { head: 0, key_end: 0, payload_end: 0, kind: Kind::Put });
        let (mut previous, mut payload_end, mut all_share) = (0..0, 0, usize::MAX);
        for number in 0..messages {
            let (shared, suffix) = (input.at_most(previous.len())?, input.string()?);
            if number > 0 {
                let ascends = suffix.first() > keys[previous.clone()].get(shared);
                ensure(ascends && keys.len() <= key_limit, "a block's keys are out of order")?;
                all_share = all_share.min(shared);
            }
            keys.extend_from_within(previous.start..previous.start + shared);
            keys.extend_from_slice(suffix);
            previous = previous.end..keys.len();
            let tag = input.at_most(4 * (payload_bytes - payload_end) + 3)?;
            payload_end += tag / 4;
            let kind = Kind::decode(tag as u8 % 4)?;
            slots.push(Slot { head: 0, key_end: keys.len() as u32, payload_end: payload_end as u32, kind });
        }
        ensure(input.is_empty(), "a block's directory is too long")?;

        let shared = all_share.min(previous.len());
        for number in 0..messages {
            slots[number + 1].head =
                head(&keys[slots[number].key_end as usize + shared..slots[number + 1].key_end as usize]);
        }
        let memory_bytes = bytes.len() + keys.capacity() + slots.len() * size_of::<Slot>() + size_of::<Self>();
        Ok(Self { keys, shared, payloads: bytes, slots, memory_bytes })
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len() - 1
    }

    #[inline]
    pub(crate) fn key(&self, number: usize) -> &[u8] {
        &self.keys[self.slots[number].key_end as usize..self.slots[number + 1].key_end as usize]
    }

    #[inline]
    pub(crate) fn kind(&self, number: usize) -> Kind {
        self.slots[number + 1].kind
    }

    fn payload_range(&self, number: usize) -> Range<usize> {
        self.slots[number].payload_end as usize..self.slots[number + 1].payload_end as usize
    }

    #[inline]
    pub(crate) fn payload(&self, number: usize) -> &[u8] {
        &self.payloads[self.payload_range(number)]
    }

    pub(crate) fn shared_payload(&self, number: usize) -> Bytes {
        self.payloads.slice(self.payload_range(number))
    }

    /// The bytes of the keys and payloads of some of the messages.
    pub(crate) fn content_bytes(&self, numbers: Range<usize>) -> u64 {
        let (start, end) = (self.slots[numbers.start], self.slots[numbers.end]);
        u64::from(end.key_end - start.key_end) + u64::from(end.payload_end - start.payload_end) + numbers.len() as u64
    }

    /// How many keys lie before `cut`.
    pub(crate) fn rank(&self, cut: CutRef<'_>) -> usize {
        let mut candidates = 0..self.len();
        if !cut.after
            && let Some(rest) = cut.key.strip_prefix(&self.keys[..self.shared])
        {
            let (slots, head) = (&self.slots[1..], head(rest));
            candidates.start = slots.partition_point(|slot| slot.head < head);
            if slots.get(candidates.start + 1).is_none_or(|slot| slot.head > head) {
                candidates.end = candidates.end.min(candidates.start + 1);
            }
        }
        super::partition_point(candidates, |number| CutRef::before(self.key(number)) < cut)
    }

    pub(crate) fn find(&self, key: &[u8]) -> Option<usize> {
        Some(self.rank(CutRef::before(key))).filter(|&number| number < self.len() && self.key(number) == key)
    }
}
