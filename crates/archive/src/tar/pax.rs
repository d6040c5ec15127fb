//! Pax records, `LENGTH KEY=VALUE\n`: whatever does not fit in a header.

use std::collections::BTreeMap;
use std::io::Write;

use pandofs_volume::Timestamp;

use super::sparse::extent;
use super::{acl, parse_decimal, parse_digits};
use crate::entry::{ACCESS_ACL, DEFAULT_ACL, Extent};

const XATTR_PREFIX: &[u8] = b"SCHILY.xattr.";

/// What the records before an entry say about it.
#[derive(Clone, Default)]
pub(super) struct Overrides {
    pub(super) path: Option<Vec<u8>>,
    pub(super) link_path: Option<Vec<u8>>,
    pub(super) size_bytes: Option<u64>,
    pub(super) uid: Option<u64>,
    pub(super) gid: Option<u64>,
    pub(super) device_major: Option<u64>,
    pub(super) device_minor: Option<u64>,
    pub(super) mtime: Option<Timestamp>,
    pub(super) atime: Option<Timestamp>,
    pub(super) is_socket: bool,
    pub(super) xattrs: BTreeMap<Vec<u8>, Vec<u8>>,
    pub(super) access_acl: Option<Vec<u8>>,
    pub(super) default_acl: Option<Vec<u8>>,
    pub(super) sparse_path: Option<Vec<u8>>,
    /// The size with its holes. Only a sparse file has one.
    pub(super) sparse_size_bytes: Option<u64>,
    /// From version 1 on, the map is at the start of the data and not in records.
    pub(super) sparse_version: Option<u64>,
    pub(super) sparse_map: Vec<Extent>,
}

impl Overrides {
    /// Applies the body of a pax header. The error says what is wrong with it.
    pub(super) fn apply(&mut self, mut records: &[u8]) -> Result<(), String> {
        while records.first().is_some_and(|&byte| byte != 0) {
            let (key, value) = take_record(&mut records).ok_or("a pax record is malformed")?;
            self.set(key, value).ok_or_else(|| format!("the pax record `{}` is malformed", key.escape_ascii()))?;
        }
        Ok(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        // An empty value withdraws an earlier record.
        let text = || (!value.is_empty()).then(|| value.to_vec());
        let number = || if value.is_empty() { Some(None) } else { parse_decimal(value).map(Some) };
        let time = || if value.is_empty() { Some(None) } else { parse_time(value).map(Some) };
        match key {
            b"path" => self.path = text(),
            b"linkpath" => self.link_path = text(),
            b"size" => self.size_bytes = number()?,
            b"uid" => self.uid = number()?,
            b"gid" => self.gid = number()?,
            b"mtime" => self.mtime = time()?,
            b"atime" => self.atime = time()?,
            b"SCHILY.devmajor" => self.device_major = number()?,
            b"SCHILY.devminor" => self.device_minor = number()?,
            b"SCHILY.filetype" => self.is_socket = value == b"socket",
            b"SCHILY.acl.access" => self.access_acl = text(),
            b"SCHILY.acl.default" => self.default_acl = text(),
            b"RHT.security.selinux" => {
                self.xattrs.entry(b"security.selinux".to_vec()).or_insert_with(|| [value, b"\0"].concat());
            }
            b"GNU.sparse.name" => self.sparse_path = text(),
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => self.sparse_size_bytes = number()?,
            b"GNU.sparse.major" => self.sparse_version = number()?,
            b"GNU.sparse.offset" => self.sparse_map.push(extent(number()??, 0)?),
            b"GNU.sparse.numbytes" => {
                let last = self.sparse_map.last_mut()?;
                *last = extent(last.start, number()??)?;
            }
            b"GNU.sparse.map" if !value.is_empty() => {
                let mut numbers = value.split(|&byte| byte == b',').map(parse_decimal);
                while let Some(offset_bytes) = numbers.next() {
                    self.sparse_map.push(extent(offset_bytes?, numbers.next()??)?);
                }
            }
            _ => {
                if let Some(name) = key.strip_prefix(XATTR_PREFIX) {
                    self.xattrs.insert(unescape(name), value.to_vec());
                }
            }
        }
        Some(())
    }
}

fn take_record<'a>(records: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = records.iter().position(|&byte| byte == b' ')?;
    let (record, rest) = records.split_at_checked(parse_decimal(&records[..space])?.try_into().ok()?)?;
    let body = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = body.iter().position(|&byte| byte == b'=')?;
    *records = rest;
    Some((&body[..equals], &body[equals + 1..]))
}

