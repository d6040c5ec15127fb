//! Snapshots that are kept inside their source.

use pandofs_volume::Volume;

use crate::support::*;

/// The blocks that a snapshot looks at, and the bytes of its batch.
fn snapshot(volume: &Volume, number: u32) -> (u64, u64) {
    let before = volume.stats();
    volume.clone_tree("work", format!("work/snapshots/{number}"), SNAPSHOT).unwrap();
    let after = volume.stats();
    let blocks = after.cache_hits + after.cache_misses - before.cache_hits - before.cache_misses;
    (blocks, after.accepted_bytes - before.accepted_bytes)
}

fn take_snapshots(count: u32) {
    let (_, volume) = new_volume(1024 * MIB);
    volume.create_directories("work/snapshots").unwrap();
    volume.write_file("work/file", b"").unwrap();
    link(&volume, "work/file", "work/link").unwrap();
    let mut costs = Vec::new();
    for number in 0..count {
        patch(&volume, "work/file", 0, &number.to_le_bytes());
        // What is in memory would be read without being counted.
        volume.seal().unwrap();
        // A step sweeps every snapshot's scope, which the thread does at most once a minute.
        if number < 50 || number >= count - 50 || number % 500 == 0 {
            while volume.step().unwrap() {}
        }
        costs.push(snapshot(&volume, number));
    }
    // A query passes more layers or fewer, as the merges fall.
    let worst =
        |costs: &[(u64, u64)]| costs.iter().fold((0, 0), |worst, cost| (cost.0.max(worst.0), cost.1.max(worst.1)));
    let (early, late) = (worst(&costs[..50]), worst(&costs[costs.len() - 50..]));
    println!("blocks and bytes: {early:?} at first, {late:?} at last");
    assert!(late.0 <= 2 * early.0 && late.1 <= early.1 + 128, "{early:?} {late:?}");

    for number in [0, count / 2, count - 1] {
        let path = format!("work/snapshots/{number}");
        assert_eq!(volume.read_file(format!("{path}/link")).unwrap(), number.to_le_bytes());
        assert_eq!((links(&volume, &format!("{path}/file")), links(&volume, &format!("{path}/snapshots"))), (2, 2));
        assert_eq!(names(&volume, &format!("{path}/snapshots")), [""; 0]);
    }
    assert_clean(&volume);
}

#[test]
fn a_late_snapshot_costs_what_the_first_did() {
    take_snapshots(400);
}

#[test]
#[ignore = "takes minutes"]
fn soak_the_10_000th_snapshot_costs_what_the_first_did() {
    take_snapshots(10_000);
}

#[test]
fn what_lies_between_snapshots_is_in_the_next_one() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("work/snapshots").unwrap();
    [1, 3, 5, 7].into_iter().for_each(|number| _ = snapshot(&volume, number));
    volume.write_file("work/snapshots/2", b"a note").unwrap();
    volume.remove_tree("work/snapshots/5").unwrap();
    volume.create_directories("work/snapshots/5").unwrap();
    snapshot(&volume, 8);
    assert_eq!(names(&volume, "work/snapshots/8/snapshots"), ["2", "5"]);
    assert_eq!(volume.read_file("work/snapshots/8/snapshots/2").unwrap(), b"a note");
    assert_clean(&volume);
}
