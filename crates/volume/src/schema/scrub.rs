//! The record of the last scrub.

use pandofs_store::View;

use super::codec::{Decoder, Encode};
use crate::{Result, Timestamp};

/// What a scrub found.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scrubbed {
    /// When it ended.
    pub ended: Timestamp,
    /// The faults that parity or a second copy covered.
    pub mendable: u64,
    /// The places that stay damaged.
    pub problems: u64,
}

impl Scrubbed {
    pub(crate) const KEY: &[u8] = b"S";

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut value = Vec::new();
        value.time(self.ended, Timestamp::default());
        value.varint(self.mendable);
        value.varint(self.problems);
        value
    }

    pub(crate) fn load(view: &View) -> Result<Option<Scrubbed>> {
        let Some(value) = view.get(Scrubbed::KEY)? else { return Ok(None) };
        let mut decoder = Decoder(&value);
        let scrubbed = Scrubbed {
            ended: decoder.time(Timestamp::default())?,
            mendable: decoder.varint()?,
            problems: decoder.varint()?,
        };
        decoder.finish(Some(scrubbed))
    }
}
