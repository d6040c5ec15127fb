//! Reading a file from start to end.

use std::ops::Range;

use pandofs_store::Scan;

use super::{Cancel, Entry, View};
use crate::blocks::blocks_touching;
use crate::schema::{DataKey, checked_block};
use crate::{BLOCK_BYTES, Result};

static ZEROS: [u8; BLOCK_BYTES as usize] = [0; BLOCK_BYTES as usize];

/// The data of a file, without its holes.
pub struct Contents {
    /// The bytes that are still to come, last first.
    extents: Vec<Range<u64>>,
    /// `None` once it has ended.
    scan: Option<Scan>,
    prefix_bytes: usize,
    /// The stored block that the scan came to last, and its bytes.
    block: Option<u64>,
    buffer: Vec<u8>,
    failure: Option<crate::Error>,
    cancel: Cancel,
}

impl Contents {
    pub(super) fn new(view: &View, entry: &Entry, bytes: Range<u64>) -> Result<Contents> {
        entry.inode.require_file()?;
        let mut extents = entry.extents(view, bytes)?;
        let span = extents.first().zip(extents.last()).map(|(first, last)| blocks_touching(&(first.start..last.end)));
        let scan = span.map(|blocks| view.store().range(entry.content.block_keys(blocks)).whole());
        extents.reverse();
        let prefix_bytes = entry.content.prefix_bytes();
        Ok(Contents {
            extents,
            scan,
            prefix_bytes,
            block: None,
            buffer: Vec::new(),
            failure: None,
            cancel: view.cancel.clone(),
        })
    }

    /// The next piece with its offset: at most one block, in ascending order. What is passed over is a hole.
    ///
    /// After an error every call fails, so that damage is never taken for zeros.
    pub fn next_chunk(&mut self) -> Result<Option<(u64, &[u8])>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.cancel.check()?;
        let Some(extent) = self.extents.last_mut() else { return Ok(None) };
        let (offset, block) = (extent.start, extent.start / BLOCK_BYTES);
        extent.start = extent.end.min((block + 1) * BLOCK_BYTES);
        let part = (offset % BLOCK_BYTES) as usize..(extent.start - block * BLOCK_BYTES) as usize;
        self.extents.pop_if(|extent| extent.is_empty());

        self.scan_to(block).inspect_err(|error| self.failure = Some(error.clone()))?;
        if self.block != Some(block) {
            return Ok(Some((offset, &ZEROS[part])));
        }
        self.buffer.resize(self.buffer.len().max(part.end), 0);
        Ok(Some((offset, &self.buffer[part])))
    }

    fn scan_to(&mut self, block: u64) -> Result<()> {
        while self.block < Some(block)
            && let Some(scan) = &mut self.scan
        {
            let Some((key, value)) = scan.next_entry()? else {
                self.scan = None;
                break;
            };
            self.block = Some(DataKey::decode_block(&key[self.prefix_bytes..])?);
            self.buffer.clear();
            self.buffer.extend_from_slice(checked_block(value)?);
        }
        Ok(())
    }
}
