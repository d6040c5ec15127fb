//! The files that make up an image, in a directory or in an archive.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Archive, Digest};
use crate::error::OnFile;
use crate::pump::pump;
use crate::{Error, Result};

const JSON_BYTES_MAX: u64 = 16 << 20;

pub(crate) enum Files {
    Directory(PathBuf),
    Archive(Archive),
}

/// One of those files. A clone reads on its own.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) file: Arc<File>,
    /// What is left to read.
    pub(super) range: Range<u64>,
    /// The user's file that holds it, for errors.
    pub(super) shown: PathBuf,
}

impl Files {
    pub(super) fn has(&self, name: &str) -> bool {
        match self {
            Files::Directory(directory) => directory.join(name).exists(),
            Files::Archive(archive) => archive.find(name.as_ref()).is_some(),
        }
    }

    /// `what` names it in errors.
    pub(super) fn open(&self, name: &Path, what: &str) -> Result<Part> {
        let path = match self {
            Files::Directory(directory) => directory.join(name),
            Files::Archive(archive) => {
                return archive.find(name).ok_or_else(|| Error::Layout(format!("the archive lacks {what}, {name:?}")));
            }
        };
        let found = path.metadata().on(&path)?;
        if !found.is_file() {
            return Err(Error::Layout(format!("{what} is not a regular file")));
        }
        Ok(Part { file: Arc::new(File::open(&path).on(&path)?), range: 0..found.len(), shown: path })
    }
}

impl Part {
    pub(super) fn size_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn verify(&self, digest: &Digest, what: &str) -> Result<()> {
        digest.verify(what, |hasher| {
            pump(self.clone(), Some(&self.shown), |piece| {
                hasher.update(piece);
                Ok(())
            })
        })
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, what: &str) -> Result<T> {
        let mut text = Vec::new();
        self.clone().take(JSON_BYTES_MAX).read_to_end(&mut text).on(&self.shown)?;
        serde_json::from_slice(&text).map_err(|error| Error::Layout(format!("{what} is malformed: {error}")))
    }
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted_bytes = self.size_bytes().min(buffer.len() as u64) as usize;
        let read_bytes = self.file.read_at(&mut buffer[..wanted_bytes], self.range.start)?;
        if read_bytes == 0 && wanted_bytes > 0 {
            return Err(io::Error::new(ErrorKind::InvalidData, "it shrank while it was read"));
        }
        self.range.start += read_bytes as u64;
        Ok(read_bytes)
    }
}
