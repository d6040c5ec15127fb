//! The metadata keys of a scope: the records of its bodies, their back-references, and its parent pointers.
//!
//! Whatever these name in another scope they name by the difference, so they mean the same after a clone has added
//! one amount to every scope.

use std::ops::{Range, RangeInclusive};

use pandofs_store::{Batch, View};

use super::codec::{Decoder, Encode, MALFORMED, MALFORMED_KEY};
use super::place::from_hexadecimal;
use super::{Body, Family, Number, Place, Scope};
use crate::Result;
use crate::error::unless_damaged;

/// Each follows the scope's prefix. Records come first, after a zero.
const BACK_REFERENCES: u8 = 1;
const POINTERS: u8 = 2;

const TOP: u8 = 0;
const ENTRY: u8 = 1;

/// How long the prefix of a scope is, in any family.
const PREFIX_BYTES: usize = 19;

fn section(scope: Scope, section: u8, rest: &[&[u8]]) -> Vec<u8> {
    let mut key = Place::scope(scope).prefix(Family::Metadata);
    key.push(section);
    rest.iter().for_each(|part| key.extend_from_slice(part));
    key
}

impl Scope {
    /// The scope that a key of any family lies in.
    pub(crate) fn of_key(key: &[u8]) -> Result<Scope> {
        match key.get(1..PREFIX_BYTES) {
            Some([b'l', digits @ .., 0]) => from_hexadecimal(digits).map(Scope).ok_or(MALFORMED_KEY),
            _ => Err(MALFORMED_KEY),
        }
    }

    /// Whether it holds any key at all.
    pub(crate) fn exists(self, view: &View) -> Result<bool> {
        Ok(view.prefix(Place::scope(self).prefix(Family::Metadata)).next_entry()?.is_some())
    }

    /// The keys of the records of some of its bodies.
    pub(crate) fn records(self, ids: &RangeInclusive<u64>) -> RangeInclusive<Vec<u8>> {
        let key = |id: &u64| Place::body(Body { scope: self, id: *id }).record_key();
        key(ids.start())..=key(ids.end())
    }

    /// The keys of the back-references of some of its bodies.
    pub(crate) fn back_references(self, ids: &RangeInclusive<u64>) -> Range<Vec<u8>> {
        // No varint is eleven bytes long, so this comes after every directory.
        let end = section(self, BACK_REFERENCES, &[&ids.end().to_be_bytes(), &[0xff; 11]]);
        Body { scope: self, id: *ids.start() }.back_references()..end
    }

    /// The keys that some of its bodies have in a family that is sorted by place.
    pub(crate) fn keys(self, family: Family, ids: &RangeInclusive<u64>) -> Range<Vec<u8>> {
        let keys = |id: &u64| Place::body(Body { scope: self, id: *id }).keys(family);
        keys(ids.start()).start..keys(ids.end()).end
    }

    pub(crate) fn pointers(self) -> Range<Vec<u8>> {
        section(self, POINTERS, &[])..section(self, POINTERS + 1, &[])
    }

    /// All that hold any key. Damage may hide some.
    pub(crate) fn all(view: &View) -> Result<Vec<Scope>> {
        let (mut scopes, Range { mut start, end }) = (Vec::new(), Place::all_scopes().keys(Family::Metadata));
        loop {
            let mut readable = view.range(&start[..]..&end[..]).filter_map(|pair| unless_damaged(pair).transpose());
            let Some((key, _)) = readable.next().transpose()? else { return Ok(scopes) };
            start = match Scope::of_key(&key) {
                Ok(scope) => Place::scope(*scopes.push_mut(scope)).keys(Family::Metadata).end,
                Err(_) => [&key[..], &[0]].concat(),
            };
        }
    }
}

impl Body {
    /// What the keys of its back-references start with.
    pub(crate) fn back_references(self) -> Vec<u8> {
        section(self.scope, BACK_REFERENCES, &[&self.id.to_be_bytes()])
    }
}

/// Any metadata key of a scope.
pub(crate) enum ScopeKey<'a> {
    Record(Body),
    BackReference(BackReference<'a>),
    /// The parent pointer of the directory with this number.
    Pointer(Number),
}

