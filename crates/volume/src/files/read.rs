//! Reading files, and finding their holes.

use std::ops::Range;

use pandofs_store::View;

use super::{Files, Observed};
use crate::blocks::{Extents, blocks_touching, bytes_of};
use crate::error::unless_damaged;
use crate::schema::{DataKey, Place, checked_block};
use crate::{BLOCK_BYTES, Error, NodeId, Result};

pub(crate) fn read(files: &Files, node: NodeId, offset: u64, buffer: &mut [u8]) -> Result<usize> {
    let Observed { view, place, inode, .. } = observe_file(files, node)?;
    let length_bytes = inode.size_bytes.saturating_sub(offset).min(buffer.len() as u64);
    if length_bytes == 0 {
        return Ok(0);
    }
    let blocks = blocks_touching(&(offset..offset + length_bytes));
    let mut target = Target { buffer: &mut buffer[..length_bytes as usize], offset, filled_bytes: 0 };
    if inode.blocks == 0 {
        return Ok(target.finish());
    }
    // A point query can use filters. That makes it faster for one block, and may take it past damage.
    let scanned = blocks.end - blocks.start > 1
        && unless_damaged(scan_blocks(&view, &place, blocks.clone(), &mut target))?.is_some();
    if !scanned {
        target.filled_bytes = 0;
        for block in blocks {
            if let Some(value) = view.get(place.data_key(DataKey::Block(block)))? {
                target.fill(block, checked_block(&value)?);
            }
        }
    }
    Ok(target.finish())
}

/// The bytes of the first extent that ends after `offset`, and the size of the file.
pub(crate) fn extent_from(files: &Files, node: NodeId, offset: u64) -> Result<(Option<Range<u64>>, u64)> {
    let Observed { view, place, inode, .. } = observe_file(files, node)?;
    if offset >= inode.size_bytes {
        return Err(Error::PastEnd);
    }
    let extent = Extents::allocated(|| view, &place, &inode, offset / BLOCK_BYTES + 1).next().transpose()?;
    Ok((extent.as_ref().map(bytes_of), inode.size_bytes))
}

fn observe_file(files: &Files, node: NodeId) -> Result<Observed> {
    let file = files.observe(&files.nodes.lock(), node)?;
    file.inode.require_file().map(|()| file)
}

fn scan_blocks(view: &View, place: &Place, blocks: Range<u64>, target: &mut Target) -> Result<()> {
    let mut scan = view.range(place.block_keys(blocks)).whole();
    while let Some((key, value)) = scan.next_entry()? {
        target.fill(DataKey::decode_block(&key[place.prefix_bytes()..])?, checked_block(value)?);
    }
    Ok(())
}

/// A buffer that is filled from ascending blocks, with zeros wherever they leave a gap.
struct Target<'a> {
    buffer: &'a mut [u8],
    offset: u64,
    filled_bytes: usize,
}

impl Target<'_> {
    fn fill(&mut self, block: u64, value: &[u8]) {
        let block_offset = block * BLOCK_BYTES;
        let value = value.get(self.offset.saturating_sub(block_offset) as usize..).unwrap_or_default();
        let start = block_offset.saturating_sub(self.offset) as usize;
        let end = self.buffer.len().min(start + value.len());
        self.buffer[self.filled_bytes..start].fill(0);
        self.buffer[start..end].copy_from_slice(&value[..end - start]);
        self.filled_bytes = end;
    }

    fn finish(self) -> usize {
        self.buffer[self.filled_bytes..].fill(0);
        self.buffer.len()
    }
}
