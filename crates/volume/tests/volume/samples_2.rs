//! Makes the sample images of format 2: one volume with all that this format added, as a crash and a close leave it.

use std::fs;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{
    Allocate, BranchTerms, Compression, Flags, LocalTime, MergeOptions, Merged, NodeId, NodePath, Occupants, Result,
    SetXattr, Stage, Timestamp, Volume,
};

use crate::golden_2::listing;
use crate::samples::text;
use crate::support::*;

pub(crate) const LISTING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-2.txt");
pub(crate) const STATES: [&str; 2] = ["crashed", "closed"];
/// Those who have grants.
pub(crate) const USERS: [u32; 2] = [1000, u32::MAX - 1];
/// What `work/reserved` has set aside, from its second block on.
pub(crate) const RESERVED_BYTES: u64 = 512 * KIB;

pub(crate) fn path_of(state: &str) -> String {
    format!("{}/tests/samples/format-2-{state}.img.zst", env!("CARGO_MANIFEST_DIR"))
}

#[test]
#[ignore = "makes the samples if they are missing; those of a released format must never change"]
fn make_the_samples() -> Result<()> {
    if fs::exists(LISTING).unwrap() {
        return Ok(());
    }
    let device = SimDevice::new(16 * MIB, 0);
    let save = |state| fs::write(path_of(state), zstd::encode_all(&device.bytes()[..], 19).unwrap()).unwrap();
    let volume = sim::create(device.clone(), small(0).compression(Compression::Lz4).label("Bücher 2"))?;
    make_files(&volume)?;
    make_snapshots(&volume)?;
    make_branches(&volume)?;
    let _stage = make_what_is_hidden(&volume)?;
    make_what_is_logged(&volume)?;
    save("crashed");
    // The listing comes from the volume that wrote the images, and so owes nothing to the code that opens one.
    let listed = listing(&volume);
    volume.close()?;
    save("closed");
    fs::write(LISTING, listed).unwrap();
    Ok(())
}

/// Merges the branch `job`, and insists that nothing conflicts.
pub(crate) fn merge_job(volume: &Volume, target: &str) -> Result<()> {
    let options = MergeOptions { is_into_other: target != "base", ..MergeOptions::default() };
    let merge = |job, target| volume.merge((job, target), options, Occupants::NONE);
    let merged = with_node(volume, "job", |job| with_node(volume, target, |target| merge(job, target)))?;
    assert!(matches!(merged, Merged::Done(_)), "{target}: {merged:?}");
    Ok(())
}

fn set_flags(volume: &Volume, path: &str, flags: Flags) -> Result<()> {
    with_node(volume, path, |node| volume.set_flags(node, flags))
}

fn grant(volume: &Volume, path: &str, user: u32) -> Result<()> {
    with_node(volume, path, |node| volume.set_grant(node, user, true))
}

fn make_files(volume: &Volume) -> Result<()> {
    ["work/deep/er", "work/snapshots", "cache"].into_iter().try_for_each(|path| volume.create_directories(path))?;
    volume.write_file("work/linked", &text("linked", 9000))?;
    link(volume, "work/linked", "work/deep/er/linked")?;
    link(volume, "work/linked", "cache/linked")?;
    volume.write_file("cache/outsider", b"in the scope of each clone, with no name there")?;
    link(volume, "cache/outsider", "cache/outsider again")?;

    volume.write_file("work/immutable", b"stays")?;
    set_flags(volume, "work/immutable", Flags { immutable: true, append_only: false })?;
    set_flags(volume, "work/deep", Flags { immutable: false, append_only: true })?;
    volume.write_file("work/reserved", b"")?;
    let reserve = Allocate::Reserve { keep_size: true };
    with_node(volume, "work/reserved", |file| volume.allocate(file, 0, 4 * KIB + RESERVED_BYTES, reserve, KEEP))?;
    patch(volume, "work/reserved", 0, b"drawn");
    volume.write_file("work/restated", b"")?;
    with_node(volume, "work/restated", |file| volume.set_xattr(file, "user.kept", b"\0\xff", SetXattr::Any, KEEP))?;
    grant(volume, "cache", USERS[0])?;
    settle(volume);
    Ok(())
}

