//! Of what and when `pandofs snapshot` took a snapshot. Marks, streams and manifests all hold this in the same bytes.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::codec::{Decoder, MALFORMED};
use crate::{Error, Result, Timestamp};

/// From 1970 to the year 9000, so that every calendar can show it.
const SECONDS: Range<i64> = 0..221_845_392_000;
const UTC_OFFSET_SECONDS_MAX: u32 = 25 * 3600;

/// A tree of which snapshots are taken. Two machines can have copies of one volume, so the machine is a part of it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SnapshotSource {
    /// The name of the machine, of up to 255 bytes.
    pub host: String,
    /// From the volume's root.
    pub path: PathBuf,
    /// The id of the volume.
    pub volume: u128,
}

/// A moment as a clock on the wall showed it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalTime {
    /// The moment.
    pub time: Timestamp,
    /// How far that clock was ahead of UTC.
    pub utc_offset_seconds: i32,
}

/// Where and when a snapshot was taken. It stays with every copy.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provenance {
    /// What it is a snapshot of.
    pub source: SnapshotSource,
    /// It rises with each snapshot that the source's volume takes, whatever the clock does.
    pub serial: u64,
    /// When it was taken.
    pub taken: LocalTime,
}

impl Provenance {
    /// Refuses what could not be stored, or would not be read back.
    pub(crate) fn checked(self) -> Result<Provenance> {
        let LocalTime { time, utc_offset_seconds } = self.taken;
        if !SECONDS.contains(&time.checked()?.seconds) || utc_offset_seconds.unsigned_abs() > UTC_OFFSET_SECONDS_MAX {
            return Err(Error::Invalid("the clock shows no time between the years 1970 and 9000; set it"));
        }
        if self.source.host.len() > u8::MAX.into() {
            return Err(Error::Invalid("the name of a host has at most 255 bytes"));
        }
        Ok(self)
    }

    /// The stored form.
    pub fn encode(&self) -> Vec<u8> {
        let Provenance { source: SnapshotSource { host, path, volume }, serial, taken } = self;
        [
            &volume.to_le_bytes()[..],
            &serial.to_le_bytes(),
            &taken.time.seconds.to_le_bytes(),
            &taken.time.nanoseconds.to_le_bytes(),
            &taken.utc_offset_seconds.to_le_bytes(),
            &[host.len() as u8],
            host.as_bytes(),
            path.as_os_str().as_bytes(),
        ]
        .concat()
    }

    /// Reads the stored form.
    ///
    /// # Errors
    /// [`Error::Corrupt`] if it is malformed.
    pub fn decode(bytes: &[u8]) -> Result<Provenance> {
        let mut decoder = Decoder(bytes);
        let (volume, serial) = (u128::from_le_bytes(decoder.array()?), u64::from_le_bytes(decoder.array()?));
        let (seconds, nanoseconds) = (i64::from_le_bytes(decoder.array()?), u32::from_le_bytes(decoder.array()?));
        let utc_offset_seconds = i32::from_le_bytes(decoder.array()?);
        let host_bytes = decoder.byte()?.into();
        let (host, path) = decoder.0.split_at_checked(host_bytes).ok_or(MALFORMED)?;
        let host = str::from_utf8(host).or(Err(MALFORMED))?.to_owned();
        let source = SnapshotSource { host, path: OsStr::from_bytes(path).into(), volume };
        let taken = LocalTime { time: Timestamp { seconds, nanoseconds }, utc_offset_seconds };
        Provenance { source, serial, taken }.checked().or(Err(MALFORMED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_the_format_page_and_none_is_trusted() {
        let provenance = Provenance {
            source: SnapshotSource { host: "h".into(), path: "/p".into(), volume: 1 },
            serial: 2,
            taken: LocalTime { time: Timestamp { seconds: 3, nanoseconds: 4 }, utc_offset_seconds: -1 },
        };
        let bytes = provenance.encode();
        let fields: [&[u8]; 8] =
            [&[1], &[0; 15], &[2], &[0; 7], &[3], &[0; 7], &[4, 0, 0, 0], b"\xff\xff\xff\xff\x01h/p"];
        assert_eq!(bytes, fields.concat());
        assert_eq!(Provenance::decode(&bytes).unwrap(), provenance);
        for at in [31, 35, 39, 40, 41] {
            let mut changed = bytes.clone();
            changed[at] ^= 0x80;
            assert!(Provenance::decode(&changed).is_err() && Provenance::decode(&bytes[..at]).is_err(), "{at}");
        }
    }
}
