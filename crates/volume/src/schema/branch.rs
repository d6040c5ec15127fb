//! The records of branches, and of the users who may work below a directory.
//!
//! Both are keyed by the number of a directory that has a parent pointer. So they follow it through renames, a clone
//! of it has none, and the sweep can tell when it has gone.

use std::collections::{BTreeMap, BTreeSet};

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

/// How far a branch has been merged into another tree than its source. Each start is the id of a place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) tree: Number,
    /// Where the next merge into that tree starts from.
    pub(crate) start: u64,
    /// What takes the place of `start` if the branch is reset.
    pub(crate) start_after_reset: u64,
}

impl Target {
    /// Stands for the trees that it has never been merged into. Once the start has moved, they need the first one.
    pub(crate) const ANY_OTHER: Number = Number::ZERO;
}

#[derive(Clone)]
pub(crate) struct Branch {
    /// The id of the place that keeps the tree as it started.
    pub(crate) start: u64,
    pub(crate) targets: Vec<Target>,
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

    /// The ids of all the starts that it keeps, each once, and its own first.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u64> {
        let others = BTreeSet::from_iter(self.targets.iter().flat_map(|it| [it.start, it.start_after_reset]));
        [self.start].into_iter().chain(others.into_iter().filter(|other| *other != self.start))
    }

    /// The starts for another tree than its source, whether or not it has been merged there.
    pub(crate) fn target(&self, tree: Number) -> Target {
        let kept_for = |tree| self.targets.iter().find(|target| target.tree == tree).copied();
        let unmoved = Target { tree, start: self.start, start_after_reset: self.start };
        Target { tree, ..kept_for(tree).or(kept_for(Target::ANY_OTHER)).unwrap_or(unmoved) }
    }

    /// The start to merge from, into the source or into an `other` tree.
    pub(crate) fn start_for(&self, other: Option<Number>) -> u64 {
        other.map_or(self.start, |tree| self.target(tree).start)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let BranchTerms { limit_bytes, expires, labels } = &self.terms;
        let mut value = vec![limit_bytes.map_or(0, |_| HAS_LIMIT) | expires.map_or(0, |_| HAS_EXPIRY)];
        value.varint(self.start);
        value.time(self.started, Timestamp::default());
        put_number(&mut value, self.source);
        value.counted(self.origin.bytes());
        value.varint(self.targets.len() as u64);
        for target in &self.targets {
            put_number(&mut value, target.tree);
            value.varint(target.start);
            value.varint(target.start_after_reset);
        }
        limit_bytes.inspect(|bytes| value.varint(*bytes));
        expires.inspect(|time| value.time(*time, Timestamp::default()));
        labels.iter().flat_map(|(key, text)| [key, text]).for_each(|text| value.counted(text.as_bytes()));
        value
    }

    pub(crate) fn decode(value: &[u8]) -> Result<Branch> {
        let mut decoder = Decoder(value);
        let (has, start, started) = (decoder.byte()?, decoder.varint()?, decoder.time(Timestamp::default())?);
        if has & !(HAS_LIMIT | HAS_EXPIRY) != 0 {
            return Err(MALFORMED);
        }
        let (source, origin) = (take_number(&mut decoder)?, Place::decode(decoder.counted()?)?);
        let targets = (0..decoder.varint::<u32>()?).map(|_| take_target(&mut decoder)).collect::<Result<_>>()?;
        let mut terms = BranchTerms {
            limit_bytes: (has & HAS_LIMIT != 0).then(|| decoder.varint()).transpose()?,
            expires: (has & HAS_EXPIRY != 0).then(|| decoder.time(Timestamp::default())).transpose()?,
            labels: BTreeMap::new(),
        };
        while !decoder.is_empty() {
            let mut text = || String::from_utf8(decoder.counted()?.to_vec()).or(Err(MALFORMED));
            terms.labels.insert(text()?, text()?);
        }
        Ok(Branch { start, targets, started, source, origin, terms })
    }
}

fn take_target(decoder: &mut Decoder) -> Result<Target> {
    Ok(Target { tree: take_number(decoder)?, start: decoder.varint()?, start_after_reset: decoder.varint()? })
}

fn put_number(value: &mut Vec<u8>, number: Number) {
    value.varint(number.scope.0);
    value.varint(number.lower);
}

fn take_number(decoder: &mut Decoder) -> Result<Number> {
    Ok(Number { scope: Scope(decoder.varint()?), lower: decoder.varint()? })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_flag_is_refused() {
        let (started, terms, targets) = Default::default();
        let branch = Branch { start: 7, targets, started, source: Number::ROOT, origin: Place::tree(), terms };
        let mut value = branch.encode();
        assert!(Branch::decode(&value).is_ok());
        value[0] |= HAS_EXPIRY << 1;
        assert!(Branch::decode(&value).is_err());
    }
}
