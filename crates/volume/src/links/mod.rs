//! Hard links as they are stored. Everything here only reads a view.
//!
//! A file with several names is a *body*, kept in a *scope* and not under any of them. A clone adds one amount to the
//! scope of everything in it, so it takes its bodies along by cloning each scope that it uses as one range.
//!
//! No link count is stored. A body has a back-reference for each name, and each directory above a link has a pointer
//! to where it is. A name counts if those pointers lead to a tree. So when a tree is cloned or removed, the names
//! outside it stop counting at once, without being visited.

mod ancestors;
mod changes;
mod graph;
mod space;

use std::collections::BTreeSet;

use pandofs_store::View;

pub(crate) use ancestors::{Ancestors, refuse};
pub(crate) use changes::changed_bodies;
pub(crate) use graph::{Count, Graph};
pub(crate) use space::{doomed_prefixes, exclusive_bytes};

use crate::Result;
use crate::schema::{Inode, Place, Scope, marks_below};

/// The scopes that a directory and the clones inside it may use.
pub(crate) fn scopes_below(view: &View, place: &Place, directory: &Inode) -> Result<BTreeSet<Scope>> {
    let marked = directory.is_tracked().then(|| marks_below(view, place)).into_iter().flatten();
    let (mut scopes, mut ancestors) = (BTreeSet::from_iter(directory.scopes()), Ancestors::below(place, directory));
    for mark in marked {
        scopes.extend(ancestors.go_to(view, &mark?.0, refuse)?.scopes());
    }
    Ok(scopes)
}
