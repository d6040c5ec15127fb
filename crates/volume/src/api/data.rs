//! Reading, writing, allocating and copying the data of files.

use crate::blocks::span;
use crate::files::{self, extent_from};
use crate::steps::data::{FileEdit, edit_file};
use crate::steps::payload::COPY_BYTES_MAX;
use crate::{Allocate, BLOCK_BYTES, Error, NodeId, Privileges, Result, Volume};

/// Half of what a batch can hold, which leaves room for keys.
const WRITE_BYTES_MAX: usize = 128 << 20;
/// How much one call copies when it cannot share.
const PIECE_BYTES: u64 = 4 << 20;

impl Volume {
    /// Reads into `buffer`, and returns how much it filled: all of it, unless the file ends first.
    pub fn read(&self, node: NodeId, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        files::read(self.files(), node, offset, buffer)
    }

    /// The first offset at or after `offset` that is not in a hole.
    ///
    /// # Errors
    /// [`Error::PastEnd`] if there is none before the end of the file.
    pub fn seek_data(&self, node: NodeId, offset: u64) -> Result<u64> {
        let (extent, size_bytes) = extent_from(self.files(), node, offset)?;
        extent.map(|bytes| bytes.start.max(offset)).filter(|found| *found < size_bytes).ok_or(Error::PastEnd)
    }

    /// The first offset at or after `offset` that is in a hole. The end of the file counts as one.
    ///
    /// # Errors
    /// [`Error::PastEnd`] if `offset` is not within the file.
    pub fn seek_hole(&self, node: NodeId, offset: u64) -> Result<u64> {
        let (extent, size_bytes) = extent_from(self.files(), node, offset)?;
        Ok(extent.filter(|bytes| bytes.contains(&offset)).map_or(offset, |bytes| bytes.end.min(size_bytes)))
    }

    fn edit<T>(&self, node: NodeId, privileges: Privileges, edit: impl Fn(&mut FileEdit) -> Result<T>) -> Result<T> {
        self.change(self.stamp(), |plan| edit_file(plan, node, privileges, &edit))
    }

    /// Writes up to 128 MiB, all or nothing. It reads no data, however small or unaligned it is.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] for more than 128 MiB.
    pub fn write(&self, node: NodeId, offset: u64, data: &[u8], privileges: Privileges) -> Result<()> {
        self.write_at(node, Some(offset), data, privileges).map(drop)
    }

    /// Writes at the end of the file, and returns where that was.
    ///
    /// # Errors
    /// Those of [`write`](Volume::write).
    pub fn append(&self, node: NodeId, data: &[u8], privileges: Privileges) -> Result<u64> {
        self.write_at(node, None, data, privileges)
    }

    fn write_at(&self, node: NodeId, offset: Option<u64>, data: &[u8], privileges: Privileges) -> Result<u64> {
        if data.len() > WRITE_BYTES_MAX {
            return Err(Error::Invalid("one write can hold at most 128 MiB"));
        }
        if data.is_empty() {
            return Ok(offset.unwrap_or(self.attributes(node)?.size_bytes));
        }
        self.edit(node, privileges, |file| {
            let offset = offset.unwrap_or(file.inode.size_bytes);
            file.write(offset, data).map(|()| offset)
        })
    }

    /// Does what `fallocate` does. After it has reserved a range, the first write to each block of that finds room.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] for an empty range.
    pub fn allocate(
        &self,
        node: NodeId,
        offset: u64,
        length_bytes: u64,
        how: Allocate,
        privileges: Privileges,
    ) -> Result<()> {
        let bytes = span(offset, length_bytes)?;
        if bytes.is_empty() {
            return Err(Error::Invalid("the range to allocate is empty"));
        }
        self.edit(node, privileges, |file| file.allocate(bytes.clone(), how))
    }

    /// Does what `copy_file_range` does, and returns how many bytes it copied; call it again for the rest.
    ///
    /// Between equal offsets, the whole blocks of more than 128 KiB are shared, holes included, at a cost that does
    /// not depend on their number.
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
        let nodes = self.files().nodes.lock();
        [to, from].into_iter().try_for_each(|node| nodes.file(node)?.inode.require_file())?;
        let mut length_bytes = length_bytes.min(nodes.file(from)?.inode.size_bytes.saturating_sub(from_offset));
        drop(nodes);
        if length_bytes == 0 {
            return Ok(0);
        }
        if from == to && from_offset.abs_diff(to_offset) < length_bytes {
            return Err(Error::Invalid("the source and the destination overlap"));
        }
        if from_offset == to_offset && length_bytes > COPY_BYTES_MAX {
            match from_offset % BLOCK_BYTES {
                0 => return self.edit(to, privileges, |file| file.share(from, span(from_offset, length_bytes)?)),
                // Stopping at the block's end lets the next call share.
                past_start => length_bytes = BLOCK_BYTES - past_start,
            }
        }
        let mut piece = vec![0; length_bytes.min(PIECE_BYTES) as usize];
        let read_bytes = self.read(from, from_offset, &mut piece)?;
        self.write(to, to_offset, &piece[..read_bytes], privileges)?;
        Ok(read_bytes as u64)
    }
}
