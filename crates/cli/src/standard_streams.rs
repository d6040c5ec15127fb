//! Standard input and output, where they carry an archive or a stream.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;

use crate::failure::{Failure, Result};
use crate::progress::Progress;

/// The size of each piece that is passed on, and of a pipe that can be made to hold one.
const PIECE_BYTES: usize = 1 << 20;

pub(crate) fn input() -> Result<File> {
    unbuffered(io::stdin(), "standard input", "redirect it from a file or a pipe")
}

pub(crate) fn output() -> Result<File> {
    unbuffered(io::stdout(), "standard output", "redirect it to a file or a pipe")
}

fn unbuffered(stream: impl AsFd + IsTerminal, name: &str, advice: &str) -> Result<File> {
    if stream.is_terminal() {
        return Err(Failure::usage(format!("{name} is a terminal")).advice(advice));
    }
    // This fails for anything but a pipe, and a narrow pipe is only slower.
    let _ = rustix::pipe::fcntl_setpipe_size(&stream, PIECE_BYTES);
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Copies to the end of `from`, telling a failure to read from a failure to write.
pub(crate) fn relay(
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
