//! Places: the paths under which a volume keeps things, visible or not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::codec::MALFORMED_KEY;
use super::{Body, Scope};
use crate::{Error, NAME_BYTES_MAX, Result};

/// Where something is kept: a sequence of names, each followed by a NUL.
///
/// NUL sorts first, so places sort depth first with each directory in the order of its names.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place(Vec<u8>);

impl Place {
    /// The root of the visible tree.
    pub(crate) fn tree() -> Place {
        Place(b"t\0".to_vec())
    }

    /// What holds the bodies of a scope, as a directory holds files.
    pub(crate) fn scope(scope: Scope) -> Place {
        Place([&b"l"[..], &hexadecimal(scope.0), &[0]].concat())
    }

    /// The hard-linked file that several names share.
    pub(crate) fn body(body: Body) -> Place {
        Place([&b"l"[..], &hexadecimal(body.scope.0), &[0], &hexadecimal(body.id), &[0]].concat())
    }

    /// Something removed but still in use, or staged.
    pub(crate) fn hidden(id: u64) -> Place {
        Place([&b"h"[..], &hexadecimal(id), &[0]].concat())
    }

    /// The tree that a branch started as.
    pub(crate) fn start(id: u64) -> Place {
        Place([&b"g"[..], &hexadecimal(id), &[0]].concat())
    }

    /// What every hidden place starts with. It is no place itself, and serves only to make prefixes.
    pub(crate) fn all_hidden() -> Place {
        Place(b"h".to_vec())
    }

    /// The same for every scope.
    pub(crate) fn all_scopes() -> Place {
        Place(b"l".to_vec())
    }

    /// The body whose place this is, if it is one's.
    pub(crate) fn as_body(&self) -> Option<Body> {
        let (scope, id) = self.0.strip_prefix(b"l")?.strip_suffix(&[0])?.split_at_checked(16)?;
        Some(Body { scope: Scope(from_hexadecimal(scope)?), id: from_hexadecimal(id.strip_prefix(&[0])?)? })
    }

    /// Checks bytes that were read from a key.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Place> {
        let names = bytes.strip_suffix(&[0]).map(|names| names.split(|&byte| byte == 0));
        if bytes.is_empty() || names.is_some_and(|mut names| names.all(is_name)) {
            Ok(Place(bytes.to_vec()))
        } else {
            Err(MALFORMED_KEY)
        }
    }

    /// Checks a name that was read from a key, so that no reader is ever handed `..` or a path.
    pub(crate) fn stored_name(name: &[u8]) -> Result<&[u8]> {
        if is_name(name) { Ok(name) } else { Err(MALFORMED_KEY) }
    }

    /// Checks a name that a caller gave.
    pub(crate) fn given_name(name: &OsStr) -> Result<&[u8]> {
        match name.as_bytes() {
            name if name.len() > NAME_BYTES_MAX => Err(Error::NameTooLong),
            name if is_name(name) => Ok(name),
            _ => Err(Error::Invalid("a name cannot be empty, \".\" or \"..\", or hold \"/\" or NUL")),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn is_visible(&self) -> bool {
        self.0.starts_with(b"t\0")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn child(&self, name: &[u8]) -> Place {
        Place([&self.0, name, &[0]].concat())
    }

    pub(crate) fn push(&mut self, name: &[u8]) {
        self.0.extend_from_slice(name);
        self.0.push(0);
    }

    pub(crate) fn pop(&mut self) {
        self.0.truncate(self.split().0.len());
    }

    /// This place followed by the names, which are given last first.
    pub(crate) fn descend(mut self, names: &[&[u8]]) -> Place {
        self.0.reserve(names.iter().map(|name| name.len() + 1).sum());
        names.iter().rev().for_each(|name| self.push(name));
        self
    }

    pub(crate) fn join(&self, relative: &Place) -> Place {
        Place([&self.0[..], &relative.0].concat())
    }

    /// Whether `other` is this place or lies below it.
    pub(crate) fn contains(&self, other: &Place) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The rest of this place after `base`, if that contains it.
    pub(crate) fn relative_to(&self, base: &Place) -> Option<Place> {
        self.0.strip_prefix(&base.0[..]).map(|rest| Place(rest.to_vec()))
    }

    /// The bytes of the parent, and the last name.
    pub(super) fn split(&self) -> (&[u8], &[u8]) {
        let names = self.0.strip_suffix(&[0]).unwrap_or_default();
        names.split_at(names.iter().rposition(|&byte| byte == 0).map_or(0, |separator| separator + 1))
    }

    pub(crate) fn parent(&self) -> Place {
        Place(self.split().0.to_vec())
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.split().1
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0).filter(|name| !name.is_empty())
    }

    /// The names as a relative path.
    pub(crate) fn relative_path(&self) -> PathBuf {
        self.names().map(OsStr::from_bytes).collect()
    }

    /// The path from the volume's root, if this place is in the visible tree.
    pub(crate) fn visible_path(&self) -> Option<PathBuf> {
        let relative = self.relative_to(&Place::tree())?;
        Some([&b"/"[..]].into_iter().chain(relative.names()).map(OsStr::from_bytes).collect())
    }
}

/// Sixteen lowercase digits, which make a name and sort as the numbers do.
pub(crate) fn hexadecimal(number: u64) -> [u8; 16] {
    std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize % 16])
}

pub(crate) fn from_hexadecimal(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|number| hexadecimal(*number) == digits)
}

/// The checked names in a path.
pub(crate) fn names_in(path: &Path) -> Result<Vec<&[u8]>> {
    let names = path.as_os_str().as_bytes().split(|&byte| byte == b'/');
    names.filter(|name| !matches!(*name, b"" | b".")).map(|name| Place::given_name(OsStr::from_bytes(name))).collect()
}

fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.len() <= NAME_BYTES_MAX && !name.iter().any(|&b| b == 0 || b == b'/')
}

/// The first name in the bytes of a place, or of a key with a place's prefix taken off.
pub(crate) fn first_name(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