impl ScopeKey<'_> {
    pub(crate) fn decode(key: &[u8]) -> Result<ScopeKey<'_>> {
        let scope = Scope::of_key(key)?;
        let mut decoder = Decoder(&key[PREFIX_BYTES..]);
        match decoder.byte()? {
            0 => Ok(ScopeKey::Record(Body { scope, id: from_hexadecimal(decoder.0).ok_or(MALFORMED_KEY)? })),
            BACK_REFERENCES => {
                let body = Body { scope, id: u64::from_be_bytes(decoder.array()?) };
                let directory = decode_number(&mut decoder, scope)?;
                Ok(ScopeKey::BackReference(BackReference { body, directory, name: Place::stored_name(decoder.0)? }))
            }
            POINTERS => {
                let lower = u32::from_be_bytes(decoder.array()?);
                decoder.finish(ScopeKey::Pointer(Number { scope, lower }))
            }
            _ => Err(MALFORMED_KEY),
        }
    }
}

/// A name of a body. It is all key, and its value is empty.
#[derive(Clone, Copy)]
pub(crate) struct BackReference<'a> {
    pub(crate) body: Body,
    pub(crate) directory: Number,
    pub(crate) name: &'a [u8],
}

impl BackReference<'_> {
    /// What it was, or would be, in a scope that its own was cloned from or to.
    pub(crate) fn in_scope(self, scope: Scope) -> Self {
        let directory = Number { scope: self.directory.scope.minus(self.body.scope).plus(scope), ..self.directory };
        BackReference { body: Body { scope, ..self.body }, directory, ..self }
    }

    pub(crate) fn key(self) -> Vec<u8> {
        let mut key = self.body.back_references();
        encode_number(&mut key, self.directory, self.body.scope);
        key.extend_from_slice(self.name);
        key
    }

    pub(crate) fn decode(key: &[u8]) -> Result<BackReference<'_>> {
        match ScopeKey::decode(key)? {
            ScopeKey::BackReference(reference) => Ok(reference),
            _ => Err(MALFORMED_KEY),
        }
    }
}

/// Where a directory is, by its number. Only [tracked](super::Inode::is_tracked) ones have a pointer. It holds only
/// while the record that it leads to has that number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pointer {
    /// The place with this one name.
    Top(Vec<u8>),
    Entry {
        directory: Number,
        name: Vec<u8>,
    },
}

impl Pointer {
    /// The pointer for what lies at `place`, in the directory that has the number `base`.
    pub(crate) fn to(place: &Place, base: Number) -> Pointer {
        let name = place.name().to_vec();
        if place.split().0.is_empty() { Pointer::Top(name) } else { Pointer::Entry { directory: base, name } }
    }

    /// Says that the directory numbered `of` lies at `place`.
    pub(crate) fn put(batch: &mut Batch, of: Number, place: &Place, base: Number) {
        batch.put(Pointer::key(of), Pointer::to(place, base).encode(of));
    }

    pub(crate) fn key(of: Number) -> Vec<u8> {
        section(of.scope, POINTERS, &[&of.lower.to_be_bytes()])
    }

    pub(crate) fn encode(&self, of: Number) -> Vec<u8> {
        match self {
            Pointer::Top(name) => [&[TOP], &name[..]].concat(),
            Pointer::Entry { directory, name } => {
                let mut value = vec![ENTRY];
                encode_number(&mut value, *directory, of.scope);
                value.extend_from_slice(name);
                value
            }
        }
    }

    pub(crate) fn decode(value: &[u8], of: Number) -> Result<Pointer> {
        let mut decoder = Decoder(value);
        match decoder.byte()? {
            TOP => Ok(Pointer::Top(Place::stored_name(decoder.0)?.to_vec())),
            ENTRY => {
                let directory = decode_number(&mut decoder, of.scope)?;
                Ok(Pointer::Entry { directory, name: Place::stored_name(decoder.0)?.to_vec() })
            }
            _ => Err(MALFORMED),
        }
    }

    pub(crate) fn load(view: &View, of: Number) -> Result<Option<Pointer>> {
        view.get(Pointer::key(of))?.map(|value| Pointer::decode(&value, of)).transpose()
    }
}

fn encode_number(bytes: &mut Vec<u8>, number: Number, base: Scope) {
    bytes.varint(number.scope.minus(base).0);
    bytes.extend_from_slice(&number.lower.to_be_bytes());
}

fn decode_number(decoder: &mut Decoder, base: Scope) -> Result<Number> {
    Ok(Number { scope: base.plus(Scope(decoder.varint()?)), lower: u32::from_be_bytes(decoder.array()?) })
}
