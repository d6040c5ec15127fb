//! The options of `mount -o` and of an fstab line.

use std::path::{Path, PathBuf};

use pandofs_volume::Compression;

use crate::failure::{Failure, Result};
use crate::size::Size;

/// These concern `mount` and systemd, or ask for what pandofs does anyway.
const WITHOUT_EFFECT: &[&str] = &[
    "",
    "defaults",
    "auto",
    "noauto",
    "nofail",
    "_netdev",
    "user",
    "users",
    "nouser",
    "owner",
    "group",
    "async",
    "acl",
    "user_xattr",
    "noatime",
    "nodiratime",
    "relatime",
    "norelatime",
    "lazytime",
    "nolazytime",
    "silent",
    "loud",
    "default_permissions",
];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct MountOptions {
    pub(crate) read_only: bool,
    pub(crate) allow_other: bool,
    pub(crate) suid: bool,
    pub(crate) dev: bool,
    pub(crate) noexec: bool,
    pub(crate) discard: bool,
    pub(crate) compression: Option<Compression>,
    pub(crate) cache: Option<Size>,
    pub(crate) log: Option<PathBuf>,
}

impl MountOptions {
    /// Applies one option. A later one overrides an earlier.
    pub(crate) fn apply(&mut self, option: &str) -> Result<()> {
        let option = option.trim_start();
        let wrong = |cause: &str| Failure::usage(cause).about(format!("-o {option}"));
        match option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value))) {
            ("ro" | "rw", None) => self.read_only = option == "ro",
            ("allow_other" | "noallow_other", None) => self.allow_other = option == "allow_other",
            ("suid" | "nosuid", None) => self.suid = option == "suid",
            ("dev" | "nodev", None) => self.dev = option == "dev",
            ("exec" | "noexec", None) => self.noexec = option == "noexec",
            ("discard" | "nodiscard", None) => self.discard = option == "discard",
            ("compress", value) => self.compression = Some(parse_compression(value.unwrap_or("")).map_err(wrong)?),
            ("cache", value) => self.cache = Some(value.unwrap_or("").parse().map_err(|how: String| wrong(&how))?),
            ("log", None | Some("")) => return Err(wrong("no file is named").advice("write log=FILE")),
            ("log", Some(file)) => self.log = Some(file.into()),
            ("errors", Some("remount-ro")) => {}
            ("errors", _) => {
                return Err(wrong("a failed write always makes the volume read-only").advice("leave the option out"));
            }
            ("remount", None) => return Err(wrong("a mount cannot be changed").advice("unmount it and mount it again")),
            ("atime" | "strictatime", None) => {
                return Err(wrong("reading never changes access times").advice("leave the option out"));
            }
            ("sync" | "dirsync", None) => {
                return Err(wrong("changes are durable within a second, or on fsync").advice("leave the option out"));
            }
            (name, _) if WITHOUT_EFFECT.contains(&name) || name == "comment" || name.starts_with("x-") => {}
            _ => return Err(wrong("unknown mount option").advice("`pandofs mount --help` lists them")),
        }
        Ok(())
    }

    pub(super) fn for_volume(&self) -> pandofs_volume::Options {
        let mut options = pandofs_volume::Options::default().read_only(self.read_only).discard(self.discard);
        if let Some(compression) = self.compression {
            options = options.compression(compression);
        }
        if let Some(Size(bytes)) = self.cache {
            options = options.cache_bytes(bytes);
        }
        options
    }

    pub(super) fn for_kernel(&self, image: &Path) -> pandofs_fuse::Options {
        pandofs_fuse::Options::default()
            .read_only(self.read_only)
            .allow_other(self.allow_other)
            .suid(self.suid)
            .dev(self.dev)
            .exec(!self.noexec)
            .source(image)
    }
}

pub(crate) fn parse_compression(name: &str) -> std::result::Result<Compression, &'static str> {
    match name.to_ascii_lowercase().as_str() {
        "lz4" => Ok(Compression::Lz4),
        "zstd" => Ok(Compression::Zstd),
        "none" | "no" | "off" => Ok(Compression::None),
        _ => Err("unknown compression; use lz4, zstd or none"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_options_win_and_those_of_fstab_are_accepted() {
        let mut options = MountOptions::default();
        for option in
            "defaults,errors=remount-ro,nolazytime,ro,suid,nofail,x-systemd.after=a,rw,compress=ZSTD,cache=1g,noexec,"
                .split(',')
        {
            options.apply(option).unwrap();
        }
        let (compression, cache) = (Some(Compression::Zstd), Some(Size(1 << 30)));
        assert_eq!(options, MountOptions { suid: true, noexec: true, compression, cache, ..Default::default() });
    }
}
