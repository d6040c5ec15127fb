//! The log: a ring of records, each one commit of small batches.
//!
//! A record starts on a sector of its own, so a torn write harms no earlier one. It is written only when the record
//! before it is durable. So a whole record after a broken one shows damage, where a broken last one is a torn tail.

use std::collections::VecDeque;

use bytes::Bytes;

use super::superblock::Superblock;
use crate::codec::{Decoder, Encode, chained_checksum};
use crate::device::{Buffer, Disk, Extent, SECTOR, SECTOR_BYTES};
use crate::error::{Error, Result};

/// The checksum, the position, the length of the batches, the generation and the first sequence number.
const HEADER_BYTES: usize = 40;

pub(crate) struct Log {
    /// The ring twice over, so that a record may run across its end.
    extents: [Extent; 2],
    salt: u64,
    /// Where the next record goes. Positions only grow, so a record from an earlier lap never passes for a new one.
    end: u64,
    /// The position and the last batch of each record that the durable checkpoint still needs.
    records: VecDeque<(u64, u64)>,
}

/// What the log holds beyond a checkpoint.
#[derive(Default)]
pub(crate) struct Recovered {
    pub batches: Vec<Bytes>,
    /// Set if later commits were durable and cannot be replayed.
    pub loss: Option<Error>,
}

struct Record<'a> {
    generation: u64,
    first_sequence: u64,
    batches: &'a [u8],
}

impl Log {
    /// An empty log that lies beyond every record that earlier opens can have written.
    pub(crate) fn after(superblock: &Superblock) -> Self {
        let laps = superblock.log_start / superblock.log_bytes + 2;
        let (extents, end) = ([superblock.log_extent(); 2], laps * superblock.log_bytes);
        Self { extents, salt: superblock.salt, end, records: VecDeque::new() }
    }

    fn ring_bytes(&self) -> u64 {
        self.extents[0].len
    }

    /// Larger commits are sealed instead, so that their bytes reach the device once.
    pub(crate) fn max_commit_bytes(log_bytes: u64) -> usize {
        (log_bytes / 8) as usize
    }

    /// Writes batches, without a flush. Returns false if the ring has no room for them.
    pub(crate) fn append(
        &mut self,
        disk: &Disk,
        generation: u64,
        first_sequence: u64,
        batches: &[Bytes],
    ) -> Result<bool> {
        let mut record =
            Buffer::with_capacity(batches.iter().map(|batch| batch.len() + 4).sum::<usize>() + 2 * SECTOR_BYTES);
        record.extend(&[0; HEADER_BYTES]);
        let mut framing = Vec::new();
        for batch in batches {
            framing.clear();
            framing.count(batch.len());
            record.extend(&framing);
            record.extend(batch);
        }
        framing.clear();
        for number in [self.end, (record.len() - HEADER_BYTES) as u64, generation, first_sequence] {
            framing.fixed(number);
        }
        record[8..HEADER_BYTES].copy_from_slice(&framing);
        let checksum = chained_checksum(self.salt, &record[8..]);
        record[..8].copy_from_slice(&checksum.to_le_bytes());
        record.pad();

        let start = self.records.front().map_or(self.end, |(position, _)| *position);
        if self.end + record.len() as u64 > start + self.ring_bytes() {
            return Ok(false);
        }
        disk.write(&self.extents, (self.end % self.ring_bytes()) as usize, &record)?;
        self.records.push_back((self.end, first_sequence + batches.len() as u64 - 1));
        self.end += record.len() as u64;
        Ok(true)
    }

    /// Where replay must start for a checkpoint that holds the batches up to `sequence`.
    pub(crate) fn start_after(&self, sequence: u64) -> u64 {
        self.records.iter().find(|(_, last)| *last > sequence).map_or(self.end, |(position, _)| *position)
    }

    /// Lets go of the records that a durable checkpoint has made needless.
    pub(crate) fn release(&mut self, sequence: u64) {
        self.records.retain(|(_, last)| *last > sequence);
    }

    pub(crate) fn recover(disk: &Disk, superblock: &Superblock) -> Result<Recovered> {
        let ring_bytes = superblock.log_bytes as usize;
        let (ring, is_readable) = disk.read_around_faults(&[superblock.log_extent()], ring_bytes);
        let ring = [&ring[..], &ring[..]].concat();
        let record_at =
            |position: u64| decode(&ring[position as usize % ring_bytes..][..ring_bytes], position, superblock.salt);

        let mut recovered = Recovered::default();
        let mut position = superblock.log_start;
        let mut next_sequence = superblock.sequence + 1;
        while let Some(record) = record_at(position) {
            if record.generation > superblock.generation || record.first_sequence > next_sequence {
                break;
            }
            let (mut input, mut sequence) = (Decoder(record.batches), record.first_sequence);
            while !input.is_empty() {
                let batch = input.string()?;
                if sequence == next_sequence {
                    recovered.batches.push(Bytes::copy_from_slice(batch));
                    next_sequence += 1;
                }
                sequence += 1;
            }
            position += (HEADER_BYTES + record.batches.len()).next_multiple_of(SECTOR_BYTES) as u64;
        }

        let claimed_positions =
            ring[..ring_bytes].chunks(SECTOR_BYTES).filter_map(|sector| Decoder(&sector[8..]).fixed().ok());
        let mut later = claimed_positions.filter(|claimed| *claimed >= position && claimed.is_multiple_of(SECTOR));
        if later.any(|claimed| record_at(claimed).is_some()) {
            recovered.loss = Some(Error::damaged("the log has a gap before commits that were durable"));
        } else if !is_readable {
            recovered.loss = Some(Error::damaged("the log cannot be read"));
        }
        Ok(recovered)
    }
}

fn decode(bytes: &[u8], position: u64, salt: u64) -> Option<Record<'_>> {
    let mut input = Decoder(bytes);
    let mut number = || input.fixed().ok();
    let (checksum, claimed, len, generation, first_sequence) = (number()?, number()?, number()?, number()?, number()?);
    let batches = input.take(usize::try_from(len).ok().filter(|_| claimed == position)?).ok()?;
    let whole = chained_checksum(salt, &bytes[8..HEADER_BYTES + batches.len()]) == checksum;
    whole.then_some(Record { generation, first_sequence, batches })
}
