//! A tree as text, to compare with another or with the listing of a sample.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{CloneInfo, Entry, Kind, Provenance, Timestamp, Tree, Volume};

/// All that travels, a line to an entry. Hard links are told by inode number, not by the index that a sender uses.
pub(crate) fn describe(volume: &Volume, name: &str) -> Vec<String> {
    let tree = volume.view().tree(name).unwrap();
    let clones: HashMap<_, _> = tree.clones().map(Result::unwrap).collect();
    let mut first_names = HashMap::new();
    let lines = tree.walk().map(Result::unwrap).map(|entry| {
        let stat = entry.attributes;
        let path = entry.path.as_os_str().as_bytes().escape_ascii().to_string();
        let mut line = format!("/{path} {:o} {}:{}", stat.mode, stat.uid, stat.gid);
        line += &format!(" {} {}", time(stat.accessed), time(stat.modified));
        line += &match stat.kind {
            Kind::File => format!(" file {} {}", stat.size_bytes, data(&tree, &entry)),
            Kind::Directory => " directory".into(),
            Kind::Symlink => format!(" symlink {}", entry.target.as_ref().unwrap().as_bytes().escape_ascii()),
            Kind::Fifo => " fifo".into(),
            Kind::Socket => " socket".into(),
            Kind::CharDevice => format!(" char {}", stat.device),
            Kind::BlockDevice => format!(" block {}", stat.device),
        };
        for (name, value) in &entry.xattrs {
            line += &format!(" {}={}", name.as_bytes().escape_ascii(), value.escape_ascii());
        }
        let flags = [(stat.flags.immutable, " immutable"), (stat.flags.append_only, " append-only")];
        line.extend(flags.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)));
        if let Some(clone) = clones.get(&entry.path).filter(|_| !path.is_empty()) {
            line += &mark(clone);
        }
        match first_names.entry(stat.inode).or_insert_with(|| path.clone()) {
            first if *first == path => line,
            first => format!("{line} also /{first}"),
        }
    });
    lines.collect()
}

/// Nothing, if there is none.
pub(crate) fn provenance(provenance: Option<&Provenance>) -> String {
    let Some(Provenance { source, serial, taken }) = provenance else { return String::new() };
    let (host, path, volume) = (&source.host, source.path.as_os_str().as_bytes().escape_ascii(), source.volume);
    let (time, offset) = (time(taken.time), taken.utc_offset_seconds);
    format!(" taken of {host}:{path} in {volume:032x} as {serial} at {time} offset {offset}")
}

fn mark(clone: &CloneInfo) -> String {
    let origin = clone.origin.as_os_str().as_bytes().escape_ascii();
    let identity = clone.identity.map(|identity| format!(" identity {identity:032x}")).unwrap_or_default();
    format!(" clone of \"{origin}\" at {}{identity}{}", time(clone.created), provenance(clone.provenance.as_ref()))
}

fn time(time: Timestamp) -> String {
    format!("{}+{}", time.seconds, time.nanoseconds)
}

/// The extents, and the FNV-1a hash of their bytes.
fn data(tree: &Tree, entry: &Entry) -> String {
    let (mut contents, mut hash) = (tree.contents(entry, 0..u64::MAX).unwrap(), 0xcbf2_9ce4_8422_2325_u64);
    while let Some((_, data)) = contents.next_chunk().unwrap() {
        hash = data.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }
    format!("{:?} {hash:016x}", tree.extents(entry).unwrap())
}
