//! One atomic change to a file's data. No data is ever read to make it.

use std::ops::Range;

use pandofs_store::{Batch, Store};

use super::allocation::{Allocation, count};
use super::{Extents, blocks_touching, bytes_of, overlap};
use crate::live::{Observed, POINT_DELETES_MAX, Stamp, erase};
use crate::schema::patch::{self, PATCH};
use crate::schema::{DataKey, Inode, Place};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, NodeId, Privileges, Result, StoreError, Volume};

/// Room in a batch for the record, and for each block's key beyond its place.
const RECORD_BYTES: usize = 128;
const KEY_BYTES: usize = 24;

/// Each edit may use one of the methods that change blocks, since each reads the extents as they were stored.
pub(crate) struct FileEdit<'a> {
    store: &'a Store,
    pub(super) place: &'a Place,
    pub(super) batch: Batch,
    pub(crate) inode: Inode,
}

impl Volume {
    /// Changes a regular file. `near` is an offset whose extents the edit will need.
    ///
    /// With a stamp, the edit also sets the file's times and revokes its privileges.
    pub(crate) fn edit_file<T>(
        &self,
        id: NodeId,
        stamp: Stamp,
        privileges: Privileges,
        near: Option<u64>,
        edit: impl FnOnce(&mut FileEdit) -> Result<T>,
    ) -> Result<T> {
        self.prepare_to_edit(id, near)?;
        self.review_pins(stamp);
        self.release_pins_if_scarce();
        let shared = &*self.shared;
        let (_turn, location, before) = loop {
            let (turn, table) = (shared.turn.lock(), shared.table.lock());
            let location = table.locate(id)?;
            if location.stored {
                break (turn, location, table.node(id)?.inode.clone());
            }
            drop((table, turn));
            self.unpin(id)?;
        };

        let (store, place) = (&shared.store, &location.place);
        let mut file = FileEdit { store, place, batch: Batch::new(), inode: before.clone() };
        if let Some(now) = stamp {
            file.inode.touch(now);
            file.inode.revoke(privileges);
        }
        let result = edit(&mut file)?;
        let FileEdit { mut batch, inode, .. } = file;
        location.save(&mut batch, &before, &inode);

        // Readers go on during the write, unless they could then find zeros where the file has been cut off,
        // or no extents where they expect a map of them.
        let table =
            (inode.size_bytes < before.size_bytes || inode.mapped != before.mapped).then(|| shared.table.lock());
        store.write(batch)?;
        let mut table = table.unwrap_or_else(|| shared.table.lock());
        let node = table.node_mut(id)?;
        node.written |= before.blocks == 0;
        node.inode = inode;
        Ok(result)
    }

    /// Checks that a file can be edited, and reads its extents while that holds no one else up.
    fn prepare_to_edit(&self, id: NodeId, near: Option<u64>) -> Result<()> {
        let table = self.shared.table.lock();
        let node = table.node(id)?;
        node.inode.require_file()?;
        if node.read_only {
            return Err(Error::Snapshot);
        }
        if let Some(offset) = near.filter(|_| node.inode.mapped) {
            let Observed { view, place, inode } = table.observe(id, &self.shared.store)?;
            drop(table);
            Extents::new(|| view, &place, &inode, offset / BLOCK_BYTES).next().transpose()?;
        }
        Ok(())
    }
}

/// The bytes from `offset` on, if a file can have them.
pub(super) fn span(offset: u64, length_bytes: u64) -> Result<Range<u64>> {
    let end = offset.checked_add(length_bytes).filter(|end| *end <= FILE_BYTES_MAX);
    Ok(offset..end.ok_or(Error::FileTooLarge)?)
}

