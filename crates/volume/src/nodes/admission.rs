//! Matching what was read from the store with the nodes that there are.

use super::{Counted, File, Home, Moment, NodeTable, Slot, Subject};
use crate::links::Count;
use crate::schema::{Body, Inode};
use crate::{NodeId, Result};

/// What a name was found to lead to.
#[derive(Clone)]
pub(crate) enum Found {
    Inode(Inode),
    /// The body is not read if it has a node with a known count.
    Link(Body, Option<(Inode, Count)>),
}

pub(crate) enum Recognized {
    Node(NodeId),
    /// What its node would hold.
    New(File),
}

impl Found {
    /// `None` means that it has changed `since` it was read, and must be read again.
    pub(crate) fn recognize(self, table: &mut NodeTable, slot: &Slot, since: Moment) -> Result<Option<Recognized>> {
        if let Found::Link(body, Some((_, count))) = self {
            table.recount(body, count, since);
        }
        let is_current = table.is_unchanged(Subject::Entry(slot.parent, &slot.name), since);
        let node = match (table.directory(slot.parent)?.children().get(&slot.name), &self) {
            (Some(id), _) => Some(*id),
            _ if !is_current => return Ok(None),
            (None, Found::Link(body, _)) => table.linked(*body),
            (None, Found::Inode(_)) => None,
        };
        if let Some(id) = node {
            return Ok((table.file(id)?.counted != Counted::Outdated).then_some(Recognized::Node(id)));
        }
        let in_snapshot = table.file(slot.parent)?.read_only;
        Ok(match self {
            Found::Inode(inode) => Some(Recognized::New(File::new(inode, Home::Named(slot.clone()), in_snapshot))),
            Found::Link(body, Some((inode, count))) if table.is_unchanged(Subject::Body(body), since) => {
                let mut file = File::new(inode, Home::Linked(body, None), in_snapshot);
                file.set_count(count);
                Some(Recognized::New(file))
            }
            Found::Link(..) => None,
        })
    }
}
