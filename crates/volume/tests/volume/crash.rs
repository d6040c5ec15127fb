//! The crash simulator: random calls and background work on a disk that fails, and loses, reorders and tears writes.

use fastrand::Rng;
use pandofs_volume::sim::{self, Fault, SimDevice};
use pandofs_volume::{Publish, Result, Volume};

use crate::driver::{Driver, assert_same, seen};
use crate::model::Model;
use crate::support::*;

/// Works until the disk fails or the calls run out. `states` ends as those that the volume may come back in.
fn work(volume: &Volume, driver: &mut Driver, states: &mut Vec<Model>) -> Result<()> {
    for _ in 0..driver.random.usize(1..90) {
        driver.step(volume)?;
        states.push(driver.model.clone());
        for _ in 0..driver.random.usize(..4) {
            volume.step()?;
        }
        match driver.random.u8(..40) {
            0..4 => volume.sync()?,
            4 => volume.reclaim()?,
            _ => continue,
        }
        states.drain(..states.len() - 1);
    }
    Ok(())
}

fn plan_failure(device: &SimDevice, random: &mut Rng) {
    match random.u8(..8) {
        0 => device.fail_next(Fault::Read),
        1 => device.fail_next(Fault::Write),
        2 => device.fail_next(Fault::Flush),
        3 => {}
        _ => {
            let limit = 4 << random.u8(..7);
            device.cut_power_after(random.u64(..limit));
        }
    }
}

/// States that look alike may differ in what was cloned from what, and that decides what later clones leave out.
fn forget_origins(volume: &Volume, model: &mut Model) {
    volume.stage_from("/").unwrap().publish("/", Publish::new().replace(true)).unwrap();
    model.clone_tree("", "", (false, true), true).unwrap();
}

/// Returns how many bytes were written, which shows whether a run repeats.
fn run(seed: u64) -> u64 {
    let mut device = SimDevice::new(256 * MIB, seed);
    let mut volume = sim::create(device.clone(), small(seed)).unwrap();
    let (mut driver, mut written_bytes) = (Driver::new(seed), 0);
    for _ in 0..3 {
        let mut states = vec![driver.model.clone()];
        if driver.random.bool() {
            work(&volume, &mut driver, &mut states).unwrap();
        }
        plan_failure(&device, &mut driver.random);
        if work(&volume, &mut driver, &mut states).is_err() {
            assert!(driver.held.iter().all(|(node, _)| volume.attributes(*node).is_ok()));
        } else if driver.random.u8(..8) == 0 && volume.close().is_ok() {
            states.drain(..states.len() - 1);
        }
        written_bytes += device.counts().written_bytes;
        device = device.crash();
        driver.held.clear();

        while driver.random.u8(..3) == 0 {
            device.cut_power_after(driver.random.u64(..6));
            let recovering = sim::open(device.clone(), small(seed));
            let _ = recovering.as_ref().map(Volume::sync);
            device = device.crash();
        }
        volume = sim::open(device.clone(), small(seed)).unwrap();
        let found = seen(&volume);
        let alike: Vec<&Model> = states.iter().filter(|state| state.seen() == found).collect();
        driver.model = alike.last().copied().unwrap_or(&states[0]).clone();
        assert_same(&found, &driver.model.seen());
        assert_clean(&volume);
        if alike.iter().any(|state| state.names != driver.model.names) {
            forget_origins(&volume, &mut driver.model);
        }
        // What recovery found may still be only in memory, in a state that looks like an earlier one.
        volume.sync().unwrap();
    }
    assert_space_returns(&volume, 256 * KIB);
    written_bytes
}

#[test]
fn a_crash_leaves_a_prefix_of_the_calls() {
    for_seeds(0..300, |seed| _ = run(seed));
}

#[test]
fn nested_clones_get_different_numbers_where_one_serial_could_be_twice_another() {
    run(18_247);
}

#[test]
fn an_unlink_that_cannot_read_the_other_names_leaves_them_their_file() {
    run(28_596);
}

#[test]
fn a_seed_replays_exactly() {
    for_seeds(0..5, |seed| assert_eq!(run(seed), run(seed)));
}

#[test]
#[ignore = "takes twenty minutes"]
fn soak_crashes() {
    for_seeds(1000..101_000, |seed| _ = run(seed));
}
