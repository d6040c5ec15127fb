//! What one server tells the next of a mount. A later release must read it, so a change here is a change of the
//! version in `docs/format-handover.md`.
//!
//! Nodes are given by their ids, and descriptors by their places in the list that goes with this.

use serde::{Deserialize, Serialize};

/// All that the server of a mount must remember, apart from the volume's nodes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedMount {
    pub(crate) main: SavedConnection,
    /// Oldest first.
    pub(crate) jobs: Vec<SavedJob>,
    /// The inode numbers of 32 bits that have been given out, each with its node.
    pub(crate) numbers: Vec<(u32, u64)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedConnection {
    pub(crate) channel: usize,
    pub(crate) device: u64,
    pub(crate) kernel: Kernel,
    pub(crate) open_files: Vec<SavedFile>,
    /// Each with its number of handles.
    pub(crate) open_directories: Vec<(u64, u64)>,
    /// Files with stores that the volume has refused.
    pub(crate) refusals: Vec<(u64, Refusal)>,
    /// Files whose length the kernel may have wrong.
    pub(crate) resized: Vec<u64>,
    /// Absent if no branch has a limit.
    pub(crate) limited_files: Option<Vec<LimitedFile>>,
    /// The uses of nodes that the kernel holds. They are counted only for a private connection.
    pub(crate) loans: Vec<(u64, u64)>,
}

/// How this kernel differs from others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kernel {
    /// A `setxattr` request has a second word of flags.
    pub(crate) extended_setxattr: bool,
    /// A handle that bypasses the page cache can be mapped, and its writes drop their pages again when they are done.
    pub(crate) allows_direct_handles: bool,
    /// Storing the end of a file in the page cache zeroes the rest of its page, which would else show old memory.
    pub(crate) zeroes_stored_pages: bool,
    /// A name can be outdated without dropping what is cached below it.
    pub(crate) expires_names: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) errno: i32,
    /// The root of the job's copy that holds the file, if one does.
    pub(crate) copy: Option<u64>,
}

/// An open file, with its handles counted by kind.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedFile {
    pub(crate) node: u64,
    pub(crate) cached: u64,
    pub(crate) direct_writers: u64,
    pub(crate) writers: u64,
    pub(crate) mappable: u64,
    pub(crate) is_mapped: bool,
    pub(crate) page_reads: Option<u64>,
}

/// A file that is open for writing in branches with limits.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LimitedFile {
    pub(crate) node: u64,
    pub(crate) handles: u64,
    /// Their roots and their limits in bytes.
    pub(crate) branches: Vec<(u64, u64)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedJob {
    pub(crate) process: u32,
    pub(crate) line: usize,
    /// Each base and its copy.
    pub(crate) trees: Vec<(u64, u64)>,
    /// One for each base, or none if the job works in branches.
    pub(crate) copies: Vec<SavedCopy>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedCopy {
    pub(crate) base: u64,
    pub(crate) tree: u64,
    pub(crate) door: String,
    pub(crate) user: u32,
    pub(crate) limit_bytes: Option<u64>,
    pub(crate) may_reuse: bool,
    pub(crate) may_be_private: bool,
    pub(crate) shown_by: ShownBy,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShownBy {
    /// A connection of its own, and the mount that keeps that alive.
    Own { connection: Box<SavedConnection>, mount: usize },
    /// The connection with this device number: the mount's, or that of an earlier job.
    Device(u64),
}
