//! Telling whether what was read from the store, with no lock held, is still true.
//!
//! Subjects share a fixed number of stamps. So this takes no memory for each of them, and now and then makes a reader
//! read again for nothing.

use std::hash::BuildHasher;

use super::IdHasher;
use crate::NodeId;
use crate::schema::Body;

/// Far more than the changes that fit into the time of one read.
const STAMPS: usize = 1 << 13;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

#[derive(Clone, Copy, Hash)]
pub(crate) enum Subject<'a> {
    /// The record of one name.
    Entry(NodeId, &'a [u8]),
    /// Which names a directory has.
    Names(NodeId),
    /// The record and the link count of a hard-linked file.
    Body(Body),
}

pub(super) struct Stamps {
    now: Moment,
    /// When everything last changed.
    floor: Moment,
    changed: Box<[Moment]>,
}

impl Stamps {
    pub(super) fn new() -> Stamps {
        Stamps { now: Moment(0), floor: Moment(0), changed: vec![Moment(0); STAMPS].into() }
    }

    fn index(subject: Subject) -> usize {
        IdHasher::default().hash_one(subject) as usize % STAMPS
    }

    pub(super) fn now(&self) -> Moment {
        self.now
    }

    pub(super) fn touch(&mut self, subject: Subject) {
        self.now.0 += 1;
        self.changed[Stamps::index(subject)] = self.now;
    }

    pub(super) fn touch_all(&mut self) {
        self.now.0 += 1;
        self.floor = self.now;
    }

    pub(super) fn is_unchanged(&self, subject: Subject, since: Moment) -> bool {
        since == self.now || (self.floor <= since && self.changed[Stamps::index(subject)] <= since)
    }
}
