//! Where an indexed table keeps things. All of it lies under one prefix, so one clone forks rows and indexes alike.
//!
//! `docs/store-library.md` has the layout. Brackets keep the order of the parts, whatever follows them.

use std::ops::{Bound, Range, RangeBounds};

use crate::error::{Error, Result};

const CATALOGUE: u8 = 0;
const ROWS: u8 = 1;
const ENTRIES: u8 = 2;

/// What follows a zero in a bracketed part.
const END: u8 = 1;
const PAST_END: u8 = 2;
const ZERO: u8 = 0xff;

/// The keys of one table.
pub(super) struct Keys {
    pub prefix: Vec<u8>,
}

impl Keys {
    pub(super) fn new(table: &str) -> Result<Self> {
        if table.contains('\0') {
            return Err(Error::Invalid(format!("the table name {table:?} holds a NUL")));
        }
        Ok(Self { prefix: [table.as_bytes(), &[0]].concat() })
    }

    fn under(&self, section: u8, rest: &[u8]) -> Vec<u8> {
        [&self.prefix, &[section][..], rest].concat()
    }

    pub(super) fn catalogue(&self, index: &str) -> Vec<u8> {
        self.under(CATALOGUE, index.as_bytes())
    }

    pub(super) fn row(&self, key: &[u8]) -> Vec<u8> {
        self.under(ROWS, key)
    }

    pub(super) fn rows<K: AsRef<[u8]>>(&self, keys: &impl RangeBounds<K>) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let row = |key: &K| self.row(key.as_ref());
        let start = match keys.start_bound() {
            Bound::Unbounded => Bound::Included(self.row(&[])),
            bound => bound.map(row),
        };
        let end = match keys.end_bound() {
            Bound::Unbounded => Bound::Excluded(self.under(ROWS + 1, &[])),
            bound => bound.map(row),
        };
        (start, end)
    }

    /// The prefix of an index's entries.
    pub(super) fn index(&self, index: &str) -> Vec<u8> {
        bracket(self.under(ENTRIES, &[]), index.as_bytes(), END)
    }

    pub(super) fn entry(&self, index: &str, term: &[u8], key: &[u8]) -> Vec<u8> {
        let mut entry = bracket(self.index(index), term, END);
        entry.extend_from_slice(key);
        entry
    }

    pub(super) fn entries<K: AsRef<[u8]>>(&self, index: &str, terms: &impl RangeBounds<K>) -> Range<Vec<u8>> {
        let at = |term: &K, end| bracket(self.index(index), term.as_ref(), end);
        let start = match terms.start_bound() {
            Bound::Included(term) => at(term, END),
            Bound::Excluded(term) => at(term, PAST_END),
            Bound::Unbounded => self.index(index),
        };
        let end = match terms.end_bound() {
            Bound::Included(term) => at(term, PAST_END),
            Bound::Excluded(term) => at(term, END),
            Bound::Unbounded => bracket(self.under(ENTRIES, &[]), index.as_bytes(), PAST_END),
        };
        start..end
    }
}

fn bracket(mut out: Vec<u8>, part: &[u8], end: u8) -> Vec<u8> {
    for &byte in part {
        out.push(byte);
        out.extend((byte == 0).then_some(ZERO));
    }
    out.extend([0, end]);
    out
}

/// Takes a bracketed term off the front, and returns it with the key that follows.
pub(super) fn split_entry(mut entry: &[u8]) -> Result<(Vec<u8>, &[u8])> {
    let mut term = Vec::new();
    loop {
        let (byte, rest) = match entry {
            [0, END, key @ ..] => return Ok((term, key)),
            [0, ZERO, rest @ ..] => (0, rest),
            [byte @ 1..=255, rest @ ..] => (*byte, rest),
            _ => return Err(Error::damaged("a key among an index's entries is not one")),
        };
        term.push(byte);
        entry = rest;
    }
}
