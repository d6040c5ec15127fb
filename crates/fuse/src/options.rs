//! How a volume is mounted.

use std::ffi::OsString;

/// Settings of a [`Mount`](crate::Mount). The default is writable, private to its owner, `nosuid` and `nodev`.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) read_only: bool,
    pub(crate) allow_other: bool,
    pub(crate) suid: bool,
    pub(crate) dev: bool,
    pub(crate) exec: bool,
    pub(crate) source: OsString,
}

impl Default for Options {
    fn default() -> Self {
        Self { read_only: false, allow_other: false, suid: false, dev: false, exec: true, source: "pandofs".into() }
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

    /// What the mount table shows as the source: usually the image's path.
    pub fn source(self, source: impl Into<OsString>) -> Self {
        Self { source: source.into(), ..self }
    }
}
