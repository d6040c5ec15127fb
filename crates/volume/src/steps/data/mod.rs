//! Changing a file's data. No data is ever read to do it.

mod edit;
mod extents;

pub use edit::Allocate;
pub(crate) use edit::{FileEdit, edit_file};
