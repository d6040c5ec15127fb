//! The one value that describes the volume as a whole.

use super::codec::{Decoder, Encode};
use crate::{Error, Result};

pub(crate) const HEADER_KEY: &[u8] = b"H";

const MAGIC: &[u8] = b"pandofs volume";
const VERSION: u64 = 1;

pub(crate) struct Header {
    /// No inode number or id has been made from this serial or a later one.
    pub(crate) serial_limit: u64,
}

impl Header {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut value = MAGIC.to_vec();
        value.varint(VERSION);
        value.varint(self.serial_limit);
        value
    }

    pub(crate) fn decode(value: &[u8]) -> Result<Header> {
        let mut decoder = Decoder(value.strip_prefix(MAGIC).ok_or(Error::NotAVolume)?);
        let version: u64 = decoder.varint()?;
        if version != VERSION {
            return Err(Error::Unsupported(format!("version {version} of the key schema")));
        }
        let serial_limit = decoder.varint::<i64>()? as u64;
        // The names of required features follow, and this release knows none.
        if !decoder.is_empty() {
            return Err(Error::Unsupported(format!("the feature \"{}\"", decoder.counted()?.escape_ascii())));
        }
        Ok(Header { serial_limit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_versions_and_features_are_refused_by_name() {
        let mut value = Header { serial_limit: 7 }.encode();
        assert_eq!(Header::decode(&value).map(|header| header.serial_limit).ok(), Some(7));
        value.counted(b"encryption");
        assert!(matches!(Header::decode(&value), Err(Error::Unsupported(what)) if what.contains("encryption")));
        value[MAGIC.len()] = 2;
        assert!(matches!(Header::decode(&value), Err(Error::Unsupported(what)) if what.contains("version 2")));
    }
}
