//! One large file that does not compress: in order, at random, and in order again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{Trial, noise};

const FILE_MIB: u64 = 2048;
const RANDOM_OPERATIONS: u64 = 30_000;
const BLOCK_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 1 << 20;
const BLOCKS_IN_CHUNK: u64 = (CHUNK_BYTES / BLOCK_BYTES) as u64;

/// Each block starts with its number and then a mark, which the random writes change. Making and checking only those
/// costs little beside the I/O.
const MARK_OFFSET: usize = 8;

fn stamp(block: &mut [u8], number: u64, mark: u32) {
    block[..MARK_OFFSET].copy_from_slice(&number.to_le_bytes());
    block[MARK_OFFSET..][..4].copy_from_slice(&mark.to_le_bytes());
}

fn check(block: &[u8], number: u64, mark: u32) -> Result<()> {
    let mut expected = [0; MARK_OFFSET + 4];
    stamp(&mut expected, number, mark);
    ensure!(block.starts_with(&expected), "block {number} has the wrong bytes");
    Ok(())
}

fn read_through(mut file: File, blocks: u64, marks: &BTreeMap<u64, u32>) -> Result<()> {
    let mut chunk = vec![0; CHUNK_BYTES];
    for first in (0..blocks).step_by(BLOCKS_IN_CHUNK as usize) {
        file.read_exact(&mut chunk)?;
        for (number, block) in (first..).zip(chunk.chunks(BLOCK_BYTES)) {
            check(block, number, marks.get(&number).copied().unwrap_or(0))?;
        }
    }
    Ok(())
}

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let (blocks, operations) = (trial.scaled(FILE_MIB) * BLOCKS_IN_CHUNK, trial.scaled(RANDOM_OPERATIONS));
    let (path, mut random, mut marks) = (trial.subject.root.join("big"), Rng::with_seed(1), BTreeMap::new());
    let offset_of = |number: u64| number * BLOCK_BYTES as u64;
    trial.filled_bytes = offset_of(blocks);

    // No file system here compresses across a mebibyte or shares equal blocks, so one chunk of noise will do.
    let mut chunk = noise(0, CHUNK_BYTES);
    trial.warm("write-in-order", |_| {
        let mut file = File::create(&path)?;
        (0..blocks).step_by(BLOCKS_IN_CHUNK as usize).try_for_each(|first| {
            (first..).zip(chunk.chunks_mut(BLOCK_BYTES)).for_each(|(number, block)| stamp(block, number, 0));
            Ok(file.write_all(&chunk)?)
        })
    })?;
    trial.cold("read-in-order", |_| read_through(File::open(&path)?, blocks, &marks))?;

    trial.cold("random-read-4k", |_| {
        let (file, mut block) = (File::open(&path)?, [0; BLOCK_BYTES]);
        (0..operations).try_for_each(|_| {
            let number = random.u64(..blocks);
            file.read_exact_at(&mut block, offset_of(number))?;
            check(&block, number, 0)
        })
    })?;

    for (row, part) in [("random-write-4b", MARK_OFFSET..MARK_OFFSET + 4), ("random-write-4k", 0..BLOCK_BYTES)] {
        trial.cold(row, |_| {
            let (file, mut block) = (File::options().write(true).open(&path)?, [0; BLOCK_BYTES]);
            (0..operations).try_for_each(|_| {
                let (number, mark) = (random.u64(..blocks), random.u32(1..));
                random.fill(&mut block[part.clone()]);
                stamp(&mut block, number, mark);
                marks.insert(number, mark);
                Ok(file.write_all_at(&block[part.clone()], offset_of(number) + part.start as u64)?)
            })
        })?;
    }
    trial.cold("reread-in-order", |_| read_through(File::open(&path)?, blocks, &marks))
}
