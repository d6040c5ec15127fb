//! What tells a sweep where to look for bodies that have lost their names.

use pandofs_store::{Batch, View};

use super::Scope;
use super::codec::MALFORMED_KEY;
use crate::Result;

fn key(family: u8, scope: Scope) -> Vec<u8> {
    [&[family][..], &scope.0.to_be_bytes()].concat()
}

fn scope(bytes: &[u8]) -> Result<Scope> {
    Ok(Scope(u64::from_be_bytes(bytes.try_into().or(Err(MALFORMED_KEY))?)))
}

/// Says that a tree which used a scope has been erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Litter {
    Everywhere,
    In(Scope),
}

impl Litter {
    pub(crate) const KEYS: &[u8] = b"Q";

    pub(crate) fn key(self) -> Vec<u8> {
        match self {
            Litter::Everywhere => Litter::KEYS.to_vec(),
            Litter::In(scope) => key(Litter::KEYS[0], scope),
        }
    }

    /// A new `serial` tells this from the litter that a sweep may be at just now.
    pub(crate) fn put(self, batch: &mut Batch, serial: u64) {
        batch.put(self.key(), serial.to_le_bytes());
    }

    pub(crate) fn decode(key: &[u8]) -> Result<Litter> {
        if key == Litter::KEYS { Ok(Litter::Everywhere) } else { scope(&key[1..]).map(Litter::In) }
    }
}

/// The scope that another was cloned from. What the two still have in common costs no space.
pub(crate) struct Origin;

impl Origin {
    pub(crate) const KEYS: &[u8] = b"O";

    pub(crate) fn key(of: Scope) -> Vec<u8> {
        key(Origin::KEYS[0], of)
    }

    pub(crate) fn put(batch: &mut Batch, of: Scope, origin: Scope) {
        batch.put(Origin::key(of), origin.0.to_be_bytes());
    }

    pub(crate) fn load(view: &View, of: Scope) -> Result<Option<Scope>> {
        view.get(Origin::key(of))?.map(|value| scope(&value)).transpose()
    }

    /// Each scope that has one, with its origin.
    pub(crate) fn all(view: &View) -> impl Iterator<Item = Result<(Scope, Scope)>> + use<> {
        view.prefix(Origin::KEYS).map(|pair| {
            let (key, value) = pair?;
            Ok((scope(&key[1..])?, scope(&value)?))
        })
    }
}
