//! The value of an index key. The index lets work on a whole tree find the few entries that need more than a range
//! operation.

use pandofs_store::View;

use super::codec::{Decoder, Encode, MALFORMED};
use super::{Family, Number, Place};
use crate::{Result, Timestamp};

const LINK: u8 = 0;
const CLONE: u8 = 1;
const SNAPSHOT: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    /// A name of the hard-linked file with this id.
    Link(u64),
    Clone(CloneMark),
}

/// The root of a clone or snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CloneMark {
    pub(crate) created: Timestamp,
    /// The number that the source had.
    pub(crate) origin_number: Number,
    /// Where the source was; empty if it was staged.
    pub(crate) origin: Place,
    /// Present exactly for snapshots.
    pub(crate) identity: Option<u128>,
}

impl CloneMark {
    /// Whether this was cloned from the given directory. Its number follows it through renames; its place and the
    /// lower half of its number, through rollbacks.
    pub(crate) fn is_clone_of(&self, place: &Place, number: Number) -> bool {
        self.origin_number == number || (self.origin == *place && self.origin_number.lower == number.lower)
    }
}

impl Mark {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut value = Vec::new();
        match self {
            Mark::Link(id) => {
                value.push(LINK);
                value.varint(*id);
            }
            Mark::Clone(clone) => {
                value.push(if clone.identity.is_some() { SNAPSHOT } else { CLONE });
                value.time(clone.created, Timestamp::default());
                value.varint(clone.origin_number.upper);
                value.varint(clone.origin_number.lower);
                value.counted(clone.origin.bytes());
                value.extend(clone.identity.into_iter().flat_map(u128::to_le_bytes));
            }
        }
        value
    }

    pub(crate) fn decode(value: &[u8]) -> Result<Mark> {
        let mut decoder = Decoder(value);
        let mark = match decoder.byte()? {
            LINK => Mark::Link(decoder.varint()?),
            tag @ (CLONE | SNAPSHOT) => Mark::Clone(CloneMark {
                created: decoder.time(Timestamp::default())?,
                origin_number: Number { upper: decoder.varint()?, lower: decoder.varint()? },
                origin: Place::decode(decoder.counted()?)?,
                identity: if tag == SNAPSHOT { Some(u128::from_le_bytes(decoder.array()?)) } else { None },
            }),
            _ => return Err(MALFORMED),
        };
        decoder.finish(mark)
    }

    pub(crate) fn load(view: &View, place: &Place) -> Result<Option<Mark>> {
        view.get(place.prefix(Family::Index))?.map(|value| Mark::decode(&value)).transpose()
    }
}

/// The marks at and below a place, depth first, with their full places.
pub(crate) fn marks_below(view: &View, place: &Place) -> impl Iterator<Item = Result<(Place, Mark)>> + use<> {
    view.prefix(place.prefix(Family::Index)).map(|pair| {
        let (key, value) = pair?;
        Ok((Place::decode(&key[1..])?, Mark::decode(&value)?))
    })
}

/// The names of hard-linked files at and below a place, depth first, each with its link id.
pub(crate) fn links_below(view: &View, place: &Place) -> impl Iterator<Item = Result<(Place, u64)>> + use<> {
    marks_below(view, place).filter_map(|marked| match marked {
        Ok((name, Mark::Link(link))) => Some(Ok((name, link))),
        Ok((_, Mark::Clone(_))) => None,
        Err(error) => Some(Err(error)),
    })
}
