//! The keys in a bucket.
//!
//! ```text
//! PREFIX/objects/SHA256                       bytes of streams, named by their digest
//! PREFIX/snapshots/NAME.snapshot              a manifest: the snapshot exists once this does
//! PREFIX/identities/IDENTITY-NAME.snapshot    empty; lets one listing find snapshots by identity
//! PREFIX/leases/push-RANDOM, sweep-RANDOM     empty; keeps pushes and sweeps apart
//! ```

use sha2::{Digest, Sha256};

/// Stores that keep keys as files cannot hold both `a` and `a/b`. With this ending, names can be both.
const ENDING: &str = ".snapshot";

/// Bytes in the bucket, known by their digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Object {
    pub(crate) digest: [u8; 32],
    pub(crate) size_bytes: u32,
}

impl Object {
    pub(crate) fn of(bytes: &[u8]) -> Object {
        Object { digest: Sha256::digest(bytes).into(), size_bytes: bytes.len() as u32 }
    }

    pub(crate) fn name(&self) -> String {
        self.digest.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

pub(crate) struct Layout {
    pub(crate) prefix: String,
}

impl Layout {
    pub(crate) fn objects(&self) -> String {
        format!("{}/objects/", self.prefix)
    }

    pub(crate) fn object(&self, object: &Object) -> String {
        self.objects() + &object.name()
    }

    pub(crate) fn manifests(&self) -> String {
        format!("{}/snapshots/", self.prefix)
    }

    pub(crate) fn manifest(&self, name: &str) -> String {
        self.manifests() + name + ENDING
    }

    pub(crate) fn manifest_name<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.strip_prefix(&self.manifests())?.strip_suffix(ENDING)
    }

    pub(crate) fn markers(&self) -> String {
        format!("{}/identities/", self.prefix)
    }

    pub(crate) fn marker(&self, identity: u128, name: &str) -> String {
        format!("{}{identity:032x}-{name}{ENDING}", self.markers())
    }

    pub(crate) fn marked<'a>(&self, key: &'a str) -> Option<(u128, &'a str)> {
        let (identity, name) = key.strip_prefix(&self.markers())?.strip_suffix(ENDING)?.split_once('-')?;
        Some((u128::from_str_radix(identity, 16).ok()?, name))
    }

    /// Whether `key` has the form of an object or a marker. A sweep leaves all other keys alone.
    pub(crate) fn is_sweepable(&self, key: &str) -> bool {
        let is_digest = |name: &str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        key.strip_prefix(&self.objects()).is_some_and(is_digest) || self.marked(key).is_some()
    }

    pub(crate) fn leases(&self) -> String {
        format!("{}/leases/", self.prefix)
    }
}
