//! Making runs from messages in key order.

use std::sync::Arc;

use super::compress::Compressor;
use super::index::{self, BlockInfo, Index};
use super::{IndexPlace, Layout, MAX_RUN_BYTES, Reader, Run, Size, filter, parity};
use crate::codec::{Encode, checksum, common_prefix_len};
use crate::device::{Buffer, Disk, Spares};
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::options::{Compression, Shape};
use crate::range::Range;
use crate::space::Allocator;

/// A run of up to this many blocks keeps its index in the skeleton, which saves it two sectors and a read.
const INLINE_BLOCKS: usize = 4;
const INLINE_INDEX_BYTES: usize = 512;

pub(crate) struct Builder {
    shape: Shape,
    compressor: Compressor,
    spares: Arc<Spares>,
    capacity_bytes: usize,
    /// Finished blocks, and then the payloads of the open one, which are copied no further if they do not compress.
    bytes: Buffer,
    index: Index,
    size: Size,
    hashes: Vec<u64>,
    block: OpenBlock,
}

#[derive(Default)]
struct OpenBlock {
    start: usize,
    directory: Vec<u8>,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
    content_bytes: usize,
    messages: u32,
    deletes: u32,
}

/// A run that is not on the device yet.
pub(crate) struct Built {
    bytes: Buffer,
    layout: Layout,
    index: Index,
    size: Size,
}

impl Builder {
    /// `expected_bytes` sizes the buffer.
    pub(crate) fn new(disk: &Disk, shape: Shape, compression: Compression, expected_bytes: u64) -> Self {
        let data_bytes = expected_bytes.min(shape.leaf_bytes) as usize;
        Self {
            shape,
            compressor: Compressor::new(compression),
            spares: disk.spares.clone(),
            capacity_bytes: data_bytes + data_bytes / 16 + 2 * shape.block_bytes + (16 << 10),
            bytes: Buffer::default(),
            index: Index::default(),
            size: Size::default(),
            hashes: Vec::new(),
            block: OpenBlock::default(),
        }
    }

    pub(crate) fn add(&mut self, key: &[u8], kind: Kind, payload: &[u8]) {
        let content_bytes = key.len() + payload.len() + 1;
        // A huge message gets a block to itself, so that its neighbours can be read without it.
        if content_bytes > self.shape.block_bytes {
            self.finish_block();
        }
        if self.hashes.is_empty() {
            self.bytes = self.spares.buffer(self.capacity_bytes);
            self.bytes.truncate(0);
        }
        let block = &mut self.block;
        if block.messages == 0 {
            block.start = self.bytes.len();
            key.clone_into(&mut block.first_key);
            block.last_key.clear();
        }
        let shared = common_prefix_len(&block.last_key, key);
        assert!(block.messages == 0 || block.last_key.get(shared) < key.get(shared), "messages are out of order");
        block.directory.count(shared);
        block.directory.string(&key[shared..]);
        block.directory.count(4 * payload.len() + kind as usize);
        key.clone_into(&mut block.last_key);
        block.content_bytes += content_bytes;
        block.messages += 1;
        block.deletes += u32::from(kind == Kind::Delete);
        self.bytes.extend(payload);
        self.hashes.push(filter::hash(key));
        // Large blocks are for the sake of compression. Without it, smaller ones make a point query cheaper.
        if block.content_bytes >= self.shape.block_bytes >> usize::from(self.compressor.is_in_vain()) {
            self.finish_block();
        }
    }

    fn finish_block(&mut self) {
        let block = &mut self.block;
        if block.messages == 0 {
            return;
        }
        let payload_bytes = (self.bytes.len() - block.start) as u32;
        self.bytes.extend(&block.directory);
        self.bytes.extend(&payload_bytes.to_le_bytes());
        let raw_bytes = (self.bytes.len() - block.start) as u32;
        let mut compression = Compression::None;
        if let Some(compressed) = self.compressor.compress(&self.bytes[block.start..]) {
            self.bytes.truncate(block.start);
            self.bytes.extend(compressed);
            compression = self.compressor.method;
        }
        let info = BlockInfo {
            place: block.start as u32..self.bytes.len() as u32,
            raw_bytes,
            compression,
            checksum: checksum(&self.bytes[block.start..]),
            messages: std::mem::take(&mut block.messages),
            deletes: std::mem::take(&mut block.deletes),
        };
        self.size = self.size + info.size();
        self.index.push(&block.first_key, &block.last_key, info);
        block.directory.clear();
        block.content_bytes = 0;
    }

    /// Whether the run is as large as a leaf.
    pub(crate) fn is_full(&self) -> bool {
        self.size.bytes >= self.shape.leaf_bytes || self.index.key_bytes() >= index::MAX_KEY_BYTES
    }

    /// Ends the run, if it has anything, and starts another.
    pub(crate) fn finish(&mut self) -> Option<Built> {
        self.finish_block();
        if self.hashes.is_empty() {
            return None;
        }
        let mut bytes = std::mem::take(&mut self.bytes);
        let mut index = std::mem::take(&mut self.index);
        index.finish();
        let data_bytes = bytes.len();
        let inline = (index.blocks.len() <= INLINE_BLOCKS).then(|| index.encode());
        let place = match inline.filter(|encoded| encoded.len() <= INLINE_INDEX_BYTES) {
            Some(encoded) => IndexPlace::Inline(encoded),
            None => {
                index.filter = filter::build(&self.hashes);
                index.filter_checksum = checksum(&index.filter);
                let encoded = index.encode();
                bytes.extend(&index.filter);
                bytes.extend(&encoded);
                bytes.pad();
                bytes.extend(&encoded);
                let (filter_bytes, index_bytes) = (index.filter.len(), encoded.len());
                IndexPlace::Stored { filter_bytes, index_bytes, checksum: checksum(&encoded) }
            }
        };
        bytes.pad();
        self.hashes.clear();
        Some(Built { bytes, layout: Layout { data_bytes, index: place }, index, size: std::mem::take(&mut self.size) })
    }
}

impl Built {
    /// From the first key to the last.
    pub(crate) fn range(&self) -> Range {
        Range::inclusive(self.index.first_key(0), self.index.last_key(self.index.blocks.len() - 1))
    }

    pub(crate) fn device_bytes(&self) -> u64 {
        self.layout.total_bytes() as u64
    }

    /// Writes the run, without a flush, into space that the caller has been promised.
    pub(crate) fn write(mut self, origin: u64, allocator: &Arc<Allocator>, reader: &Reader) -> Result<Arc<Run>> {
        if self.bytes.len() > MAX_RUN_BYTES {
            return Err(Error::damaged("upserts have made a value longer than 1 GiB"));
        }
        let parity = parity::compute(&self.bytes);
        self.bytes.extend(&parity);
        let lease = allocator.allocate(self.device_bytes())?;
        reader.disk.write(&lease.extents, 0, &self.bytes)?;
        let mut run = Run::new(origin, self.size, lease.extents.clone(), self.layout);
        run.lease = lease.into();
        reader.remember(&run, self.index);
        Ok(Arc::new(run))
    }
}
