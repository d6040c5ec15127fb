//! Inode numbers and listing offsets, for programs that have few bits for them.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::{DirEntryExt, MetadataExt};

use super::support::fresh_metadata;
use crate::common::*;

/// The number of every entry in some clones, by path. Listings and `stat` must agree on it.
fn numbers(volume: &Mounted) -> BTreeMap<String, u64> {
    let entries = (0..10).flat_map(|clone| fs::read_dir(volume.path(clone.to_string())).unwrap());
    let numbered = entries.map(Result::unwrap).map(|entry| {
        assert_eq!([entry.metadata().unwrap().ino(), fresh_metadata(entry.path()).ino()], [entry.ino(); 2]);
        (entry.path().display().to_string(), entry.ino())
    });
    numbered.collect()
}

#[test]
fn inode_numbers_in_clones_are_short_distinct_and_stable() {
    for (option, bits) in [("defaults", 53), ("inode32", 32)] {
        let Some(volume) = Mounted::with(&[], &["-o", option]) else { return };
        shell(
            &volume.directory,
            "mkdir -p 0/sub; touch 0/{1..19}; for n in {1..9}; do pandofs clone $((n - 1)) $n; done",
        );
        let before = numbers(&volume);
        assert_eq!(before.values().filter(|number| **number < 1 << bits).collect::<HashSet<_>>().len(), 200);
        volume.remount();
        assert_eq!(numbers(&volume), before);
        // Commands name a directory by its node, which is not the number that programs see.
        assert_eq!(shell(&volume.directory, "pandofs rm 9/sub; ls 9 | wc -l; ls 8 | wc -l"), "19\n20\n");
    }
}

#[test]
fn listing_offsets_fit_31_bits() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "touch {1..500}");
    let listing = rustix::fs::Dir::read_from(File::open(&volume.directory).unwrap()).unwrap();
    let offsets: HashSet<_> = listing.map(|entry| entry.unwrap().offset()).collect();
    assert!(offsets.len() == 502 && offsets.iter().all(|offset| (1..1 << 31).contains(offset)));
}
