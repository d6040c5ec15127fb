//! Passing a stream between a standard stream and an operation.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use crate::failure::{Failure, Result};
use crate::progress::Progress;

/// The size of each piece that is passed on, and of a pipe that can be made to hold one.
const PIECE_BYTES: usize = 1 << 20;

/// A standard stream without the line buffer, and as wide as a piece if it is a pipe.
pub(super) fn unbuffered(stream: impl AsFd) -> Result<std::fs::File> {
    // This fails for anything but a pipe, and a narrow pipe is only slower.
    let _ = rustix::pipe::fcntl_setpipe_size(&stream, PIECE_BYTES);
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Copies to the end of `from`, telling a failure to read from a failure to write.
pub(super) fn relay(
    from: &mut impl Read,
    to: &mut impl Write,
    progress: &Progress,
    unreadable: fn(io::Error) -> Failure,
    unwritable: fn(io::Error) -> Failure,
) -> Result<()> {
    let mut piece = vec![0; PIECE_BYTES];
    loop {
        match from.read(&mut piece) {
            Ok(0) => return Ok(()),
            Ok(count) => {
                to.write_all(&piece[..count]).map_err(unwritable)?;
                progress.add(count as u64);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(unreadable(error)),
        }
    }
}
