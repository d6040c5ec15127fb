//! The offsets that listings give.

use std::collections::BTreeSet;

use pandofs_volume::{NodeId, Take, Volume};

use crate::support::*;

/// Up to `count` entries after an offset, which is moved on.
fn page(volume: &Volume, directory: NodeId, offset: &mut u64, count: usize) -> Vec<String> {
    let mut names = Vec::new();
    let listed = volume.list(directory, *offset, |entry| {
        if names.len() == count {
            return Take::Stop;
        }
        assert!((3..1 << 31).contains(&entry.offset), "{entry:?}");
        *offset = entry.offset;
        names.push(entry.name.to_str().unwrap().to_owned());
        Take::Name
    });
    listed.map(|()| names).unwrap()
}

fn volume_with(files: u32) -> Volume {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("list").unwrap();
    (0..files).for_each(|file| volume.write_file(format!("list/{file:04}"), b"").unwrap());
    volume
}

#[test]
fn listings_side_by_side_give_each_lasting_entry_once_whatever_comes_and_goes() {
    for_seeds(0..10, |seed| {
        let (volume, mut random) = (volume_with(200), fastrand::Rng::with_seed(seed));
        let (directory, mut lasting) =
            (volume.resolve("list").unwrap().node(), BTreeSet::from_iter(names(&volume, "list")));
        let mut listings: [(u64, Vec<String>, bool); 3] = Default::default();
        while listings.iter().any(|(.., has_ended)| !has_ended) {
            let (offset, seen, has_ended) = &mut listings[random.usize(..3)];
            let names = page(&volume, directory, offset, random.usize(1..20));
            *has_ended = names.is_empty();
            // The entry that the offset stands for is the one whose loss is hardest to get over.
            if let Some(last) = names.last().filter(|_| random.bool()) {
                unlink(&volume, &format!("list/{last}")).unwrap();
                lasting.remove(last);
            }
            if !*has_ended {
                volume.write_file(format!("list/{:04}+", random.u32(..200)), b"").unwrap();
            }
            seen.extend(names);
        }
        for (_, seen, _) in listings {
            assert!(seen.is_sorted_by(|one, next| one < next), "{seen:?}");
            assert!(lasting.is_subset(&BTreeSet::from_iter(seen)));
        }
    });
}

#[test]
fn a_listing_goes_on_after_its_directory_has_been_forgotten() {
    let (volume, mut offset, mut seen) = (volume_with(100), 0, Vec::new());
    for _ in 0..20 {
        seen.extend(with_node(&volume, "list", |directory| Ok(page(&volume, directory, &mut offset, 7))).unwrap());
        assert_eq!(volume.live_nodes(), 1);
    }
    assert_eq!(seen, names(&volume, "list"));
}

#[test]
fn an_offset_of_a_listing_that_has_ended_is_refused_and_does_not_start_it_again() {
    let (volume, mut offset) = (volume_with(10), 0);
    let directory = volume.resolve("list").unwrap().node();
    page(&volume, directory, &mut offset, 5);
    unlink(&volume, "list/0001").unwrap();
    volume.end_listings(directory).unwrap();
    assert_eq!(page(&volume, directory, &mut 0, 100).len(), 9);
    assert!(volume.list(directory, offset, |entry| panic!("{entry:?} comes again")).is_err());
}
