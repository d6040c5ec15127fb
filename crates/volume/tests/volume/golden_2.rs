//! Images of format 2 stay readable and writable. The `samples_2` module tells what they hold.

use std::fmt::Write;
use std::fs;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{
    BranchTerms, Entry, Flags, LocalTime, NodeId, Occupants, Provenance, SnapshotSource, Timestamp, Volume,
};

use crate::golden::{self, assert_can_be_changed_and_emptied, assert_reads_as, open};
use crate::samples_2::{LISTING, RESERVED_BYTES, STATES, USERS, merge_job, path_of};
use crate::support::*;

fn image(state: &str) -> Vec<u8> {
    zstd::decode_all(fs::File::open(path_of(state)).unwrap()).unwrap()
}

/// What format 1 could hold of a volume, and then all that format 2 added, as text.
pub(crate) fn listing(volume: &Volume) -> String {
    let mut text = golden::listing(volume);
    describe_additions(&mut text, volume).unwrap();
    text
}

fn time(time: Timestamp) -> String {
    format!("{}.{:09}", time.seconds, time.nanoseconds)
}

fn describe_additions(out: &mut String, volume: &Volume) -> std::fmt::Result {
    let (info, scrub, view) = (volume.info(), volume.last_scrub().unwrap().unwrap(), volume.view());
    writeln!(out, "volume {:032x} label {}", info.id, info.label)?;
    writeln!(out, "scrubbed {} mendable {} problems {}", time(scrub.ended), scrub.mendable, scrub.problems)?;
    let root = view.tree("/").unwrap();
    for names in root.links().unwrap() {
        writeln!(
            out,
            "one file: {}",
            Vec::from_iter(names.iter().map(|name| format!("/{}", name.display()))).join(", ")
        )?;
    }
    root.walk().try_for_each(|entry| describe_entry(out, volume, &entry.unwrap()))?;

    for clone in view.clones("/").unwrap() {
        let Some(Provenance { source: SnapshotSource { host, path, volume }, serial, taken }) = clone.provenance else {
            continue;
        };
        let LocalTime { time: moment, utc_offset_seconds } = taken;
        writeln!(out, "snapshot {} of {} on {host} in {volume:032x}", clone.path.display(), path.display())?;
        writeln!(out, "  serial {serial} taken {} at UTC{utc_offset_seconds:+} seconds", time(moment))?;
        clone.pushed_to.iter().try_for_each(|bucket| writeln!(out, "  pushed to {bucket}"))?;
    }

    let mut branches = volume.branches().unwrap();
    branches.sort_by(|one, other| one.path.cmp(&other.path));
    for branch in branches {
        let BranchTerms { limit_bytes, expires, labels } = branch.terms;
        writeln!(out, "branch {} of {}", branch.path.display(), branch.source.display())?;
        limit_bytes.iter().try_for_each(|bytes| writeln!(out, "  limit {bytes}"))?;
        expires.iter().try_for_each(|moment| writeln!(out, "  expires {}", time(*moment)))?;
        labels.iter().try_for_each(|(key, text)| writeln!(out, "  label {key}={text}"))?;
        let [start, _] = with_node(volume, branch.path.to_str().unwrap(), |root| volume.branch_trees(root)).unwrap();
        for entry in start.walk().skip(1).map(Result::unwrap) {
            let bytes = contents(&start, &entry).unwrap();
            writeln!(out, "  its start has {}: {}", entry.path.display(), bytes.escape_ascii())?;
        }
    }
    Ok(())
}

fn describe_entry(out: &mut String, volume: &Volume, entry: &Entry) -> std::fmt::Result {
    let (path, Flags { immutable, append_only }) = (entry.path.to_str().unwrap(), entry.attributes.flags);
    for (is_set, flag) in [(immutable, "immutable"), (append_only, "append-only")] {
        if is_set {
            writeln!(out, "{flag} /{path}")?;
        }
    }
    for user in USERS {
        if with_node(volume, path, |node| Ok(volume.granted_directory(node, user)? == Some(node))).unwrap() {
            writeln!(out, "grant to {user} of /{path}")?;
        }
    }
    if path == "clone" {
        writeln!(out, "short inode {:x} for /{path}", volume.short_number(NodeId(entry.attributes.inode)))?;
    }
    Ok(())
}

#[track_caller]
fn assert_as_listed(volume: &Volume, state: &str) {
    assert_reads_as(volume, &listing(volume), LISTING, state);
}

#[test]
fn the_samples_of_format_2_are_read_in_full() {
    for state in STATES {
        let device = SimDevice::from_bytes(image(state), 0);
        let volume = sim::open(device.clone(), stepped().read_only(true)).unwrap();
        assert_eq!(volume.info().format_version, 2);
        assert_as_listed(&volume, state);
        assert_eq!(device.counts().writes, 0);
    }
}

#[test]
fn the_samples_of_format_2_can_be_swept_changed_and_emptied() {
    for state in STATES {
        let (device, volume) = open(&image(state));
        assert_as_listed(&volume, state);
        volume.reclaim().unwrap();
        let volume = reopen(&device, volume);
        assert_as_listed(&volume, state);

        assert_can_be_changed_and_emptied(&volume);
    }
}

#[test]
fn the_branch_in_the_samples_knows_how_far_it_was_merged_into_each_tree() {
    const OURS: &[u8] = b"from the job";
    const THEIRS: &[u8] = b"changed since the merge";
    let outcomes = [("base", [OURS, THEIRS, OURS]), ("other", [THEIRS, OURS, OURS]), ("untouched", [OURS, OURS, OURS])];
    for state in STATES {
        let (_, volume) = open(&image(state));
        for (target, expected) in outcomes {
            merge_job(&volume, target).unwrap();
            let found = ["first", "second", "third"].map(|name| volume.read_file(format!("{target}/{name}")).unwrap());
            assert_eq!(found, expected, "{state}, {target}");
        }
    }
}

#[test]
fn the_branch_in_the_samples_knows_what_a_reset_means_for_each_tree() {
    for state in STATES {
        let (_, volume) = open(&image(state));
        with_node(&volume, "job", |job| volume.reset(job, None, Occupants::NONE)).unwrap();
        for (target, has_third) in [("other", false), ("later", true), ("untouched", false)] {
            merge_job(&volume, target).unwrap();
            let found = ["second", "third"].map(|name| volume.metadata(format!("{target}/{name}")).is_ok());
            assert_eq!(found, [true, has_third], "{state}, {target}");
        }
    }
}

#[test]
fn the_reservation_in_the_samples_holds() {
    for state in STATES {
        let (_, volume) = open(&image(state));
        cram(&volume, "filler");
        let write =
            |path| with_node(&volume, path, |file| volume.write(file, 4 * KIB, &noise(0, RESERVED_BYTES), KEEP));
        assert!(!fits(write("clone/reserved")) && fits(write("work/reserved")), "{state}");
    }
}

#[test]
fn the_sample_of_format_2_that_crashed_needs_its_log() {
    for state in STATES {
        let mut image = image(state);
        image[MIB as usize..][..256 * KIB as usize].fill(0);
        assert_eq!(open(&image).1.metadata("logged").is_ok(), state == "closed");
    }
}