impl FileEdit<'_> {
    pub(super) fn allocation(&self, window: &Range<u64>) -> Result<Allocation> {
        Allocation::load(|| self.store.view(), self.place, &self.inode, window)
    }

    pub(super) fn save(&mut self, allocation: Allocation) {
        allocation.save(&mut self.batch, self.place, &mut self.inode);
    }

    pub(super) fn extend_to(&mut self, size_bytes: u64) {
        self.inode.size_bytes = self.inode.size_bytes.max(size_bytes);
    }

    /// Writes whole blocks as puts and parts of blocks as upserts.
    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        let bytes = span(offset, data.len() as u64)?;
        let blocks = blocks_touching(&bytes);
        let mut allocation = self.allocation(&blocks)?;
        let keys_bytes = (blocks.end - blocks.start + 1) as usize * (self.place.prefix_bytes() + KEY_BYTES);
        self.batch = Batch::with_capacity(data.len() + keys_bytes + RECORD_BYTES);

        let mut key = self.place.data_key(DataKey::Block(0));
        for block in blocks.clone() {
            key.truncate(self.place.prefix_bytes());
            DataKey::Block(block).append_to(&mut key);
            let whole = bytes_of(&(block..block + 1));
            let part = overlap(&whole, &bytes);
            let piece = &data[(part.start - offset) as usize..(part.end - offset) as usize];
            let nothing_after = part.end >= whole.end.min(self.inode.size_bytes) || !allocation.contains(block);
            if part.start == whole.start && nothing_after {
                self.batch.put(&key, patch::trimmed(piece));
            } else {
                self.batch.upsert(&key, PATCH, patch::write((part.start - whole.start) as usize, piece));
            }
        }
        allocation.add([blocks]);
        self.save(allocation);
        self.extend_to(bytes.end);
        Ok(())
    }

    /// Nothing is ever stored past a file's end, so growing one changes only its size.
    pub(crate) fn set_size(&mut self, size_bytes: u64) -> Result<()> {
        span(size_bytes, 0)?;
        if size_bytes == 0 {
            erase(self.batch.use_reserve(), self.place, &self.inode);
            (self.inode.blocks, self.inode.mapped) = (0, false);
        } else if size_bytes <= self.inode.size_bytes {
            self.punch(size_bytes..FILE_BYTES_MAX + 1)?;
        }
        self.inode.size_bytes = size_bytes;
        Ok(())
    }

    /// Zeroes bytes, and turns the whole blocks among them into holes.
    pub(crate) fn punch(&mut self, bytes: Range<u64>) -> Result<()> {
        let mut allocation = self.allocation(&blocks_touching(&bytes))?;
        let blocks_before = self.inode.blocks;
        self.zero(&allocation, &bytes);
        allocation.remove(&blocks_inside(&bytes));
        self.save(allocation);
        if self.inode.blocks < blocks_before {
            self.batch.use_reserve();
        }
        Ok(())
    }

    /// Makes holes count as allocated, and with `zero` clears the rest.
    ///
    /// An overwrite needs new space whatever came before, so nothing can be set aside. This only refuses what could
    /// not be written now.
    pub(super) fn reserve(&mut self, bytes: &Range<u64>, zero: bool) -> Result<()> {
        let blocks = blocks_touching(bytes);
        let mut allocation = self.allocation(&blocks)?;
        let holes = blocks.end - blocks.start - count(&allocation.within(&blocks).collect::<Vec<_>>());
        if holes * BLOCK_BYTES > self.store.space().free_bytes {
            return Err(StoreError::Full.into());
        }
        if zero {
            self.zero(&allocation, bytes);
        }
        allocation.add([blocks]);
        self.save(allocation);
        Ok(())
    }

    fn zero(&mut self, allocation: &Allocation, bytes: &Range<u64>) {
        let (touched, inside) = (blocks_touching(bytes), blocks_inside(bytes));
        let doomed: Vec<Range<u64>> = allocation.within(&inside).collect();
        if count(&doomed) > POINT_DELETES_MAX {
            self.batch.delete_range(self.place.block_keys(doomed[0].start..doomed[doomed.len() - 1].end));
        } else {
            for block in doomed.into_iter().flatten() {
                self.batch.delete(self.place.data_key(DataKey::Block(block)));
            }
        }

        let edges = [Some(touched.start), (touched.end > touched.start + 1).then(|| touched.end - 1)];
        for block in edges.into_iter().flatten().filter(|block| !inside.contains(block) && allocation.contains(*block))
        {
            let whole = bytes_of(&(block..block + 1));
            let part = overlap(&whole, bytes);
            let at = (part.start - whole.start) as usize;
            let delta = if part.end == whole.end {
                patch::cut(at)
            } else {
                patch::write(at, &vec![0; (part.end - part.start) as usize])
            };
            self.batch.upsert(self.place.data_key(DataKey::Block(block)), PATCH, &delta);
        }
    }
}

/// The blocks that hold no bytes but these.
fn blocks_inside(bytes: &Range<u64>) -> Range<u64> {
    bytes.start.div_ceil(BLOCK_BYTES)..bytes.end / BLOCK_BYTES
}
