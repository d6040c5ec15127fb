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
        u128::from_str_radix(identity, 16).ok().filter(|_| is_hexadecimal(identity, 32)).zip(Some(name))
    }

    /// Whether `key` has the form of an object or a marker. A sweep leaves all other keys alone.
    pub(crate) fn is_sweepable(&self, key: &str) -> bool {
        key.strip_prefix(&self.objects()).is_some_and(|name| is_hexadecimal(name, 64)) || self.marked(key).is_some()
    }

    pub(crate) fn leases(&self) -> String {
        format!("{}/leases/", self.prefix)
    }
}

fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_only_keys_that_a_push_could_have_written() {
        let layout = Layout { prefix: "p".into() };
        let object = Object::of(b"");
        assert!(layout.is_sweepable(&layout.object(&object)) && layout.is_sweepable(&layout.marker(1, "a-b/c")));
        for key in ["p/identities/2024-taxes.snapshot", &format!("p/objects/{}", object.name().to_uppercase())] {
            assert!(!layout.is_sweepable(key), "{key}");
        }
    }
}
