//! Reading an indexed table, by key or by index.

use std::ops::RangeBounds;

use bytes::Bytes;

use super::IndexedTable;
use super::keys::split_entry;
use crate::error::Result;
use crate::read::{Scan, View};

/// One result of [`IndexedTable::rows`] or [`IndexedTable::query`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The term that the index files the row under. It is empty in a scan by key.
    pub term: Vec<u8>,
    /// The row's key.
    pub key: Vec<u8>,
    /// The row's value in a scan by key, and what the index covers in a query.
    pub value: Bytes,
}

/// Rows in order of term, and then of key.
#[must_use]
pub struct Rows {
    scan: Scan,
    prefix_bytes: usize,
    has_terms: bool,
}

impl Rows {
    /// Goes from the last row to the first. Call it before taking anything.
    pub fn reversed(self) -> Self {
        Self { scan: self.scan.reversed(), ..self }
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        Some(self.scan.next_entry().transpose()?.and_then(|(key, value)| {
            let key = &key[self.prefix_bytes..];
            let (term, key) = if self.has_terms { split_entry(key)? } else { (Vec::new(), key) };
            Ok(Row { term, key: key.to_vec(), value: Bytes::copy_from_slice(value) })
        }))
    }
}

/// Each read takes a view of the table's store, so that several of them can agree. The view must have been taken
/// since the table was opened, because opening may build indexes.
impl IndexedTable {
    /// The value of a row.
    pub fn get(&self, view: &View, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        view.get(self.keys.row(key.as_ref()))
    }

    /// The rows whose keys lie in a range.
    pub fn rows<K: AsRef<[u8]>>(&self, view: &View, keys: impl RangeBounds<K>) -> Rows {
        let scan = view.range::<Vec<u8>>(self.keys.rows(&keys));
        Rows { scan, prefix_bytes: self.keys.row(&[]).len(), has_terms: false }
    }

    /// The rows whose terms in an index lie in a range. This is one range scan, and fetches no row.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if the table has no such index.
    pub fn query<K: AsRef<[u8]>>(&self, view: &View, index: &str, terms: impl RangeBounds<K>) -> Result<Rows> {
        self.position_of(index)?;
        let scan = view.range(self.keys.entries(index, &terms));
        Ok(Rows { scan, prefix_bytes: self.keys.index(index).len(), has_terms: true })
    }
}
