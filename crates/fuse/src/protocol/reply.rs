//! Encoding replies and notifications.

use pandofs_volume::{Attributes, BLOCK_BYTES};

use super::Outcome;

const HEADER_BYTES: usize = 16;
const ATTRIBUTES_BYTES: usize = 88;

/// How long the kernel may cache names and attributes. Every change either passes through the kernel or is announced
/// to it, so they need never expire.
const VALID_SECONDS: u64 = 365 * 24 * 60 * 60;

/// A node's attributes, and the inode number that programs are to see.
pub(crate) struct Status {
    pub(crate) attributes: Attributes,
    pub(crate) number: u64,
}

/// A message to the kernel, built in a buffer that is used again and again. Writing past its end is a bug, and panics.
pub(crate) struct Reply {
    buffer: Box<[u8]>,
    end: usize,
    /// Whether the answer has been taken, to be sent by someone else.
    is_deferred: bool,
}

impl Reply {
    /// The size of what [`Reply::entry`] adds.
    pub(crate) const ENTRY_BYTES: usize = 40 + ATTRIBUTES_BYTES;

    pub(crate) fn with_capacity(body_bytes: usize) -> Self {
        Self { buffer: vec![0; HEADER_BYTES + body_bytes].into(), end: HEADER_BYTES, is_deferred: false }
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.end - HEADER_BYTES
    }

    pub(crate) fn clear(&mut self) {
        self.end = HEADER_BYTES;
    }

    /// Returns the whole answer to a request, and starts afresh. A failure has no body.
    pub(crate) fn finish(&mut self, unique: u64, outcome: Outcome) -> &[u8] {
        match outcome {
            Ok(()) => self.seal(self.end, 0, unique),
            Err(errno) => self.seal(HEADER_BYTES, -errno.0, unique),
        }
    }

    /// Takes the whole answer to a request that has succeeded. The caller must send it.
    pub(crate) fn defer(&mut self, unique: u64) -> Vec<u8> {
        self.is_deferred = true;
        self.finish(unique, Ok(())).into()
    }

    /// Whether the last answer was [deferred](Self::defer). It says so once.
    pub(crate) fn was_deferred(&mut self) -> bool {
        std::mem::take(&mut self.is_deferred)
    }

    /// Returns the whole message as one that answers no request, and starts afresh.
    pub(crate) fn finish_notification(&mut self, code: i32) -> &[u8] {
        self.seal(self.end, code, 0)
    }

    fn seal(&mut self, length_bytes: usize, status: i32, unique: u64) -> &[u8] {
        self.end = 0;
        self.u32(length_bytes as u32).u32(status as u32).u64(unique);
        &self.buffer[..length_bytes]
    }

    /// Lets `produce` write up to `limit_bytes` in place, and keeps as many as it says it wrote.
    pub(crate) fn fill<E>(
        &mut self,
        limit_bytes: usize,
        produce: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        self.end += produce(&mut self.buffer[self.end..][..limit_bytes])?;
        Ok(())
    }

    #[inline]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer[self.end..][..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
        self
    }

    pub(crate) fn zeros(&mut self, length_bytes: usize) -> &mut Self {
        self.buffer[self.end..][..length_bytes].fill(0);
        self.end += length_bytes;
        self
    }

    pub(crate) fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    pub(crate) fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    pub(crate) fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_ne_bytes())
    }

    /// `fuse_entry_out`. The kernel takes over one use of the node.
    pub(crate) fn entry(&mut self, status: &Status) -> &mut Self {
        self.entry_header(status.attributes.node().0).bare_attributes(status)
    }

    /// `fuse_entry_out` for a name that does not exist. Unlike `ENOENT`, the kernel may cache it.
    pub(crate) fn absent_entry(&mut self) -> &mut Self {
        self.entry_header(0).zeros(ATTRIBUTES_BYTES)
    }

    /// Node numbers are never reused, so the generation is always 0.
    fn entry_header(&mut self, node: u64) -> &mut Self {
        self.u64(node).u64(0).u64(VALID_SECONDS).u64(VALID_SECONDS).zeros(8)
    }

    /// `fuse_attr_out`.
    pub(crate) fn attributes(&mut self, status: &Status) -> &mut Self {
        self.u64(VALID_SECONDS).zeros(8).bare_attributes(status)
    }

    fn bare_attributes(&mut self, Status { attributes, number }: &Status) -> &mut Self {
        let Attributes { accessed, modified, changed, .. } = attributes;
        self.u64(*number).u64(attributes.size_bytes).u64(sectors(attributes));
        self.u64(accessed.seconds as u64).u64(modified.seconds as u64).u64(changed.seconds as u64);
        self.u32(accessed.nanoseconds).u32(modified.nanoseconds).u32(changed.nanoseconds);
        self.u32(mode(attributes)).u32(attributes.links).u32(attributes.uid).u32(attributes.gid);
        self.u32(attributes.device as u32).u32(BLOCK_BYTES as u32).u32(0)
    }

    /// `fuse_statx_out`, which adds the time of birth.
    pub(crate) fn statx(&mut self, Status { attributes, number }: &Status) -> &mut Self {
        self.u64(VALID_SECONDS).zeros(24);
        self.u32(libc::STATX_BASIC_STATS | libc::STATX_BTIME).u32(BLOCK_BYTES as u32).u64(0);
        self.u32(attributes.links).u32(attributes.uid).u32(attributes.gid).u16(mode(attributes) as u16).u16(0);
        self.u64(*number).u64(attributes.size_bytes).u64(sectors(attributes)).u64(0);
        for time in [attributes.accessed, attributes.created, attributes.changed, attributes.modified] {
            self.u64(time.seconds as u64).u32(time.nanoseconds).u32(0);
        }
        self.u32(rustix::fs::major(attributes.device)).u32(rustix::fs::minor(attributes.device)).zeros(120)
    }
}

fn mode(attributes: &Attributes) -> u32 {
    attributes.kind.mode_bits() | u32::from(attributes.mode)
}

fn sectors(attributes: &Attributes) -> u64 {
    attributes.allocated_bytes.div_ceil(512)
}
