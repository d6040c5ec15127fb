//! The one value that describes the volume as a whole.

use super::codec::{Decoder, Encode};
use crate::{Error, Result};

pub(crate) const HEADER_KEY: &[u8] = b"H";

const MAGIC: &[u8] = b"pandofs volume";
const VERSION: u64 = 2;
const MIGRATING: &[u8] = b"migrating";

#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// No inode number or id has been made from this serial or a later one.
    pub(crate) serial_limit: u64,
    /// Whether the migration from an earlier version has begun and not ended.
    pub(crate) is_migrating: bool,
}

impl Header {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut value = MAGIC.to_vec();
        value.varint(VERSION);
        value.varint(self.serial_limit);
        if self.is_migrating {
            value.counted(MIGRATING);
        }
        value
    }

    /// The version, which every header starts with, and what follows it.
    pub(crate) fn version(value: &[u8]) -> Result<(u64, Decoder<'_>)> {
        let mut decoder = Decoder(value.strip_prefix(MAGIC).ok_or(Error::NotAVolume)?);
        Ok((decoder.varint()?, decoder))
    }

    pub(crate) fn decode(value: &[u8]) -> Result<Header> {
        let (version, mut decoder) = Header::version(value)?;
        if version != VERSION {
            return Err(Error::Unsupported(format!("version {version} of the key schema")));
        }
        let mut header = Header { serial_limit: decoder.varint::<i64>()? as u64, is_migrating: false };
        // The names of required features follow.
        while !decoder.is_empty() {
            match decoder.counted()? {
                MIGRATING => header.is_migrating = true,
                other => return Err(Error::Unsupported(format!("the feature \"{}\"", other.escape_ascii()))),
            }
        }
        Ok(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_versions_and_features_are_refused_by_name() {
        let mut value = Header { serial_limit: 7, is_migrating: false }.encode();
        assert_eq!(Header::decode(&value).map(|header| header.serial_limit).ok(), Some(7));
        value.counted(b"encryption");
        assert!(matches!(Header::decode(&value), Err(Error::Unsupported(what)) if what.contains("encryption")));
        value[MAGIC.len()] = 3;
        assert!(matches!(Header::decode(&value), Err(Error::Unsupported(what)) if what.contains("version 3")));
    }
}
