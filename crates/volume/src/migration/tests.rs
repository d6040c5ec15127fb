//! A migration of several steps. An image with that many links is too large for a sample, so this writes its keys.

use std::cell::RefCell;

use super::*;
use crate::schema::{DataKey, with_merges};
use crate::sim::{self, SimDevice};
use crate::time::Clock;
use crate::{Options, Volume};

const FILES: u64 = STEP_NAMES as u64 + 100;
const DIRECTORIES: [&str; 2] = ["first", "second"];

/// Each step is too large for the log of this shape, and so takes a checkpoint.
fn options() -> Options {
    Options::default().background(false).leaf_bytes(256 << 10)
}

fn varint(mut bytes: Vec<u8>, number: u64) -> Vec<u8> {
    pandofs_store::codec::Encode::varint(&mut bytes, number);
    bytes
}

fn old_device() -> Result<SimDevice> {
    let (device, mut batch) = (SimDevice::new(16 << 20, 0), Batch::new());
    let record = |kind, lower, links, size_bytes: u64| {
        let mut inode = Inode::blank(kind, 0o755, Timestamp::default());
        (inode.number.lower, inode.links, inode.size_bytes, inode.blocks) =
            (lower, links, size_bytes, size_bytes.min(1));
        inode.encode(Number::ZERO)
    };
    batch.put(HEADER_KEY, varint(varint(b"pandofs volume".to_vec(), OLD_VERSION), 2 * FILES));
    batch.put(Place::tree().record_key(), record(Kind::Directory, 1, 4, 0));
    let directories = DIRECTORIES.map(|name| Place::tree().child(name.as_bytes()));
    (1..)
        .zip(&directories)
        .for_each(|(lower, place)| _ = batch.put(place.record_key(), record(Kind::Directory, lower, 2, 0)));
    for id in 10..10 + FILES {
        let body = Place::default().child(format!("l{id:016x}").as_bytes());
        batch.put(body.record_key(), record(Kind::File, id as u32, 2, 8));
        batch.put(body.data_key(DataKey::Block(0)), id.to_be_bytes());
        for name in directories.iter().map(|directory| directory.child(id.to_string().as_bytes())) {
            batch.put(name.record_key(), varint(vec![OLD_LINK_RECORD], id));
            batch.put(name.prefix(Family::Index), varint(vec![OLD_LINK_MARK], id));
        }
    }
    let store = Store::create_on(device.clone(), with_merges(options()))?;
    store.write(batch)?;
    Ok(store.close().map(|()| device)?)
}

fn assert_whole(volume: &Volume) -> Result<()> {
    let groups = volume.view().tree("/")?.links()?;
    assert!(groups.len() as u64 == FILES && groups.iter().all(|names| names.len() == 2));
    for id in (10..10 + FILES).step_by(97) {
        assert_eq!(volume.read_file(format!("second/{id}"))?, id.to_be_bytes());
    }
    volume.check().map(|report| assert_eq!(report.problems, []))
}

#[test]
fn progress_is_told_after_each_step() -> Result<()> {
    let (store, told) = (Store::open_on(old_device()?, with_merges(options()))?, RefCell::new(Vec::new()));
    let progress = |done, all| told.borrow_mut().push((done, all));
    assert_whole(&Volume::load(store, Clock::System, crate::Opening { progress: Some(&progress), inherited: None })?)?;
    assert_eq!(told.into_inner(), [STEP_NAMES as u64, 2 * STEP_NAMES as u64, 2 * FILES].map(|done| (done, 2 * FILES)));
    Ok(())
}

#[test]
fn a_crash_between_steps_loses_nothing() -> Result<()> {
    let (old, mut half_done) = (old_device()?, 0);
    for requests in (0..).step_by(3) {
        let device = old.crash();
        device.cut_power_after(requests);
        let store = Store::open_on(device.clone(), with_merges(options())).map_err(Error::from);
        // Without threads nothing commits by itself, so each step is synced as the timer would.
        let migrated = store.and_then(|store| {
            begin(&store, read_header(&store, || 0)?)?;
            write_steps(&store, &|_| _ = store.sync())?;
            Volume::load(store, Clock::System, Default::default())?.close()
        });

        let device = device.crash();
        let reader = sim::open(device.clone(), options().read_only(true))?;
        let marks = reader.files().store.view().prefix([Family::Index as u8]).count() as u64;
        half_done += u32::from((1..2 * FILES).contains(&marks));
        assert_whole(&reader)?;
        let volume = sim::open(device, options())?;
        assert!(volume.migration_refusal().is_none());
        assert_whole(&volume)?;
        if migrated.is_ok() {
            break;
        }
    }
    assert!(half_done > 0);
    Ok(())
}

#[test]
fn a_volume_that_has_no_room_for_the_first_step_opens_and_grows() -> Result<()> {
    let (device, mut random) = (old_device()?, fastrand::Rng::with_seed(0));
    let store = Store::open_on(device.clone(), with_merges(options()))?;
    for key in 0u32.. {
        let (mut batch, mut noise) = (Batch::new(), [0; 4096]);
        random.fill(&mut noise);
        batch.put([&b"Z"[..], &key.to_be_bytes()].concat(), noise).allow(Need::Compaction);
        if store.write(batch).is_err() {
            break;
        }
    }
    store.close()?;

    let volume = sim::open(device.clone(), options())?;
    assert!(!has_begun(&volume.files().store.view())?);
    assert!(matches!(volume.write_file("new", b""), Err(Error::NotMigrated(1..))));
    assert_whole(&volume)?;
    device.enlarge(32 << 20);
    volume.grow(32 << 20)?;
    volume.write_file("new", b"")?;
    assert_whole(&volume)
}
