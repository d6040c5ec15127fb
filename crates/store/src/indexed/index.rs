//! What an index holds of a row.

use std::sync::Arc;

type Extract = dyn Fn(&[u8], &[u8]) -> Option<(Vec<u8>, Vec<u8>)> + Send + Sync;

/// A second order for the rows of an [`IndexedTable`](crate::IndexedTable).
///
/// Its function takes a row's key and value, and gives the *term* to file the row under, or `None` to leave the row
/// out. Rows may share a term. The result must depend on the arguments alone, in this and every later version of the
/// program: give a changed function a new name.
#[derive(Clone)]
pub struct Index {
    pub(super) name: String,
    pub(super) extract: Arc<Extract>,
}

impl Index {
    /// An index that leads from terms to the keys of rows.
    pub fn new(name: &str, term: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self::covering(name, move |key, value| Some((term(key, value)?, Vec::new())))
    }

    /// An index whose function gives a term and also bytes to keep with it, so that a query need not fetch the row.
    pub fn covering(
        name: &str,
        term_and_cover: impl Fn(&[u8], &[u8]) -> Option<(Vec<u8>, Vec<u8>)> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.to_owned(), extract: Arc::new(term_and_cover) }
    }
}
