//! The names of an image's parts, `ALGORITHM:HEX`.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use sha2::digest::DynDigest;
use sha2::{Sha256, Sha512};

use crate::{Error, Result};

/// Always well formed, so its parts are safe as file names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Digest, String> {
        let is_hex = |hex: &str, length| hex.len() == length && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        match text.split_once(':') {
            Some(("sha256", hex)) if is_hex(hex, 64) => Ok(Digest(text)),
            Some(("sha512", hex)) if is_hex(hex, 128) => Ok(Digest(text)),
            _ => Err(format!("{text:?} is not a sha256 or sha512 digest")),
        }
    }
}

impl Digest {
    /// The algorithm and the hexadecimal digits.
    pub(super) fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').expect("a digest was checked when it was made")
    }

    /// The chain id of a stack of layers, from that of all but the top one and the digest of the top one's tar.
    pub(super) fn stacked(&self, top: &Digest) -> Digest {
        let mut hasher = Sha256::default();
        hasher.update(format!("{self} {top}").as_bytes());
        Digest::finish("sha256", &mut hasher)
    }

    /// Checks the bytes that `feed` hands to its argument. `what` names them in the error.
    pub(super) fn verify(&self, what: &str, feed: impl FnOnce(&mut dyn DynDigest) -> Result<()>) -> Result<()> {
        let (algorithm, _) = self.parts();
        let hasher: &mut dyn DynDigest =
            if algorithm == "sha256" { &mut Sha256::default() } else { &mut Sha512::default() };
        feed(hasher)?;
        match Digest::finish(algorithm, hasher) {
            found if found == *self => Ok(()),
            found => Err(Error::Digest { what: what.into(), expected: self.0.clone(), found: found.0 }),
        }
    }

    fn finish(algorithm: &str, hasher: &mut dyn DynDigest) -> Digest {
        let mut text = format!("{algorithm}:");
        for byte in hasher.finalize_reset() {
            write!(text, "{byte:02x}").expect("writing to a string cannot fail");
        }
        Digest(text)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
