//! One atomic change to a file's data.

use std::ops::Range;

use pandofs_store::Need;

use super::extents::{Window, count};
use crate::blocks::{Extents, blocks_inside, blocks_touching, bytes_of, overlap, span};
use crate::change::Plan;
use crate::schema::patch::{self, PATCH};
use crate::schema::{DataKey, Family, Inode, Place};
use crate::steps::orphans::restore;
use crate::steps::payload::{POINT_DELETES_MAX, erase_data};
use crate::steps::room;
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, NodeId, Privileges, Result};

/// Room in a batch for the record, and for each block's key beyond its place.
const RECORD_BYTES: usize = 128;
const KEY_BYTES: usize = 24;

/// The modes of `fallocate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Allocate {
    /// Turns holes into zeros that count as allocated, and sets space aside for the next write to each block.
    Reserve {
        /// Leaves the size alone if the range goes past it.
        keep_size: bool,
    },
    /// The same, and zeroes the data in the range too.
    Zero {
        /// Leaves the size alone if the range goes past it.
        keep_size: bool,
    },
    /// Zeroes the range, and turns the whole blocks in it into holes.
    Punch,
}

/// Each edit may use one of the methods that change blocks, since each reads the extents as they were stored.
pub(crate) struct FileEdit<'a, 'p> {
    plan: &'a mut Plan<'p>,
    id: NodeId,
    place: &'a Place,
    pub(crate) inode: Inode,
}

/// Changes a regular file. With a stamp, that also sets its times and revokes its privileges.
pub(crate) fn edit_file<T>(
    plan: &mut Plan,
    id: NodeId,
    privileges: Privileges,
    edit: impl FnOnce(&mut FileEdit) -> Result<T>,
) -> Result<T> {
    let file = plan.file(id)?;
    file.inode.require_file()?;
    if file.read_only {
        return Err(Error::Snapshot);
    }
    restore(plan, id)?;
    let (location, mut inode) = (plan.locate(id)?, plan.file(id)?.inode.clone());
    if let Some(now) = plan.stamp {
        inode.require_appendable()?;
        inode.touch(now);
        inode.revoke(privileges);
    }
    let mut file = FileEdit { plan, id, place: &location.place, inode };
    let result = edit(&mut file)?;
    let inode = file.inode;
    plan.save(id, &location, inode).map(|()| result)
}

impl FileEdit<'_, '_> {
    fn allocated(&self, blocks: &Range<u64>) -> Result<Window> {
        Window::allocated(|| self.plan.view(), self.place, &self.inode, blocks)
    }

    fn save(&mut self, allocated: Window) {
        allocated.save_allocated(&mut self.plan.batch, self.place, &mut self.inode);
    }

    fn extend_to(&mut self, size_bytes: u64) {
        self.inode.size_bytes = self.inode.size_bytes.max(size_bytes);
    }

    /// Checks that the file may change from this offset on.
    fn require_open_at(&self, offset: u64) -> Result<()> {
        let is_bound = self.plan.stamp.is_some() && offset < self.inode.size_bytes;
        if is_bound { self.inode.require_unprotected() } else { Ok(()) }
    }

    /// Ends the reservations of some blocks, and returns how many had one.
    fn unreserve(&mut self, blocks: &Range<u64>) -> Result<u64> {
        if !self.inode.reserved {
            return Ok(0);
        }
        let view = self.plan.view();
        let mut reserved = Window::reserved(&view, self.place, blocks)?;
        let count_here = reserved.within(&(0..u64::MAX)).count();
        reserved.remove(blocks);
        if reserved.is_empty() {
            // It has no other if the one after these is missing.
            self.inode.reserved = Extents::keyed(&view, self.place, Family::Reservations, 0).nth(count_here).is_some();
        }
        Ok(reserved.save_reserved(&mut self.plan.batch, self.place))
    }

    /// Writes whole blocks as puts and parts of blocks as upserts.
    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        self.require_open_at(offset)?;
        let bytes = span(offset, data.len() as u64)?;
        let blocks = blocks_touching(&bytes);
        let (mut allocated, drawn_blocks) = (self.allocated(&blocks)?, self.unreserve(&blocks)?);
        self.plan.effects.drawn_blocks += drawn_blocks;
        let batch = &mut self.plan.batch;
        if drawn_blocks == blocks.end - blocks.start {
            // Until it is sealed, a block counts for more than it will take.
            batch.allow(Need::Removal);
        }
        let keys_bytes = (blocks.end - blocks.start + 1) as usize * (self.place.prefix_bytes() + KEY_BYTES);
        batch.reserve(data.len() + keys_bytes + RECORD_BYTES);

