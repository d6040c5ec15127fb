//! The options of `mount -o` and of an fstab line.

use std::path::{Path, PathBuf};

use pandofs_volume::Compression;

use crate::failure::{Failure, Result};
use crate::memory;
use crate::size::Size;

/// These concern `mount` and systemd, or ask for what pandofs does anyway.
const WITHOUT_EFFECT: &[&str] = &[
    "",
    "defaults",
    "auto",
    "noauto",
    "nofail",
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

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MountOptions {
    pub(crate) read_only: bool,
    pub(crate) allow_other: bool,
    pub(crate) suid: bool,
    pub(crate) dev: bool,
    pub(crate) noexec: bool,
    pub(crate) nosymfollow: bool,
    pub(crate) inode32: bool,
    pub(crate) discard: bool,
    pub(crate) compression: Option<Compression>,
    pub(crate) cache: Option<Size>,
    pub(crate) log: Option<PathBuf>,
    /// Options for the kernel's security module, each with its label.
    pub(crate) security_labels: Vec<(String, String)>,
    /// The options that libmount records for a mount, since the kernel does not.
    pub(crate) for_libmount: Vec<String>,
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
            ("symfollow" | "nosymfollow", None) => self.nosymfollow = option == "nosymfollow",
            ("inode32" | "inode64", None) => self.inode32 = option == "inode32",
            (name @ ("context" | "fscontext" | "defcontext" | "rootcontext"), label) => {
                let label = label
                    .map(|label| label.trim_matches('"'))
                    .filter(|label| !label.is_empty() && !label.contains('"'));
                self.security_labels.push((name.into(), label.ok_or_else(|| wrong("no label is given"))?.into()));
            }
            ("discard" | "nodiscard", None) => self.discard = option == "discard",
            ("compress", value) => self.compression = Some(parse_compression(value.unwrap_or("")).map_err(wrong)?),
            ("cache", value) => self.cache = Some(value.unwrap_or("").parse().map_err(|how: String| wrong(&how))?),
            ("log", None | Some("")) => return Err(wrong("no file is named").advice("write log=FILE")),
            ("log", Some(file)) => self.log = Some(file.into()),
            ("errors", Some("remount-ro")) => {}
            ("errors", _) => {
                return Err(wrong("a failed write always makes the volume read-only").advice("leave the option out"));
            }
            ("remount", None) => {
                return Err(wrong("this command makes new mounts").advice("run `mount -o remount` as root"));
            }
            ("atime" | "strictatime", None) => {
                return Err(wrong("reading never changes access times").advice("leave the option out"));
            }
            ("sync" | "dirsync", None) => {
                return Err(wrong("changes are durable within a second, or on fsync").advice("leave the option out"));
            }
            (name, _) if name == "_netdev" || name.starts_with("x-") => self.for_libmount.push(option.into()),
            (name, _) if WITHOUT_EFFECT.contains(&name) || name == "comment" || name.starts_with("X-") => {}
            _ => return Err(wrong("unknown mount option").advice("`pandofs mount --help` lists them")),
        }
        Ok(())
    }

    /// Options that [apply](Self::apply) to the same, but for the log.
    pub(super) fn spelled(&self) -> Vec<String> {
        let switches = [
            (self.read_only, "ro"),
            (self.allow_other, "allow_other"),
            (self.suid, "suid"),
            (self.dev, "dev"),
            (self.noexec, "noexec"),
            (self.nosymfollow, "nosymfollow"),
            (self.inode32, "inode32"),
            (self.discard, "discard"),
        ];
        let switches = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, name)| name.to_owned());
        switches
            .chain(self.compression.map(|compression| format!("compress={compression}")))
            .chain(self.cache.map(|Size(bytes)| format!("cache={bytes}")))
            .chain(self.security_labels.iter().map(|(name, label)| format!("{name}={label}")))
            .chain(self.for_libmount.clone())
            .collect()
    }

    pub(super) fn for_volume(&self) -> pandofs_volume::Options {
        let mut options = pandofs_volume::Options::default().read_only(self.read_only).discard(self.discard);
        if let Some(compression) = self.compression {
            options = options.compression(compression);
        }
        options.cache_bytes(self.cache.map_or_else(memory::default_cache_bytes, |Size(bytes)| bytes))
    }

    pub(crate) fn for_kernel(&self, image: &Path) -> pandofs_fuse::Options {
        let options = pandofs_fuse::Options::default()
            .read_only(self.read_only)
            .allow_other(self.allow_other)
            .suid(self.suid)
            .dev(self.dev)
            .exec(!self.noexec)
            .follow_symlinks(!self.nosymfollow)
            .inode32(self.inode32)
            .limit_node_memory(memory::share_bytes() as usize)
            .source(image);
        self.security_labels.iter().fold(options, |options, (name, label)| options.security_label(name, label))
    }
}

/// The options in lists that are separated by commas. A comma in quotes, as in a security label, separates nothing.
pub(crate) fn split_options(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| {
        let mut is_quoted = false;
        list.split(move |letter| {
            is_quoted ^= letter == '"';
            letter == ',' && !is_quoted
        })
    })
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
        assert_eq!(
            options,
            MountOptions {
                suid: true,
                noexec: true,
                compression,
                cache,
                for_libmount: vec!["x-systemd.after=a".into()],
                ..Default::default()
            }
        );
    }

    #[test]
    fn every_option_is_spelled_as_it_is_read() {
        let all =
            "ro,allow_other,suid,dev,noexec,nosymfollow,inode32,discard,compress=zstd,cache=4097,context=a:b,_netdev";
        let mut options = MountOptions::default();
        all.split(',').for_each(|option| options.apply(option).unwrap());
        assert_eq!(options.spelled().join(","), all);
    }

    #[test]
    fn a_security_label_keeps_its_commas() {
        let mut options = MountOptions::default();
        split_options(&[r#"ro,context="u:r:t:s0:c1,c2",noexec"#.into()])
            .for_each(|option| options.apply(option).unwrap());
        assert_eq!(
            (options.security_labels, options.noexec),
            (vec![("context".into(), "u:r:t:s0:c1,c2".into())], true)
        );
    }
}
