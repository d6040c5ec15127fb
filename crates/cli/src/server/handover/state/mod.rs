//! What the old server sends: descriptors, a line of JSON, and the volume's nodes.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use pandofs_fuse::{Paused, SavedMount};
use serde::{Deserialize, Serialize};

use crate::call::wire;
use crate::failure::{Failure, Result};
use crate::server::MountOptions;
use crate::server::service::Setup;

/// It changes with anything that is sent, the nodes and the [`SavedMount`] included. A release must go on reading the
/// versions of those before it.
pub(super) const VERSION: &str = "1";

/// Each descriptor comes with a byte that says what it is.
const IMAGE: u8 = b'i';
const LOG: u8 = b'l';
const OF_MOUNT: u8 = b'm';
const NO_MORE: u8 = b'.';

#[derive(Serialize, Deserialize)]
struct State<Mount> {
    image: OsString,
    /// As `mount -o` takes them.
    options: Vec<String>,
    pid_file: Option<OsString>,
    in_background: bool,
    mount: Mount,
    nodes_bytes: usize,
}

pub(super) fn send(mut line: &UnixStream, setup: &Setup, paused: &Paused, nodes: &[u8]) -> io::Result<()> {
    let own = [(IMAGE, setup.lock.as_fd())].into_iter().chain(setup.log.as_ref().map(|log| (LOG, log.as_fd())));
    for (kind, descriptor) in own.chain(paused.descriptors().map(|descriptor| (OF_MOUNT, descriptor))) {
        wire::send_with(line, &[kind], Some(descriptor))?;
    }
    let state = State {
        image: setup.image.clone().into(),
        options: setup.options.spelled(),
        pid_file: setup.pid_file.clone().map(Into::into),
        in_background: setup.in_background,
        mount: &paused.saved,
        nodes_bytes: nodes.len(),
    };
    [&[NO_MORE][..], &serde_json::to_vec(&state)?, b"\n", nodes].into_iter().try_for_each(|part| line.write_all(part))
}

pub(super) fn receive(line: &UnixStream, directory: &Path) -> Result<(Setup, Paused, Vec<u8>)> {
    let (mut lock, mut log, mut descriptors) = (None, None, Vec::new());
    let cut_short = || Failure::new("the old server did not send all its state");
    loop {
        match wire::receive_with(line)? {
            (IMAGE, Some(file)) => lock = Some(file.into()),
            (LOG, Some(file)) => log = Some(file.into()),
            (OF_MOUNT, Some(descriptor)) => descriptors.push(descriptor),
            (NO_MORE, None) => break,
            _ => return Err(cut_short()),
        }
    }
    // Nothing follows the nodes until this server has answered, so the buffer takes nothing that is not its own.
    let (mut line, mut text) = (BufReader::new(line), Vec::new());
    line.read_until(b'\n', &mut text)?;
    let state: State<SavedMount> = serde_json::from_slice(&text)?;
    let mut nodes = Vec::new();
    if line.take(state.nodes_bytes as u64).read_to_end(&mut nodes)? < state.nodes_bytes {
        return Err(cut_short());
    }

    let mut options = MountOptions::default();
    state.options.iter().try_for_each(|option| options.apply(option))?;
    let setup = Setup {
        image: state.image.into(),
        directory: directory.into(),
        options,
        pid_file: state.pid_file.map(Into::into),
        in_background: state.in_background,
        lock: lock.ok_or_else(cut_short)?,
        log,
    };
    Ok((setup, Paused::new(state.mount, descriptors), nodes))
}

#[cfg(test)]
mod tests;
