//! Finding the node of a name.

use pandofs_store::View;
use parking_lot::MutexGuard;

use super::{Files, Observed};
use crate::nodes::{Counted, Found, Slot, Subject};
use crate::schema::{Inode, Place, Record};
use crate::{Attributes, Error, NodeId, Result};

/// Decodes a record of an observed directory, and reads the body that it names unless that has a node.
pub(super) fn resolve(files: &Files, directory: &Observed, record: &[u8]) -> Result<Found> {
    let body = match Record::decode(record, directory.inode.number)? {
        Record::Inode(inode) => return Ok(Found::Inode(inode)),
        Record::Link(body) => body,
    };
    let nodes = files.nodes.lock();
    let is_known =
        nodes.linked(body).is_some_and(|id| nodes.file(id).is_ok_and(|file| file.counted != Counted::Outdated));
    drop(nodes);
    let load =
        || Ok::<_, Error>((Inode::load_body(&directory.view, body)?, directory.graph.count(&directory.view, body)?));
    Ok(Found::Link(body, (!is_known).then(load).transpose()?))
}

/// Finds a name's node, and counts one use of it.
pub(crate) fn find(files: &Files, parent: NodeId, name: &[u8]) -> Result<Option<NodeId>> {
    find_in(files, parent, name, None)
}

/// The same, but if it is given a view and the directory's place there, it reads those.
pub(crate) fn find_in(
    files: &Files,
    parent: NodeId,
    name: &[u8],
    at: Option<(&View, &Place)>,
) -> Result<Option<NodeId>> {
    let mut nodes = files.nodes.lock();
    loop {
        if let Some(child) = nodes.directory(parent)?.known(name) {
            return child.map(|id| nodes.acquire(id).map(|()| id)).transpose();
        }
        let mut directory = files.observe(&nodes, parent)?;
        if let Some((view, place)) = at {
            (directory.view, directory.place, directory.graph) = (view.clone(), place.clone(), Default::default());
        }
        let since = directory.moment;
        let found = MutexGuard::unlocked(&mut nodes, move || {
            let record = directory.view.get(directory.place.child_key(name))?;
            record.map(|record| resolve(files, &directory, &record)).transpose()
        })?;
        let slot = Slot::new(parent, name);
        match found {
            Some(found) => {
                if let Some(entry) = found.recognize(&mut nodes, &slot, since)? {
                    return nodes.admit(slot, entry).map(Some);
                }
            }
            None if nodes.is_unchanged(Subject::Entry(parent, name), since) => {
                nodes.directory_mut(parent)?.missing = Some(slot.name);
                return Ok(None);
            }
            None => {}
        }
    }
}

/// Follows as many names down from `start` as memory can. Returns where that led, with one use counted, and the rest.
pub(crate) fn follow<'n, 'p>(files: &Files, start: NodeId, names: &'n [&'p [u8]]) -> Result<(NodeId, &'n [&'p [u8]])> {
    let (mut nodes, mut id, mut names) = (files.nodes.lock(), start, names);
    while let [name, rest @ ..] = names
        && let Some(Some(child)) = nodes.directory(id)?.known(name)
    {
        (id, names) = (child, rest);
    }
    nodes.acquire(id).map(|()| (id, names))
}

/// A node's attributes, with its links counted again if they must be.
pub(crate) fn attributes(files: &Files, id: NodeId) -> Result<Attributes> {
    let mut nodes = files.nodes.lock();
    loop {
        let file = nodes.file(id)?;
        let Some(body) = file.body().filter(|_| file.counted == Counted::Outdated) else { return nodes.attributes(id) };
        let (view, graph, since) = (files.view(), nodes.graph(), nodes.now());
        let count = MutexGuard::unlocked(&mut nodes, move || graph.count(&view, body))?;
        nodes.recount(body, count, since);
    }
}
