//! Writing to files, and allocating space in them.

use super::edit::span;
use crate::{Error, NodeId, Privileges, Result, Volume};

/// Half of what a batch can hold, which leaves room for keys.
const WRITE_BYTES_MAX: usize = 128 << 20;

/// The modes of `fallocate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Allocate {
    /// Turns holes into zeros that count as allocated. It fails if there is no room for them, but sets none aside.
    Reserve {
        /// Leaves the size alone if the range goes past it.
        keep_size: bool,
    },
    /// The same, and zeroes the data in the range too.
    Zero {
        /// Leaves the size alone if the range goes past it.
        keep_size: bool,
    },
    /// Zeroes the range, and turns the whole blocks in it into holes.
    Punch,
}

impl Volume {
    /// Writes up to 128 MiB, all or nothing. It reads no data, however small or unaligned it is.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] for more than 128 MiB.
    pub fn write(&self, node: NodeId, offset: u64, data: &[u8], privileges: Privileges) -> Result<()> {
        self.write_at(node, Some(offset), data, privileges).map(drop)
    }

    /// Writes at the end of the file, and returns where that was.
    ///
    /// # Errors
    /// Those of [`write`](Volume::write).
    pub fn append(&self, node: NodeId, data: &[u8], privileges: Privileges) -> Result<u64> {
        self.write_at(node, None, data, privileges)
    }

    fn write_at(&self, node: NodeId, offset: Option<u64>, data: &[u8], privileges: Privileges) -> Result<u64> {
        if data.len() > WRITE_BYTES_MAX {
            return Err(Error::Invalid("one write can hold at most 128 MiB"));
        }
        if data.is_empty() {
            return Ok(offset.unwrap_or(self.attributes(node)?.size_bytes));
        }
        self.edit_file(node, self.stamp(), privileges, offset, |file| {
            let offset = offset.unwrap_or(file.inode.size_bytes);
            file.write(offset, data).map(|()| offset)
        })
    }

    /// Does what `fallocate` does.
    ///
    /// # Errors
    /// [`Error::FileTooLarge`], or [`Error::Invalid`] for an empty range.
    pub fn allocate(
        &self,
        node: NodeId,
        offset: u64,
        length_bytes: u64,
        how: Allocate,
        privileges: Privileges,
    ) -> Result<()> {
        let bytes = span(offset, length_bytes)?;
        if bytes.is_empty() {
            return Err(Error::Invalid("the range to allocate is empty"));
        }
        self.edit_file(node, self.stamp(), privileges, Some(offset), |file| match how {
            Allocate::Punch => file.punch(bytes),
            Allocate::Reserve { keep_size } | Allocate::Zero { keep_size } => {
                file.reserve(&bytes, matches!(how, Allocate::Zero { .. }))?;
                if !keep_size {
                    file.extend_to(bytes.end);
                }
                Ok(())
            }
        })
    }
}
