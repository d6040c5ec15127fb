//! The upserts that change a part of a record, so that the rest is not stored again.

use pandofs_store::{Batch, Merge};

use super::codec::{Decoder, Encode};
use super::{Inode, Number, Record};
use crate::Timestamp;

/// The id of the merge function [`Touch`].
pub(super) const TOUCH: u8 = 2;
/// The id of the merge function [`Restat`].
pub(super) const RESTAT: u8 = 3;

/// Adds to a batch the least that turns the record under `key` from `before` into `after`.
pub(crate) fn update_record(batch: &mut Batch, key: Vec<u8>, base: Number, before: &Inode, after: &Inode) {
    let mut touched = before.clone();
    touched.touch(after.modified);
    if touched == *after {
        let mut delta = Vec::with_capacity(16);
        delta.time(after.modified, Timestamp::default());
        batch.upsert(key, TOUCH, delta);
    } else if after.rare == before.rare && (after.is_tracked() || !after.xattrs().is_empty()) {
        batch.upsert(key, RESTAT, Inode { rare: None, ..after.clone() }.encode(base));
    } else {
        batch.put(key, after.encode(base));
    }
}

/// Changes an inode. A link record, or a missing one, stays as it is.
fn update(value: &mut Option<Vec<u8>>, change: impl FnOnce(&mut Inode)) {
    if let Some(Ok(Record::Inode(mut inode))) = value.as_ref().map(|value| Record::decode(value, Number::ZERO)) {
        change(&mut inode);
        *value = Some(inode.encode(Number::ZERO));
    }
}

/// Sets the modification and change times. It keeps an overwrite in a clone from costing a whole new record.
pub(super) struct Touch;

impl Merge for Touch {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        if let Ok(now) = Decoder(delta).time(Timestamp::default()) {
            update(value, |inode| inode.touch(now));
        }
    }

    fn combine(&self, _older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        Some(newer.to_vec())
    }
}

/// Replaces all but the target, device, scopes and extended attributes, which can be a thousand times the rest.
pub(super) struct Restat;

impl Merge for Restat {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        if let Ok(Record::Inode(new)) = Record::decode(delta, Number::ZERO) {
            update(value, |inode| *inode = Inode { rare: inode.rare.take(), ..new });
        }
    }

    fn combine(&self, _older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        Some(newer.to_vec())
    }
}