fn make_snapshots(volume: &Volume) -> Result<()> {
    for (number, utc_offset_seconds) in [(1, -18_000), (2, 3600)] {
        let name = NodePath::from_root(format!("work/snapshots/{number}"));
        let taken =
            LocalTime { time: Timestamp { seconds: 1_800_000_000 + number, nanoseconds: 5 }, utc_offset_seconds };
        volume.take_snapshot(&NodePath::from_root("work"), &name, "hôte", taken)?;
        patch(volume, "work/linked", 4090, &text("changed", 10 * number as u64));
    }
    note_push(volume, "work/snapshots/1", "s3://first/prefix")?;

    // This keeps both snapshots. Its links then lead to two scopes, and into its own from outside.
    volume.clone_tree("work", "clone", CLONE)?;
    link(volume, "cache/outsider", "clone/borrowed")?;
    link(volume, "clone/linked", "cache/lent")?;
    // Another number takes the index that the clone's would get, so only its key can tell which it has.
    let inode = volume.metadata("clone")?.inode;
    [inode ^ 1 << 63, inode].into_iter().for_each(|inode| _ = volume.short_number(NodeId(inode)));
    settle(volume);
    Ok(())
}

fn note_push(volume: &Volume, snapshot: &str, bucket: &str) -> Result<()> {
    let identity = volume.view().clones(snapshot)?[0].identity.unwrap();
    volume.note_push(&NodePath::from_root(snapshot), identity, bucket)
}

/// `job` gets a start for its source, one each for `other` and `later`, and one for all the rest, such as `untouched`.
fn make_branches(volume: &Volume) -> Result<()> {
    volume.create_directories("source")?;
    volume.write_file("source/first", b"start")?;
    link(volume, "source/first", "source/first again")?;
    ["other", "later", "untouched"]
        .into_iter()
        .try_for_each(|name| volume.clone_tree("source", name, CLONE).map(drop))?;
    let [source, job, layer, finished] = ["source", "job", "layer", "finished"].map(NodePath::from_root);
    let terms = BranchTerms {
        limit_bytes: Some(5 << 30),
        expires: Some(Timestamp { seconds: 4_000_000_000, nanoseconds: 7 }),
        labels: [("empty", ""), ("owner", "Zoë")].map(|(key, text)| (key.into(), text.into())).into(),
    };
    volume.branch(&[(source.clone(), job), (source, layer.clone())], &terms)?;
    volume.rename_path("source", "base")?;

    for (name, target) in [("first", "other"), ("second", "base")] {
        volume.write_file(format!("job/{name}"), b"from the job")?;
        merge_job(volume, target)?;
        volume.write_file(format!("{target}/{name}"), b"changed since the merge")?;
    }
    volume.write_file("job/third", b"from the job")?;
    merge_job(volume, "later")?;
    volume.write_file("layer/added", b"in a layer")?;
    volume.finish_branch(&layer, &finished, &BranchTerms::default())?;
    settle(volume);
    Ok(())
}

/// Every kind of hidden place, and litter that no sweep has seen. The stage and the nodes stay in use.
fn make_what_is_hidden(volume: &Volume) -> Result<Stage> {
    volume.clone_tree("cache", "erased", CLONE)?;
    volume.remove_tree("erased")?;
    volume.create_directories("removed")?;
    link(volume, "work/linked", "removed/linked")?;
    volume.resolve("removed")?;
    volume.remove_tree("removed")?;
    let terms = BranchTerms { limit_bytes: Some(MIB), ..BranchTerms::default() };
    with_node(volume, "base", |base| volume.clone_out_of_sight(&[base], Some(&terms)))?;
    let stage = volume.stage_from("work")?;

    // A checkpoint holds this upsert above the leaves.
    chmod(volume, "clone/restated", 0o400)?;
    volume.seal()?;
    // A commit of this size is a checkpoint.
    volume.write_file("large", &text("large", 40 * KIB))?;
    volume.sync()?;
    Ok(stage)
}

fn make_what_is_logged(volume: &Volume) -> Result<()> {
    volume.create_directories("logged")?;
    link(volume, "clone/linked", "logged/linked")?;
    grant(volume, "logged", USERS[1])?;
    chmod(volume, "work/restated", 0o600)?;
    note_push(volume, "work/snapshots/1", "s3://second")?;
    let mut report = volume.check()?;
    report.mendable = 3;
    volume.note_scrub(&report);
    volume.sync()
}
