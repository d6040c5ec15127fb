//! What `fallocate` promises on a full volume.

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Allocate, BLOCK_BYTES, BranchTerms, MergeOptions, NodePath, Occupants, Result, Volume};

use crate::support::*;

const RESERVED_BYTES: u64 = 8 * MIB;

fn allocate(volume: &Volume, path: &str, how: Allocate) -> Result<()> {
    with_node(volume, path, |file| volume.allocate(file, 0, RESERVED_BYTES, how, KEEP))
}

fn reserved_volume() -> (SimDevice, Volume) {
    let (device, volume) = new_volume(64 * MIB);
    volume.create_directories("data").unwrap();
    volume.write_file("data/table", b"").unwrap();
    allocate(&volume, "data/table", Allocate::Reserve { keep_size: false }).unwrap();
    (device, volume)
}

/// Writes each block once, as a database would, while another file takes whatever space comes free.
fn write_every_block(volume: &Volume, path: &str, blocks_per_sync: usize) {
    let (expected, mut blocks) = (noise(9, RESERVED_BYTES), Vec::from_iter(0..RESERVED_BYTES / BLOCK_BYTES));
    fastrand::Rng::with_seed(1).shuffle(&mut blocks);
    for (count, offset) in blocks.into_iter().map(|block| block * BLOCK_BYTES).enumerate() {
        if count % 256 == 0 {
            cram(volume, "filler");
        }
        patch(volume, path, offset, &expected[offset as usize..][..BLOCK_BYTES as usize]);
        if count % blocks_per_sync == 0 {
            volume.sync().unwrap();
        }
    }
    volume.sync().unwrap();
    assert!(volume.read_file(path).unwrap() == expected);
    assert_space_returns(volume, MIB);
}

#[test]
fn reserved_blocks_can_be_written_on_a_full_volume() {
    write_every_block(&reserved_volume().1, "data/table", 1);
}

#[test]
fn a_reservation_outlasts_a_snapshot_a_link_a_rename_and_a_crash() {
    let (device, volume) = reserved_volume();
    volume.clone_tree("data", "monday", SNAPSHOT).unwrap();
    volume.rename_path("data", "moved").unwrap();
    link(&volume, "moved/table", "link").unwrap();
    cram(&volume, "filler");
    volume.sync().unwrap();
    write_every_block(&sim::open(device.crash(), stepped()).unwrap(), "link", 100);
}

#[test]
fn a_clone_gets_no_reservation() {
    let (_, volume) = reserved_volume();
    volume.clone_tree("data", "job", CLONE).unwrap();
    cram(&volume, "filler");
    assert!(!fits(with_node(&volume, "job/table", |file| volume.write(file, 0, &noise(0, MIB), KEEP))));
    assert!(!fits(allocate(&volume, "job/table", Allocate::Reserve { keep_size: true })));
    patch(&volume, "data/table", 0, &noise(0, MIB));
}

fn merge_a_truncation(volume: &Volume) -> Result<()> {
    volume.branch(&[(NodePath::from_root("data"), NodePath::from_root("job"))], &BranchTerms::default())?;
    volume.write_file("job/table", b"")?;
    let merge = |job, data| volume.merge((job, data), MergeOptions::default(), Occupants::NONE);
    with_node(volume, "job", |job| with_node(volume, "data", |data| merge(job, data))).map(drop)
}

#[test]
fn every_way_to_give_up_a_reservation_returns_its_space() {
    let ways: [fn(&Volume) -> Result<()>; 6] = [
        |volume| unlink(volume, "data/table"),
        |volume| volume.remove_tree("data").map(drop),
        |volume| volume.write_file("data/table", b""),
        |volume| allocate(volume, "data/table", Allocate::Punch),
        |volume| link(volume, "data/table", "data/link").and_then(|()| volume.remove_tree("data")).map(drop),
        merge_a_truncation,
    ];
    for (number, way) in ways.into_iter().enumerate() {
        let (device, volume) = reserved_volume();
        assert!(volume.space().used_bytes >= RESERVED_BYTES);
        way(&volume).unwrap();
        volume.reclaim().unwrap();
        assert!(volume.space().used_bytes < MIB, "way {number}");
        assert!(reopen(&device, volume).space().used_bytes < MIB, "way {number}");
    }
}
