//! Gathers steps into frames, and compresses the frames in parallel.

use std::io::Write;
use std::mem;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::frame::Frame;
use crate::record::{Heading, Step, next_step, put_path_change};
use crate::window::Window;
use crate::wire::Reader;
use crate::{Error, Result};

/// A write ends at each multiple of this in its file, so an overwrite changes no other write.
const WRITE_BYTES: u64 = 256 << 10;

/// Between these sizes the steps themselves choose where a frame ends, on average `FRAME_BYTES_SPREAD` after the least.
/// Two streams of similar trees therefore fall into step again soon after each difference.
const FRAME_BYTES_MIN: usize = 512 << 10;
const FRAME_BYTES_SPREAD: u64 = 1536 << 10;
/// The record that passes this, a write or the 256 KiB of attributes that a volume allows, stays far below the format's
/// limit.
const FRAME_BYTES_MAX: usize = 4 << 20;

/// How much of a step decides whether a frame ends after it.
const SAMPLE_BYTES: usize = 96;

pub(crate) struct Encoder<W> {
    output: W,
    path: PathBuf,
    /// Data at `path` that waits for the rest of its write.
    data: Vec<u8>,
    data_offset: u64,
    contents: Vec<u8>,
    first: bool,
    packing: Window<Frame>,
    digest: u64,
    written_bytes: u64,
}

impl<W: Write> Encoder<W> {
    pub(crate) fn new(output: W, heading: &Heading) -> Self {
        let mut contents = Vec::new();
        heading.encode(&mut contents);
        Encoder {
            output,
            path: PathBuf::new(),
            data: Vec::new(),
            data_offset: 0,
            contents,
            first: true,
            packing: Window::new(),
            digest: 0,
            written_bytes: 0,
        }
    }

    pub(crate) fn step(&mut self, path: &Path, step: Step) -> Result<()> {
        self.end_write()?;
        self.go_to(path)?;
        self.append(&step)
    }

    /// Adds a piece of a file. Adjacent pieces become one step.
    pub(crate) fn write(&mut self, path: &Path, offset: u64, data: &[u8]) -> Result<()> {
        let adjacent = offset == self.data_offset + self.data.len() as u64 && path.as_os_str() == self.path.as_os_str();
        if !adjacent || offset.is_multiple_of(WRITE_BYTES) {
            self.end_write()?;
            self.go_to(path)?;
        }
        if self.data.is_empty() {
            self.data_offset = offset;
        }
        self.data.extend_from_slice(data);
        Ok(())
    }

    /// Ends the stream and returns its length. A stream that is dropped instead reads as cut.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.end_write()?;
        let last = Frame::pack(&self.contents, self.first, true);
        while let Some(frame) = self.packing.next() {
            self.emit(frame)?;
        }
        self.emit(last)?;
        self.output.flush().map_err(Error::Output)?;
        Ok(self.written_bytes)
    }

    fn go_to(&mut self, path: &Path) -> Result<()> {
        if path.as_os_str() == self.path.as_os_str() {
            return Ok(());
        }
        let start = self.contents.len();
        put_path_change(&mut self.contents, &self.path, path);
        self.read_back(start)
    }

    /// Reads the record at `start` as a receiver will, so that no stream holds one that it would refuse. A path record
    /// moves the current path.
    fn read_back(&mut self, start: usize) -> Result<()> {
        let read = next_step(&mut Reader(&self.contents[start..]), &mut self.path);
        read.map(drop).map_err(|what| Error::Unsendable { path: self.path.clone(), what })
    }

    fn end_write(&mut self) -> Result<()> {
        if !self.data.is_empty() {
            let mut data = mem::take(&mut self.data);
            self.append(&Step::Write(self.data_offset, &data))?;
            data.clear();
            self.data = data;
        }
        Ok(())
    }

    fn append(&mut self, step: &Step) -> Result<()> {
        let start = self.contents.len();
        step.encode(&mut self.contents);
        self.read_back(start)?;
        let record = &self.contents[start..];
        let chosen = || {
            let sample = XxHash3_64::oneshot(&record[..record.len().min(SAMPLE_BYTES)]);
            sample % FRAME_BYTES_SPREAD < record.len() as u64
        };
        if self.contents.len() >= FRAME_BYTES_MAX || (self.contents.len() >= FRAME_BYTES_MIN && chosen()) {
            self.end_frame()?;
        }
        Ok(())
    }

    fn end_frame(&mut self) -> Result<()> {
        let contents = mem::replace(&mut self.contents, Vec::with_capacity(FRAME_BYTES_MAX + 2 * WRITE_BYTES as usize));
        let first = mem::replace(&mut self.first, false);
        self.packing.start(move || Frame::pack(&contents, first, false));
        while let Some(frame) = self.packing.next_if_due() {
            self.emit(frame)?;
        }
        Ok(())
    }

    fn emit(&mut self, frame: Frame) -> Result<()> {
        let bytes = frame.seal(&mut self.digest);
        self.written_bytes += bytes.len() as u64;
        self.output.write_all(&bytes).map_err(Error::Output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_a_receiver_would_refuse_is_not_sent() {
        let mut encoder = Encoder::new(Vec::new(), &Heading { identity: 1, base: None, provenance: None });
        let refused = encoder.step(Path::new("name"), Step::Link(Path::new("/absolute")));
        assert!(matches!(refused, Err(Error::Unsendable { path, .. }) if path == Path::new("name")));
    }
}
