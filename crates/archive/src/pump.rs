//! Moving a stream along in large pieces.

use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::error::OnFile;
use crate::{Progress, Result};

const PIECE_BYTES: usize = 256 << 10;

/// Hands all of `source` to `each`. A failed read is blamed on `file` if there is one, and else on the stream.
pub(crate) fn pump(
    mut source: impl Read,
    file: Option<&Path>,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; PIECE_BYTES];
    loop {
        match (source.read(&mut buffer), file) {
            (Ok(0), _) => return Ok(()),
            (Ok(read_bytes), _) => each(&buffer[..read_bytes])?,
            (Err(error), _) if error.kind() == ErrorKind::Interrupted => {}
            (Err(error), Some(file)) => return Err(error).on(file),
            (Err(error), None) => return Err(error.into()),
        }
    }
}

/// Reports what is read as progress.
pub(crate) struct Counted<'a, R> {
    pub(crate) source: R,
    pub(crate) progress: Progress<'a>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.source.read(buffer).inspect(|&read_bytes| (self.progress)(read_bytes as u64))
    }
}
