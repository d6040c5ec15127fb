//! A read buffer that lends whole pieces, so that headers and file data are used where they land.

use std::io::{ErrorKind, Read};

use crate::{Error, Result};

/// The most that can be taken at once.
pub(super) const PIECE_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 2 * PIECE_BYTES;

pub(super) struct Input<R> {
    source: R,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    position_bytes: u64,
}

impl<R: Read> Input<R> {
    pub(super) fn new(source: R) -> Self {
        Input { source, buffer: vec![0; BUFFER_BYTES].into(), start: 0, end: 0, position_bytes: 0 }
    }

    /// How much has been taken.
    pub(super) fn position_bytes(&self) -> u64 {
        self.position_bytes
    }

    pub(super) fn is_at_end(&mut self) -> Result<bool> {
        Ok(!self.fill(1)?)
    }

    /// Takes exactly `length_bytes`, which is at most [`PIECE_BYTES`].
    pub(super) fn take(&mut self, length_bytes: usize) -> Result<&[u8]> {
        if !self.fill(length_bytes)? {
            return Err(Error::Cut { length_bytes: self.position_bytes + (self.end - self.start) as u64 });
        }
        self.start += length_bytes;
        self.position_bytes += length_bytes as u64;
        Ok(&self.buffer[self.start - length_bytes..self.start])
    }

    /// Takes any length, and hands it to `each` piece by piece.
    pub(super) fn take_pieces(&mut self, mut length_bytes: u64, mut each: impl FnMut(&[u8])) -> Result<()> {
        while length_bytes > 0 {
            let piece = self.take(length_bytes.min(PIECE_BYTES as u64) as usize)?;
            length_bytes -= piece.len() as u64;
            each(piece);
        }
        Ok(())
    }

    /// Reads to the end of the source, and says whether there were only zeros.
    pub(super) fn drain(&mut self) -> Result<bool> {
        let mut only_zeros = true;
        while self.fill(1)? {
            only_zeros &= self.take(self.end - self.start)?.iter().all(|&byte| byte == 0);
        }
        Ok(only_zeros)
    }

    /// Reads until `wanted_bytes` are buffered. Returns false if the source ends first.
    fn fill(&mut self, wanted_bytes: usize) -> Result<bool> {
        if self.end - self.start >= wanted_bytes {
            return Ok(true);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < wanted_bytes {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(false),
                Ok(read_bytes) => self.end += read_bytes,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }
}
