//! Serves a pandofs volume through FUSE.
//!
//! [`Mount`] attaches a volume to a directory and answers the kernel's requests. A command in another process
//! reaches the server with [`connect`], and the server's handler receives it as a [`Session`].
//!
//! The volume owns the nodes and all file-system rules. This crate owns what is particular to the kernel: the wire
//! format, the serving threads, and keeping the kernel's caches right. `docs/mount-design.md` gives the reasons.
//!
//! It is internal to the `pandofs` command, and any release may change its interface.

mod attach;
mod cache;
mod channel;
mod connection;
mod control;
mod copies;
mod doors;
mod duty;
mod ending;
mod error;
mod eviction;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod guard;
mod handles;
mod handover;
mod handshake;
mod housekeeping;
mod interest;
mod jobs;
mod keeping;
mod limits;
mod listings;
mod loans;
mod mappings;
mod mount;
mod mount_point;
mod mount_table;
mod numbers;
mod options;
mod polling;
mod pool;
mod preload;
mod primer;
mod protocol;
mod remains;
mod renames;
mod requests;
mod resizes;
mod server;
mod statistics;
mod traffic;
mod usage;

pub use attach::{remount, unmount, unmount_with};
pub use control::{Session, connect};
pub use copies::{JobCopy, Wishes};
pub use error::{Error, Result};
pub use guard::Guard;
pub use handover::{Paused, Resuming, SavedMount};
pub use jobs::Job;
pub use keeping::finish_job;
pub use mappings::Frozen;
pub use mount::{Mount, Unmounter};
pub use mount_point::{device_at, node_of};
pub use mount_table::{Covering, FILE_SYSTEM_TYPE, MountEntry, mount_of, mounts};
pub use options::Options;
pub use server::{NoNewJobs, Server};
pub use statistics::RequestStatistics;

/// Marks a branch as a container's root. Only processes in the server's mount namespace can give commands through it.
pub const CONTAINER_LABEL: &str = "pandofs.container";
