//! Which trees can do without `open`.
//!
//! A mapping never asks the server, so only `open` can keep a snapshot or a protected file from being stored to. And a
//! job could lift `nodev` from a mount of its own, so where that is set, the tree must hold no device.

use pandofs_volume::{Attributes, Flags, Kind, Tree};

use crate::Options;

pub(super) fn is_plain(entry: &Attributes, options: &Options) -> bool {
    let is_device = matches!(entry.kind, Kind::CharDevice | Kind::BlockDevice);
    !entry.read_only && entry.flags == Flags::default() && (options.dev || !is_device)
}

/// It reads every record. A tree with more entries than can stay cached is not worth that, and does not count as plain.
pub(super) fn is_plain_tree(tree: &Tree, options: &Options) -> bool {
    let mut entries = tree.walk().zip(1..);
    entries.all(|(entry, count)| {
        count <= options.nodes_max && entry.is_ok_and(|entry| is_plain(&entry.attributes, options))
    })
}
