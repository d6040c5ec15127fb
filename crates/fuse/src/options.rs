//! How a volume is mounted.

use std::ffi::OsString;

/// About what the server keeps for each inode that the kernel caches, and by default for all of them.
const NODE_BYTES: usize = 350;
const NODE_MEMORY_BYTES: usize = 200 << 20;

/// Settings of a [`Mount`](crate::Mount). The default is writable, private to its owner, `nosuid` and `nodev`.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) read_only: bool,
    pub(crate) allow_other: bool,
    pub(crate) suid: bool,
    pub(crate) dev: bool,
    pub(crate) exec: bool,
    pub(crate) follow_symlinks: bool,
    pub(crate) inode32: bool,
    pub(crate) has_limits: bool,
    pub(crate) nodes_max: usize,
    pub(crate) security_labels: Vec<(String, String)>,
    pub(crate) source: OsString,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            read_only: false,
            allow_other: false,
            suid: false,
            dev: false,
            exec: true,
            follow_symlinks: true,
            inode32: false,
            has_limits: false,
            nodes_max: NODE_MEMORY_BYTES / NODE_BYTES,
            security_labels: Vec::new(),
            source: "pandofs".into(),
        }
    }
}

impl Options {
    /// Makes the kernel refuse every change.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Lets other users in, subject to modes and ACLs.
    pub fn allow_other(self, allow_other: bool) -> Self {
        Self { allow_other, ..self }
    }

    /// Honours setuid and setgid bits on programs. It takes effect only for root.
    pub fn suid(self, suid: bool) -> Self {
        Self { suid, ..self }
    }

    /// Lets device files be opened. It takes effect only for root.
    pub fn dev(self, dev: bool) -> Self {
        Self { dev, ..self }
    }

    /// Lets programs be run.
    pub fn exec(self, exec: bool) -> Self {
        Self { exec, ..self }
    }

    /// Lets paths lead through symbolic links.
    pub fn follow_symlinks(self, follow_symlinks: bool) -> Self {
        Self { follow_symlinks, ..self }
    }

    /// Keeps inode numbers within 32 bits, in clones too.
    pub fn inode32(self, inode32: bool) -> Self {
        Self { inode32, ..self }
    }

    /// Says that a branch of the volume has a limit already. Until one has, requests do not look for any.
    pub fn has_limits(self, has_limits: bool) -> Self {
        Self { has_limits, ..self }
    }

    /// Lowers the memory that the server may spend on files that the kernel caches.
    pub fn limit_node_memory(self, bytes: usize) -> Self {
        Self { nodes_max: self.nodes_max.min(bytes / NODE_BYTES), ..self }
    }

    /// Passes an option such as `context` to the kernel's security module. The label must hold no `"`.
    pub fn security_label(mut self, option: &str, label: &str) -> Self {
        self.security_labels.push((option.into(), label.into()));
        self
    }

    /// What the mount table shows as the source: usually the image's path.
    pub fn source(self, source: impl Into<OsString>) -> Self {
        Self { source: source.into(), ..self }
    }
}
