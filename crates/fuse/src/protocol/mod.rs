//! The FUSE wire format: native-endian fields, in the order that the kernel's `linux/fuse.h` gives them.

mod reply;
mod request;

pub(crate) use reply::{Reply, Status};
pub(crate) use request::{Fields, Request, WRITE_BACK};

/// The most data that one read or write carries.
pub(crate) const TRANSFER_BYTES_MAX: usize = 1 << 20;

/// Room for the largest message with its headers.
pub(crate) const MESSAGE_BYTES_MAX: usize = TRANSFER_BYTES_MAX + 4096;

macro_rules! opcodes {
    ($($variant:ident = $code:literal $name:literal,)*) => {
        /// The kinds of request that the server tells apart.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Opcode { $($variant,)* Other }

        impl Opcode {
            pub(crate) const NAMES: &[&str] = &[$($name,)* "other"];

            fn from_code(code: u32) -> Self {
                match code { $($code => Self::$variant,)* _ => Self::Other }
            }
        }
    };
}

opcodes! {
    Lookup = 1 "lookup",
    Forget = 2 "forget",
    GetAttributes = 3 "getattr",
    SetAttributes = 4 "setattr",
    ReadLink = 5 "readlink",
    Symlink = 6 "symlink",
    MakeNode = 8 "mknod",
    MakeDirectory = 9 "mkdir",
    Unlink = 10 "unlink",
    RemoveDirectory = 11 "rmdir",
    Rename = 12 "rename",
    Link = 13 "link",
    Open = 14 "open",
    Read = 15 "read",
    Write = 16 "write",
    Space = 17 "statfs",
    Release = 18 "release",
    Sync = 20 "fsync",
    SetXattr = 21 "setxattr",
    GetXattr = 22 "getxattr",
    ListXattrs = 23 "listxattr",
    RemoveXattr = 24 "removexattr",
    Init = 26 "init",
    OpenDirectory = 27 "opendir",
    List = 28 "readdir",
    ReleaseDirectory = 29 "releasedir",
    SyncDirectory = 30 "fsyncdir",
    Create = 35 "create",
    Destroy = 38 "destroy",
    Ioctl = 39 "ioctl",
    ForgetMany = 42 "batch_forget",
    Allocate = 43 "fallocate",
    ListWithAttributes = 44 "readdirplus",
    RenameWithFlags = 45 "rename2",
    Seek = 46 "lseek",
    CopyRange = 47 "copy_file_range",
    SyncAll = 50 "syncfs",
    CreateUnnamed = 51 "tmpfile",
    Statx = 52 "statx",
}

impl Opcode {
    pub(crate) fn adds_an_entry(self) -> bool {
        matches!(
            self,
            Self::MakeNode | Self::MakeDirectory | Self::Symlink | Self::Link | Self::Create | Self::CreateUnnamed
        )
    }

    pub(crate) fn expects_reply(self) -> bool {
        !matches!(self, Self::Forget | Self::ForgetMany)
    }
}

/// What a request fails with. This is the edge at which the volume's errors become numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) i32);

pub(crate) type Outcome<T = ()> = Result<T, Errno>;

impl From<pandofs_volume::Error> for Errno {
    fn from(error: pandofs_volume::Error) -> Self {
        let errno = error.errno();
        // The caller sees only the number, so the log is the one place for the cause.
        if errno == libc::EIO {
            tracing::error!("a request failed: {error}");
        }
        Self(errno)
    }
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}