fn parse_time(text: &[u8]) -> Option<Timestamp> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let seconds = parse_decimal(parts.next()?)?;
    let mut fraction = [b'0'; 9];
    fraction.iter_mut().zip(parts.next().unwrap_or_default()).for_each(|(slot, &digit)| *slot = digit);
    let total = sign * (i128::from(seconds) * 1_000_000_000 + i128::from(parse_decimal(&fraction)?));
    let seconds = total.div_euclid(1_000_000_000).try_into().ok()?;
    Some(Timestamp { seconds, nanoseconds: total.rem_euclid(1_000_000_000) as u32 })
}

/// Undoes GNU tar's escapes for the two bytes that a key cannot hold as they are.
fn unescape(mut name: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(name.len());
    while let Some(&byte) = name.first() {
        let escaped = name.get(..3).filter(|escape| matches!(*escape, b"%25" | b"%3D"));
        plain.push(escaped.and_then(|escape| parse_digits(&escape[1..], 16)).map_or(byte, |code| code as u8));
        name = &name[escaped.map_or(1, <[u8]>::len)..];
    }
    plain
}

/// The body of a pax header that is being written.
#[derive(Default)]
pub(super) struct Records(pub(super) Vec<u8>);

impl Records {
    pub(super) fn push(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref());
        // The length counts its own digits, and adding them can add one more.
        let digits = |number: usize| number.ilog10() as usize + 1;
        let rest_bytes = key.len() + value.len() + " =\n".len();
        let length_bytes = rest_bytes + digits(rest_bytes + digits(rest_bytes));
        write!(self.0, "{length_bytes} ").expect("writing to a vector cannot fail");
        for part in [key, b"=", value, b"\n"] {
            self.0.extend_from_slice(part);
        }
    }

    pub(super) fn push_time(&mut self, key: &str, Timestamp { seconds, nanoseconds }: Timestamp) {
        let text = match (seconds, nanoseconds) {
            (_, 0) => seconds.to_string(),
            (0.., _) => format!("{seconds}.{nanoseconds:09}"),
            _ => format!("-{}.{:09}", -(seconds + 1), 1_000_000_000 - nanoseconds),
        };
        self.push(key, text);
    }

    /// An ACL is written both as an attribute and as text, because readers differ in which they look for.
    pub(super) fn push_xattr(&mut self, name: &[u8], value: &[u8]) {
        let mut key = XATTR_PREFIX.to_vec();
        for byte in name {
            key.extend_from_slice(match byte {
                b'%' => b"%25",
                b'=' => b"%3D",
                _ => std::slice::from_ref(byte),
            });
        }
        self.push(key, value);
        let text_key = match str::from_utf8(name) {
            Ok(ACCESS_ACL) => "SCHILY.acl.access",
            Ok(DEFAULT_ACL) => "SCHILY.acl.default",
            _ => return,
        };
        if let Some(text) = acl::to_text(value) {
            self.push(text_key, text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(records: &Records) -> Overrides {
        let mut overrides = Overrides::default();
        overrides.apply(&records.0).unwrap();
        overrides
    }

    #[test]
    fn lengths_are_right_around_each_power_of_ten() {
        for length_bytes in 1..1100 {
            let mut records = Records::default();
            records.push("path", vec![b'\n'; length_bytes]);
            assert_eq!(read(&records).path, Some(vec![b'\n'; length_bytes]));
        }
    }

    #[test]
    fn times_before_1970_count_their_fraction_backwards() {
        assert_eq!(parse_time(b"-1.25"), Some(Timestamp { seconds: -2, nanoseconds: 750_000_000 }));
        assert_eq!(parse_time(b"3.0000000019"), Some(Timestamp { seconds: 3, nanoseconds: 1 }));
        for (seconds, nanoseconds) in [(-1, 1), (-1, 0), (0, 5), (i64::MIN, 7), (i64::MAX, 999_999_999)] {
            let mut records = Records::default();
            records.push_time("mtime", Timestamp { seconds, nanoseconds });
            assert_eq!(read(&records).mtime, Some(Timestamp { seconds, nanoseconds }));
        }
    }

    #[test]
    fn attribute_names_may_hold_any_byte() {
        let mut records = Records::default();
        records.push_xattr(b"user.a=%3D%", b"");
        assert_eq!(read(&records).xattrs[&b"user.a=%3D%"[..]], b"");
    }

    #[test]
    fn malformed_records_are_errors() {
        for records in ["0 a=b\n", "99 a=b\n", "6 abc\n", "6 a=bc", "8 uid=x\n", "x", "20 GNU.sparse.map=1\n"] {
            assert!(Overrides::default().apply(records.as_bytes()).is_err(), "{records:?}");
        }
    }
}
