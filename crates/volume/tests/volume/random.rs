//! Random calls, compared with the model.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Attributes, Entry, Kind, Opening, Result, Tree, Volume};

use crate::driver::{Driver, assert_same, seen};
use crate::support::*;

fn run(seed: u64, calls: usize) {
    let device = SimDevice::new(1024 * MIB, seed);
    let mut volume = sim::create(device.clone(), small(seed)).unwrap();
    let mut driver = Driver::new(seed);
    for call in 1..=calls {
        driver.step(&volume).unwrap();
        for _ in 0..driver.random.usize(..4) {
            volume.step().unwrap();
        }
        if call % 40 == 0 {
            compare(&volume, &mut driver);
        }
        match driver.random.u8(..150) {
            0 => {
                volume.close().unwrap();
                driver.held.clear();
                volume = sim::open(device.clone(), small(seed)).unwrap();
            }
            1..4 => {
                let (nodes, saved) = (volume.live_nodes(), volume.suspend().unwrap());
                let opening = Opening { progress: None, inherited: Some(&saved) };
                volume = sim::open_with(device.clone(), small(seed), opening).unwrap();
                assert_eq!(volume.live_nodes(), nodes);
            }
            _ => {}
        }
    }
    assert_clean(&volume);
    if seed.is_multiple_of(4) {
        let copy = sim::create(SimDevice::new(1024 * MIB, seed), stepped()).unwrap();
        assert_eq!(volume.salvage_into(&copy).unwrap().lost, []);
        assert_same(&seen(&copy), &driver.model.seen());
    }
    driver.held.iter().for_each(|(node, _)| volume.forget(*node, 1));
    assert_space_returns(&volume, 256 * KIB);
}

fn compare(volume: &Volume, driver: &mut Driver) {
    assert_same(&seen(volume), &driver.model.seen());
    for (node, id) in driver.held.clone() {
        driver.check_node(volume, node, id).unwrap();
    }
    // The table of nodes must agree with the store.
    let view = volume.view();
    let root = view.tree("/").unwrap();
    for directory in root.walk().map(Result::unwrap).filter(|entry| entry.attributes.kind == Kind::Directory) {
        for (name, attributes) in volume.read_directory(&directory.path).unwrap() {
            let path = directory.path.join(name);
            assert_eq!(root.entry(&path).unwrap().attributes, attributes);
            assert_eq!(volume.metadata(&path).unwrap(), attributes);
        }
    }
    for clone in view.clones("/").unwrap() {
        let other = view.tree(&clone.origin).unwrap_or_else(|_| view.tree(driver.existing(None)).unwrap());
        check_diff(&other, &view.tree(&clone.path).unwrap());
    }
}

/// Compares a diff with what reading both trees in full finds.
fn check_diff(before: &Tree, after: &Tree) {
    let entries = |tree: &Tree| -> BTreeMap<PathBuf, Entry> {
        tree.walk().map(Result::unwrap).map(|entry| (entry.path.clone(), entry)).collect()
    };
    let everything = |tree: &Tree, entry: &Entry| {
        let mut attributes: Attributes = entry.attributes;
        (attributes.inode, attributes.read_only) = (entry.lineage().into(), false);
        attributes.links *= u32::from(attributes.kind == Kind::Directory);
        (attributes, entry.xattrs.clone(), contents(tree, entry).ok(), tree.extents(entry).unwrap())
    };
    let (old, new) = (entries(before), entries(after));
    let paths: BTreeSet<&PathBuf> = old.keys().chain(new.keys()).collect();
    let differs = |path: &&PathBuf| {
        old.get(*path).map(|entry| everything(before, entry)) != new.get(*path).map(|entry| everything(after, entry))
    };
    let changes: Vec<_> = before.diff(after).unwrap().map(Result::unwrap).collect();
    let changed: Vec<&PathBuf> = changes.iter().map(|change| &change.path).collect();
    assert_eq!(changed, paths.into_iter().filter(differs).collect::<Vec<_>>());

    for change in changes {
        let (Some(old), Some(new)) = (&change.before, &change.after) else { continue };
        let (Ok(mut patched), Ok(wanted)) = (contents(before, old), contents(after, new)) else { continue };
        patched.resize(wanted.len(), 0);
        for bytes in change.data.iter().map(|bytes| bytes.start as usize..bytes.end as usize) {
            patched[bytes.clone()].copy_from_slice(&wanted[bytes]);
        }
        assert!(patched == wanted, "the changed ranges of {:?} miss something", change.path);
    }
}

#[test]
fn random_calls_match_the_model() {
    for_seeds(0..40, |seed| run(seed, 400));
}

#[test]
#[ignore = "takes many minutes"]
fn soak_random_calls() {
    for_seeds(1000..3000, |seed| run(seed, 2000));
}
