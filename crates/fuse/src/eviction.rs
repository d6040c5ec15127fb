//! Bounding the nodes in memory.
//!
//! The volume keeps a node for each inode that the kernel caches, and a kernel with memory to spare never lets one go,
//! so past a limit it is asked to.

use std::collections::HashSet;
use std::io;

use pandofs_volume::{NodeId, Stale};

use crate::connection::Connection;
use crate::mount_table;
use crate::server::Server;

const BATCH_NODES: usize = 16_384;

/// Frees some nodes: those of a spare tree if there is one. Returns whether another round is likely to help.
pub(crate) fn evict(server: &Server, nodes_max: usize, cursor: &mut usize) -> bool {
    let (volume, before) = (server.volume(), server.volume().live_nodes());
    if server.copies.drop_oldest_spare() {
        return true;
    }
    let surplus = volume.surplus_nodes(cursor, BATCH_NODES.min(nodes_max / 8));
    let found = surplus.entries.iter().filter_map(|(parent, name)| volume.lookup(*parent, name).ok());
    let files = found.map(|file| file.node()).inspect(|&node| volume.forget(node, 1));
    let unused: Vec<NodeId> = files.chain(surplus.nodes.iter().copied()).collect();
    for connection in server.connections() {
        if let Err(error) = connection.channel.drop_unused(&unused).or_else(|_| drop_by_name(&connection, &surplus)) {
            tracing::warn!("cannot shrink the kernel's cache of names: {error}");
        }
        connection.traffic.settle(&connection.channel);
    }
    volume.live_nodes() < before
}

/// The second choice: a file in use then shows as deleted in /proc, and a name loses whatever is mounted on it.
fn drop_by_name(connection: &Connection, surplus: &Stale) -> io::Result<()> {
    let coverings = connection.mount_point.device().map(mount_table::coverings).unwrap_or_default();
    let covered: HashSet<_> = coverings.iter().filter_map(|mount| mount.path.file_name()).collect();
    let mut uncovered = surplus.entries.iter().filter(|(_, name)| !covered.contains(name.as_os_str()));
    uncovered.try_for_each(|(parent, name)| connection.channel.drop_entry(*parent, name))
}
