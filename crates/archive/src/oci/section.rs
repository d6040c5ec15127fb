//! Marks off streams of unknown length within one: chunks, each after its length as a little-endian `u32`, then a zero.

use std::io::{self, ErrorKind, Read, Write};

pub(super) struct SectionWriter<W>(pub(super) W);

impl<W: Write> SectionWriter<W> {
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.0.write_all(&0u32.to_le_bytes())
    }
}

impl<W: Write> Write for SectionWriter<W> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let length_bytes = u32::try_from(data.len()).unwrap_or(u32::MAX);
        if length_bytes > 0 {
            self.0.write_all(&length_bytes.to_le_bytes())?;
            self.0.write_all(&data[..length_bytes as usize])?;
        }
        Ok(length_bytes as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Ends only at the section's own end: a stream that stops sooner is an error.
pub(super) struct SectionReader<R> {
    source: R,
    /// What is left of the current chunk, or `None` after the end.
    left_bytes: Option<usize>,
}

impl<R: Read> SectionReader<R> {
    pub(super) fn new(source: R) -> Self {
        SectionReader { source, left_bytes: Some(0) }
    }
}

impl<R: Read> Read for SectionReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left_bytes == Some(0) {
            self.left_bytes = Some(read_u32(&mut self.source)? as usize).filter(|&length_bytes| length_bytes > 0);
        }
        let Some(left_bytes) = &mut self.left_bytes else { return Ok(0) };
        let wanted_bytes = buffer.len().min(*left_bytes);
        let read_bytes = self.source.read(&mut buffer[..wanted_bytes])?;
        if read_bytes == 0 && wanted_bytes > 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        *left_bytes -= read_bytes;
        Ok(read_bytes)
    }
}

pub(super) fn read_u32(mut source: impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    source.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes))
}
