//! The index of clones. It lets work on a whole tree find the clones inside it without a walk.

use std::collections::BTreeSet;

use pandofs_store::View;

use super::codec::{Decoder, Encode, MALFORMED};
use super::{Family, Number, Place, Provenance};
use crate::{Result, Timestamp};

const CLONE: u8 = 1;
const SNAPSHOT: u8 = 2;

const HAS_EPOCH: u8 = 1;
const HAS_PROVENANCE: u8 = 2;

/// What is known of the root of a clone or snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) created: Timestamp,
    /// The inode number that the source had.
    pub(crate) origin_inode: u64,
    /// Where the source was; empty if it was staged.
    pub(crate) origin: Place,
    /// Present exactly for snapshots.
    pub(crate) identity: Option<u128>,
    /// The store's epoch when it was made. Unknown for one from the first release or from a salvage.
    pub(crate) epoch: Option<u64>,
    pub(crate) provenance: Option<Provenance>,
    /// The buckets that have this snapshot, as far as it has a provenance.
    pub(crate) pushed_to: BTreeSet<String>,
}

impl Mark {
    /// Whether this was cloned from the given directory. Its number follows it through renames; its place and the
    /// lower half of its number, through rollbacks.
    pub(crate) fn is_clone_of(&self, place: &Place, number: Number) -> bool {
        self.origin_inode == number.inode() || (self.origin == *place && self.origin_inode as u32 == number.lower)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut value = vec![if self.identity.is_some() { SNAPSHOT } else { CLONE }];
        value.time(self.created, Timestamp::default());
        value.varint(self.origin_inode >> 32);
        value.varint(self.origin_inode as u32);
        value.counted(self.origin.bytes());
        value.extend(self.identity.into_iter().flat_map(u128::to_le_bytes));
        value.push(self.epoch.map_or(0, |_| HAS_EPOCH) | self.provenance.as_ref().map_or(0, |_| HAS_PROVENANCE));
        self.epoch.inspect(|epoch| value.varint(*epoch));
        self.provenance.iter().for_each(|provenance| value.counted(&provenance.encode()));
        self.pushed_to.iter().for_each(|bucket| value.counted(bucket.as_bytes()));
        value
    }

    pub(crate) fn decode(value: &[u8]) -> Result<Mark> {
        let mut decoder = Decoder(value);
        let tag @ (CLONE | SNAPSHOT) = decoder.byte()? else { return Err(MALFORMED) };
        let mut mark = Mark {
            created: decoder.time(Timestamp::default())?,
            origin_inode: u64::from(decoder.varint::<u32>()?) << 32 | u64::from(decoder.varint::<u32>()?),
            origin: Place::decode(decoder.counted()?)?,
            identity: if tag == SNAPSHOT { Some(u128::from_le_bytes(decoder.array()?)) } else { None },
            ..Mark::default()
        };
        // The marks of version 1 end here.
        let has = if decoder.is_empty() { 0 } else { decoder.byte()? };
        if has & !(HAS_EPOCH | HAS_PROVENANCE) != 0 {
            return Err(MALFORMED);
        }
        mark.epoch = (has & HAS_EPOCH != 0).then(|| decoder.varint()).transpose()?;
        mark.provenance = (has & HAS_PROVENANCE != 0).then(|| Provenance::decode(decoder.counted()?)).transpose()?;
        while !decoder.is_empty() {
            mark.pushed_to.insert(str::from_utf8(decoder.counted()?).or(Err(MALFORMED))?.into());
        }
        Ok(mark)
    }

    pub(crate) fn load(view: &View, place: &Place) -> Result<Option<Mark>> {
        view.get(place.prefix(Family::Index))?.map(|value| Mark::decode(&value)).transpose()
    }
}

/// The marks at and below a place, depth first, with their full places.
pub(crate) fn marks_below(view: &View, place: &Place) -> impl Iterator<Item = Result<(Place, Mark)>> + use<> {
    marks_in(view, place.keys(Family::Index))
}

/// The marks that have these keys.
pub(crate) fn marks_in(
    view: &View,
    keys: std::ops::Range<Vec<u8>>,
) -> impl Iterator<Item = Result<(Place, Mark)>> + use<> {
    view.range(keys).map(|pair| {
        let (key, value) = pair?;
        Ok((Place::decode(&key[1..])?, Mark::decode(&value)?))
    })
}
