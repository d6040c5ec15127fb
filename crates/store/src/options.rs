//! Settings for making and opening a store.

use std::fmt;

use crate::device::Access;
use crate::error::{Error, Result};
use crate::message::{Functions, Merge};

/// How new blocks are compressed. Blocks that do not shrink are stored as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    None,
    /// LZ4, which costs less time than it saves on almost any device.
    #[default]
    Lz4,
    /// Zstandard, which is smaller and slower.
    Zstd,
}

impl fmt::Display for Compression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        })
    }
}

/// The proportions of a tree, fixed when its store is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub leaf_bytes: u64,
    pub fanout: usize,
    pub block_bytes: usize,
}

impl Shape {
    pub(crate) const MAX_BLOCK_BYTES: usize = 1 << 20;
    pub(crate) const MAX_LEAF_BYTES: u64 = 64 << 20;

    pub(crate) fn validate(self) -> Result<Self> {
        let limit = if !(4..=256).contains(&self.fanout) {
            "the fan-out must be from 4 to 256"
        } else if !(64..=Self::MAX_BLOCK_BYTES).contains(&self.block_bytes) {
            "a block must be from 64 bytes to 1 MiB"
        } else if !(4 * self.block_bytes as u64..=Self::MAX_LEAF_BYTES).contains(&self.leaf_bytes) {
            "a leaf must be from four blocks to 64 MiB"
        } else {
            return Ok(self);
        };
        Err(Error::Invalid(limit.into()))
    }
}

/// The longest label, in bytes of UTF-8. udev makes a file name of it, with up to four bytes for each.
pub const MAX_LABEL_BYTES: usize = 63;

pub(crate) fn validate_label(label: &str) -> Result<String> {
    if label.len() > MAX_LABEL_BYTES {
        Err(Error::Invalid(format!("a label can have at most {MAX_LABEL_BYTES} bytes")))
    } else if label.contains(char::is_control) {
        Err(Error::Invalid("a label cannot have control characters".into()))
    } else {
        Ok(label.into())
    }
}

/// Settings for [`Store::create`](crate::Store::create) and [`Store::open`](crate::Store::open).
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) read_only: bool,
    pub(crate) salvage: bool,
    pub(crate) background: bool,
    pub(crate) discard: bool,
    pub(crate) cache_bytes: u64,
    pub(crate) table_bytes: Option<usize>,
    pub(crate) compression: Option<Compression>,
    pub(crate) functions: Functions,
    pub(crate) size_bytes: Option<u64>,
    pub(crate) overwrite: bool,
    pub(crate) label: String,
    pub(crate) shape: Shape,
    pub(crate) has_leaf_bytes: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            read_only: false,
            salvage: false,
            background: true,
            discard: false,
            cache_bytes: 256 << 20,
            table_bytes: None,
            compression: None,
            functions: Functions::default(),
            size_bytes: None,
            overwrite: false,
            label: String::new(),
            shape: Shape { leaf_bytes: 4 << 20, fanout: 16, block_bytes: 16 << 10 },
            has_leaf_bytes: false,
        }
    }
}

impl Options {
    /// Settings under which a few kilobytes make a deep tree, for tests.
    #[doc(hidden)]
    pub fn tiny() -> Self {
        Self::default().leaf_bytes(2048).fanout(4).block_bytes(256).cache_bytes(1 << 20)
    }

    /// Opens without writing anything. Any number of readers may share a device, but not with a writer.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Opens read-only whatever can be opened, even if the image is cut short or commits are lost to damage.
    /// [`Store::check`](crate::Store::check) then tells what was passed over.
    pub fn salvage(mut self, salvage: bool) -> Self {
        self.salvage = salvage;
        self
    }

    /// Whether threads commit, merge and read ahead; they do by default. Without them the same calls make the same
    /// device requests every time, nothing is durable before a sync, and the caller runs
    /// [`Store::step`](crate::Store::step) when it likes.
    pub fn background(mut self, background: bool) -> Self {
        self.background = background;
        self
    }

    /// Whether a block device is told of freed space. An image file always gives it back to its host.
    pub fn discard(mut self, discard: bool) -> Self {
        self.discard = discard;
        self
    }

    /// The memory for blocks, indexes and read-ahead; 256 MiB by default.
    pub fn cache_bytes(mut self, bytes: u64) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// How much is written to memory before it goes to the tree; by default an eighth of the cache, and from one
    /// to eight leaves. Up to three such memtables exist at once.
    pub fn table_bytes(mut self, bytes: usize) -> Self {
        self.table_bytes = Some(bytes);
        self
    }

    /// How new blocks are compressed. The choice made at creation is the default for every open.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = Some(compression);
        self
    }

    /// Registers a merge function. Upserts name it by `id`. Once one has, the store opens only with a function of
    /// the same `id` and `name`.
    pub fn merge(mut self, id: u8, name: &str, function: impl Merge) -> Self {
        self.functions.register(id, name, function);
        self
    }

    /// At creation: the most that the store may take. By default that is all of a block device, and a file grows
    /// for as long as its host has room.
    pub fn size_bytes(mut self, bytes: u64) -> Self {
        self.size_bytes = Some(bytes);
        self
    }

    /// At creation: whether to destroy what the device holds.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// At creation: a name for the store, of up to [`MAX_LABEL_BYTES`] and with no control characters.
    pub fn label(mut self, label: &str) -> Self {
        self.label = label.into();
        self
    }

    /// At creation: the size of a leaf and of an interior node's buffer. By default it is 4 MiB, and more for a store
    /// of over 2 TiB.
    pub fn leaf_bytes(mut self, bytes: usize) -> Self {
        (self.shape.leaf_bytes, self.has_leaf_bytes) = (bytes as u64, true);
        self
    }

    /// At creation: the most children of a node, from 4 to 256; 16 by default.
    pub fn fanout(mut self, fanout: usize) -> Self {
        self.shape.fanout = fanout;
        self
    }

    /// At creation: how much a point query reads, before compression; 16 KiB by default. Blocks that do not compress
    /// are half as large.
    pub fn block_bytes(mut self, bytes: usize) -> Self {
        self.shape.block_bytes = bytes;
        self
    }

    pub(crate) fn writable(&self) -> bool {
        !self.read_only && !self.salvage
    }

    /// How the device must be opened for these options.
    #[doc(hidden)]
    pub fn access(&self) -> Access {
        if self.writable() { Access::Write } else { Access::Read }
    }
}