        let mut key = self.place.data_key(DataKey::Block(0));
        for block in blocks.clone() {
            key.truncate(self.place.prefix_bytes());
            DataKey::Block(block).append_to(&mut key);
            let whole = bytes_of(&(block..block + 1));
            let part = overlap(&whole, &bytes);
            let piece = &data[(part.start - offset) as usize..(part.end - offset) as usize];
            let nothing_after = part.end >= whole.end.min(self.inode.size_bytes) || !allocated.contains(block);
            if part.start == whole.start && nothing_after {
                batch.put(&key, patch::trimmed(piece));
            } else {
                batch.upsert(&key, PATCH, patch::write((part.start - whole.start) as usize, piece));
            }
        }
        allocated.add([blocks]);
        self.save(allocated);
        self.extend_to(bytes.end);
        Ok(())
    }

    /// Nothing is ever stored past a file's end, so growing one changes only its size.
    pub(crate) fn set_size(&mut self, size_bytes: u64) -> Result<()> {
        span(0, size_bytes)?;
        if self.plan.stamp.is_some() {
            self.inode.require_unprotected()?;
        }
        if size_bytes == 0 && !self.inode.reserved {
            if self.inode.blocks > 0 {
                room::allow_removal(self.plan, self.id, self.place, Need::SharedRemoval)?;
            }
            erase_data(&mut self.plan.batch, self.place, &self.inode, self.plan.is_tight);
            (self.inode.blocks, self.inode.mapped) = (0, false);
        } else if size_bytes <= self.inode.size_bytes {
            self.punch(size_bytes..FILE_BYTES_MAX + 1)?;
        }
        self.inode.size_bytes = size_bytes;
        Ok(())
    }

    pub(crate) fn allocate(&mut self, bytes: Range<u64>, how: Allocate) -> Result<()> {
        let (Allocate::Reserve { keep_size } | Allocate::Zero { keep_size }) = how else { return self.punch(bytes) };
        let blocks = blocks_touching(&bytes);
        let mut allocated = self.allocated(&blocks)?;
        if let Allocate::Zero { .. } = how {
            self.require_open_at(bytes.start)?;
            self.zero(&allocated, &bytes);
        }
        // A block that is there needs new space for its next write too, since nothing is overwritten in place.
        let mut reserved = Window::reserved(&self.plan.view(), self.place, &blocks)?;
        reserved.add([blocks.clone()]);
        self.plan.effects.reserved_blocks += reserved.save_reserved(&mut self.plan.batch, self.place);
        self.inode.reserved = true;
        allocated.add([blocks]);
        self.save(allocated);
        self.extend_to(if keep_size { 0 } else { bytes.end });
        Ok(())
    }

    /// Zeroes bytes, and turns the whole blocks among them into holes.
    pub(crate) fn punch(&mut self, bytes: Range<u64>) -> Result<()> {
        self.require_open_at(bytes.start)?;
        let (mut allocated, holes) = (self.allocated(&blocks_touching(&bytes))?, blocks_inside(&bytes));
        let released_blocks = if holes.is_empty() { 0 } else { self.unreserve(&holes)? };
        self.plan.effects.released_blocks += released_blocks;
        if released_blocks > 0 {
            self.plan.batch.allow(Need::Removal);
        } else if allocated.within(&holes).next().is_some() {
            room::allow_removal(self.plan, self.id, self.place, Need::SharedRemoval)?;
        }
        self.zero(&allocated, &bytes);
        allocated.remove(&holes);
        self.save(allocated);
        Ok(())
    }

    fn zero(&mut self, allocated: &Window, bytes: &Range<u64>) {
        let (touched, inside, batch) = (blocks_touching(bytes), blocks_inside(bytes), &mut self.plan.batch);
        let doomed: Vec<Range<u64>> = allocated.within(&inside).collect();
        if count(&doomed) > POINT_DELETES_MAX {
            batch.delete_range(self.place.block_keys(doomed[0].start..doomed[doomed.len() - 1].end));
        } else {
            doomed.into_iter().flatten().for_each(|block| _ = batch.delete(self.place.data_key(DataKey::Block(block))));
        }

        let edges = [Some(touched.start), (touched.end > touched.start + 1).then(|| touched.end - 1)];
        for block in edges.into_iter().flatten().filter(|block| !inside.contains(block) && allocated.contains(*block)) {
            let whole = bytes_of(&(block..block + 1));
            let part = overlap(&whole, bytes);
            let at = (part.start - whole.start) as usize;
            let delta = if part.end == whole.end {
                patch::cut(at)
            } else {
                patch::write(at, &vec![0; (part.end - part.start) as usize])
            };
            batch.upsert(self.place.data_key(DataKey::Block(block)), PATCH, &delta);
        }
    }

    /// Shares the whole blocks of some bytes with another file, holes included. A partial block counts if it ends both
    /// files. Returns how many bytes that has copied.
    pub(crate) fn share(&mut self, from: NodeId, bytes: Range<u64>) -> Result<u64> {
        self.require_open_at(bytes.start)?;
        restore(self.plan, from)?;
        let (source, place) = (self.plan.file(from)?.inode.clone(), self.plan.locate(from)?.place);
        let mut end = bytes.end.min(source.size_bytes).max(bytes.start);
        if end != source.size_bytes || end < self.inode.size_bytes {
            end -= end % BLOCK_BYTES;
        }
        let blocks = bytes.start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES);
        if blocks.is_empty() {
            return Ok(0);
        }
        let extents = Extents::allocated(|| self.plan.view(), &place, &source, blocks.start).up_to(blocks.end)?;
        let mut allocated = self.allocated(&blocks)?;
        allocated.remove(&blocks);
        allocated.add(extents.iter().map(|extent| overlap(extent, &blocks)));
        self.save(allocated);
        // This is those blocks' first write, though it needs next to none of their space.
        let released_blocks = self.unreserve(&blocks)?;
        self.plan.effects.released_blocks += released_blocks;
        if released_blocks > 0 {
            self.plan.batch.allow(Need::Removal);
        }
        let suffixes = DataKey::Block(blocks.start).suffix()..DataKey::Block(blocks.end).suffix();
        self.plan.batch.clone_range(place.prefix(Family::Data), self.place.prefix(Family::Data), suffixes);
        self.extend_to(end);
        Ok(end - bytes.start)
    }
}
