//! The records of branches, and of the users who may work below a directory.
//!
//! Both are keyed by the number of a directory that has a parent pointer. So they follow it through renames, a clone
//! of it has none, and the sweep can tell when it has gone.

use std::collections::BTreeMap;

use pandofs_store::View;

use super::codec::{Decoder, Encode, MALFORMED, MALFORMED_KEY};
use super::{Number, Place, Scope};
use crate::{Result, Timestamp};

const HAS_LIMIT: u8 = 1;
const HAS_EXPIRY: u8 = 2;

/// What a branch was asked to keep to. The volume only stores it.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BranchTerms {
    /// How much it may add.
    pub limit_bytes: Option<u64>,
    /// When it is to be removed.
    pub expires: Option<Timestamp>,
    /// Its owner's notes.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct Branch {
    /// The id of the place that keeps the tree as it started.
    pub(crate) start: u64,
    pub(crate) started: Timestamp,
    pub(crate) source: Number,
    /// Where the source was. If that has been replaced, whatever lies there takes its part.
    pub(crate) origin: Place,
    pub(crate) terms: BranchTerms,
}

impl Branch {
    pub(crate) const KEYS: &[u8] = b"B";

    pub(crate) fn key(root: Number) -> Vec<u8> {
        key_of(Branch::KEYS, root)
    }

    pub(crate) fn load(view: &View, root: Number) -> Result<Option<Branch>> {
        view.get(Branch::key(root))?.map(|value| Branch::decode(&value)).transpose()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let BranchTerms { limit_bytes, expires, labels } = &self.terms;
        let mut value = vec![limit_bytes.map_or(0, |_| HAS_LIMIT) | expires.map_or(0, |_| HAS_EXPIRY)];
        value.varint(self.start);
        value.time(self.started, Timestamp::default());
        value.varint(self.source.scope.0);
        value.varint(self.source.lower);
        value.counted(self.origin.bytes());
        limit_bytes.inspect(|bytes| value.varint(*bytes));
        expires.inspect(|time| value.time(*time, Timestamp::default()));
        labels.iter().flat_map(|(key, text)| [key, text]).for_each(|text| value.counted(text.as_bytes()));
        value
    }

    pub(crate) fn decode(value: &[u8]) -> Result<Branch> {
        let mut decoder = Decoder(value);
        let (has, start, started) = (decoder.byte()?, decoder.varint()?, decoder.time(Timestamp::default())?);
        let source = Number { scope: Scope(decoder.varint()?), lower: decoder.varint()? };
        let origin = Place::decode(decoder.counted()?)?;
        let mut terms = BranchTerms {
            limit_bytes: (has & HAS_LIMIT != 0).then(|| decoder.varint()).transpose()?,
            expires: (has & HAS_EXPIRY != 0).then(|| decoder.time(Timestamp::default())).transpose()?,
            labels: BTreeMap::new(),
        };
        while !decoder.is_empty() {
            let mut text = || String::from_utf8(decoder.counted()?.to_vec()).or(Err(MALFORMED));
            terms.labels.insert(text()?, text()?);
        }
        Ok(Branch { start, started, source, origin, terms })
    }
}

/// A user who may run tree commands below a directory. It has no value.
pub(crate) struct Grant;

impl Grant {
    pub(crate) const KEYS: &[u8] = b"A";

    pub(crate) fn key(directory: Number, user: u32) -> Vec<u8> {
        [key_of(Grant::KEYS, directory), user.to_be_bytes().into()].concat()
    }
}

fn key_of(start: &[u8], directory: Number) -> Vec<u8> {
    [start, &directory.scope.0.to_be_bytes(), &directory.lower.to_be_bytes()].concat()
}

/// The directory that the key of a branch or a grant belongs to.
pub(crate) fn directory_of(key: &[u8]) -> Result<Number> {
    let mut decoder = Decoder(key.get(1..).ok_or(MALFORMED_KEY)?);
    Ok(Number { scope: Scope(u64::from_be_bytes(decoder.array()?)), lower: u32::from_be_bytes(decoder.array()?) })
}
