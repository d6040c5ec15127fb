//! Copying between files, by sharing blocks where that is possible.

use std::ops::Range;

use super::edit::{FileEdit, span};
use super::{Extents, overlap};
use crate::live::COPY_BYTES_MAX;
use crate::schema::{DataKey, Family, Inode};
use crate::{BLOCK_BYTES, Error, NodeId, Privileges, Result, Volume};

/// How much one call copies when it cannot share.
const PIECE_BYTES: u64 = 4 << 20;

impl Volume {
    /// Does what `copy_file_range` does, and returns how many bytes it copied; call it again for the rest.
    ///
    /// Between equal offsets, 128 KiB or more of whole blocks are shared, holes included, at a cost that does not
    /// depend on their number.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] if the two ranges overlap in one file.
    pub fn copy_range(
        &self,
        from: NodeId,
        from_offset: u64,
        to: NodeId,
        to_offset: u64,
        length_bytes: u64,
        privileges: Privileges,
    ) -> Result<u64> {
        let available_bytes = {
            let table = self.shared.table.lock();
            table.node(to)?.inode.require_file()?;
            table.node(from)?.inode.require_file()?;
            table.node(from)?.inode.size_bytes.saturating_sub(from_offset)
        };
        let mut length_bytes = length_bytes.min(available_bytes);
        if length_bytes == 0 {
            return Ok(0);
        }
        if from == to && from_offset.abs_diff(to_offset) < length_bytes {
            return Err(Error::Invalid("the source and the destination overlap"));
        }
        if from_offset == to_offset && length_bytes > COPY_BYTES_MAX {
            match from_offset % BLOCK_BYTES {
                0 => return self.share_range(from, to, span(from_offset, length_bytes)?, privileges),
                // Stopping at the block's end lets the next call share.
                past_start => length_bytes = BLOCK_BYTES - past_start,
            }
        }
        let mut piece = vec![0; length_bytes.min(PIECE_BYTES) as usize];
        let read_bytes = self.read(from, from_offset, &mut piece)?;
        self.write(to, to_offset, &piece[..read_bytes], privileges)?;
        Ok(read_bytes as u64)
    }

    fn share_range(&self, from: NodeId, to: NodeId, bytes: Range<u64>, privileges: Privileges) -> Result<u64> {
        loop {
            let shared = self.edit_file(to, self.stamp(), privileges, Some(bytes.start), |file| {
                let table = self.shared.table.lock();
                let (source, location) = (table.node(from)?.inode.clone(), table.locate(from)?);
                drop(table);
                // Only keys that are in the store can be shared.
                if !location.stored {
                    return Err(Error::NotFound);
                }
                let (blocks, end) = shareable(&bytes, &source, file);
                let view = || self.shared.store.view();
                let extents = Extents::new(view, &location.place, &source, blocks.start).up_to(blocks.end)?;
                let mut allocation = file.allocation(&blocks)?;
                allocation.remove(&blocks);
                allocation.add(extents.iter().map(|extent| overlap(extent, &blocks)));
                file.save(allocation);
                if !blocks.is_empty() {
                    let suffixes = DataKey::Block(blocks.start).suffix()..DataKey::Block(blocks.end).suffix();
                    let (from, to) = (location.place.prefix(Family::Data), file.place.prefix(Family::Data));
                    file.batch.clone_range(&from, &to, suffixes);
                    file.extend_to(end);
                }
                Ok(end - bytes.start)
            });
            match shared {
                Err(Error::NotFound) => self.unpin(from)?,
                shared => return shared,
            }
        }
    }
}

/// The blocks to share, and the offset up to which that copies. A partial block counts if it ends both files.
fn shareable(bytes: &Range<u64>, source: &Inode, destination: &FileEdit) -> (Range<u64>, u64) {
    let mut end = bytes.end.min(source.size_bytes).max(bytes.start);
    if end != source.size_bytes || end < destination.inode.size_bytes {
        end -= end % BLOCK_BYTES;
    }
    (bytes.start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES), end)
}
