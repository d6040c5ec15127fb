//! Compressing blocks, and giving up cheaply on those that will not shrink.

use bytes::Bytes;

use crate::error::{Error, Result, ensure};
use crate::options::Compression;

/// Longer blocks are stored as they are, so that no decoder allocates more than this on a block's word.
const MAX_EXPANDED_BYTES: usize = 32 << 20;
const ZSTD_LEVEL: i32 = 3;
/// The most blocks that pass untried after a series of failures.
const MAX_SKIP: u32 = 16;

impl Compression {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Lz4 => 1,
            Self::Zstd => 2,
        }
    }

    pub(crate) fn from_code(code: u8) -> Result<Self> {
        let known = [Self::None, Self::Lz4, Self::Zstd].into_iter().find(|compression| compression.code() == code);
        known.ok_or_else(|| Error::damaged("a compression method is unknown"))
    }
}

pub(super) struct Compressor {
    pub method: Compression,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    output: Vec<u8>,
    failures: u32,
    skip: u32,
}

impl Compressor {
    pub(super) fn new(method: Compression) -> Self {
        Self { method, zstd: None, output: Vec::new(), failures: 0, skip: 0 }
    }

    /// Whether the last blocks have all stayed as they were.
    pub(super) fn is_in_vain(&self) -> bool {
        self.method == Compression::None || self.failures >= 2
    }

    /// The compressed block, if that saves an eighth.
    pub(super) fn compress(&mut self, block: &[u8]) -> Option<&[u8]> {
        if self.skip > 0 || block.len() > MAX_EXPANDED_BYTES {
            self.skip = self.skip.saturating_sub(1);
            return None;
        }
        let bound = lz4_flex::block::get_maximum_output_size(block.len());
        self.output.resize(bound.max(self.output.len()), 0);
        let len = match self.method {
            Compression::None => return None,
            Compression::Lz4 => lz4_flex::block::compress_into(block, &mut self.output).ok(),
            Compression::Zstd => {
                if self.zstd.is_none() {
                    self.zstd = zstd::bulk::Compressor::new(ZSTD_LEVEL).ok();
                }
                self.zstd.as_mut()?.compress_to_buffer(block, &mut self.output[..]).ok()
            }
        };
        let len = len.filter(|&len| len <= block.len() - block.len() / 8);
        self.failures = if len.is_some() { 0 } else { self.failures + 1 };
        self.skip = (self.failures / 2).min(MAX_SKIP);
        Some(&self.output[..len?])
    }
}

pub(super) fn expand(method: Compression, stored: Bytes, raw_bytes: usize) -> Result<Bytes> {
    ensure(method == Compression::None || raw_bytes <= MAX_EXPANDED_BYTES, "a block claims to be huge")?;
    let raw = match method {
        Compression::None => Some(stored),
        Compression::Lz4 => lz4_flex::block::decompress(&stored, raw_bytes).ok().map(Bytes::from),
        Compression::Zstd => zstd::bulk::decompress(&stored, raw_bytes).ok().map(Bytes::from),
    };
    raw.filter(|raw| raw.len() == raw_bytes).ok_or_else(|| Error::damaged("a block does not decompress"))
}
