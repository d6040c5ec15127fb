//! `list --space`, and what `prune --dry-run` promises.

use std::time::Instant;

use pandofs_volume::{BranchTerms, CloneOptions, LocalTime, NodePath, Options, Timestamp, Volume};
use serde_json::json;

use super::*;

/// `put FILE MIB` writes data that does not compress.
const PUT: &str = r#"put() { head -c "$2"M /dev/urandom > "$1"; }"#;

fn script(mount: &Mounted, commands: &str) {
    shell(&mount.directory, &format!("{PUT}\n{commands}\npandofs sync --reclaim ."));
}

fn mebibytes(bytes: u64) -> u64 {
    (bytes + (1 << 19)) >> 20
}

/// Each tree's path, and what it alone holds and has added, in MiB.
fn spaces(mount: &Mounted) -> Vec<String> {
    let listing = pandofs!("list", "--space", "--json", mount.directory).json();
    let describe = |row: &serde_json::Value| {
        let path = Path::new(row["path"].as_str().unwrap()).strip_prefix(&mount.directory).unwrap().display();
        let size = |key: &str| row["space"][key].as_u64().map_or("-".into(), |bytes| mebibytes(bytes).to_string());
        format!("{path} {} {}", size("exclusive_bytes"), size("added_bytes"))
    };
    listing["clones"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_clone_has_added_what_was_written_in_it_whatever_its_origin_does() {
    let Some(mount) = Mounted::new() else { return };
    script(&mount, "mkdir a; put a/old 8; pandofs clone a b; pandofs branch a c; put b/new 4; put c/new 2");
    assert_eq!(spaces(&mount), ["b 4 4", "c 2 2"]);
    script(&mount, "pandofs clone b d; pandofs clone c/new b/inner; put d/more 1; rm a/old; put a/later 3");
    assert_eq!(spaces(&mount), ["b 0 6", "b/inner 0 0", "c 0 2", "d 1 1"]);
    script(&mount, "pandofs rm a b d; rm c/old");
    assert_eq!(spaces(&mount), ["c 10 2"], "the start of a branch goes with it");
    let exclusive_bytes = pandofs!("du", "--json", mount.path("c")).json()["total"]["exclusive_bytes"].as_u64();
    assert_eq!(exclusive_bytes.map(mebibytes), Some(10));
    let row = &pandofs!("list", "--space", "--json", mount.directory).json()["clones"][0];
    assert_form(&row["space"], &json!({ "exclusive_bytes": "integer", "added_bytes": "integer" }));
}

#[test]
fn snapshots_show_which_of_them_brought_the_space_in_and_a_dry_run_what_comes_back() {
    let Some(mount) = Mounted::new() else { return };
    script(
        &mount,
        r#"take() { mv "$(pandofs snapshot . s)" s/$1; }
        put kept 5; take 1; put both 8; ln both link; take 2; put one 2; cp kept copy; take 3; rm both link one; take 4"#,
    );
    // `cp` shares the data only where it uses copy_file_range.
    let found = spaces(&mount);
    assert!(
        found[..2] == ["s/1 0 0", "s/2 0 8"] && found[2].starts_with("s/3 2 ") && found[3] == "s/4 0 0",
        "{found:?}"
    );

    let (before, prune) = (mount.used_bytes(), || pandofs!("prune", "--keep-last=1", mount.path("s")));
    assert_mentions(&prune().arg("--dry-run").succeeds(), &["remove", "Would remove 3 snapshots, keep 1 and free 10."]);
    assert_eq!(names_in(mount.path("s")).len(), 4);
    prune().succeeds();
    assert_eq!(mebibytes(before - mount.used_bytes()), 10);
}

#[test]
fn a_clone_inside_its_origin_and_a_received_snapshot_are_measured_too() {
    let Some(mount) = Mounted::new() else { return };
    script(
        &mount,
        "put old 3; pandofs clone . job; put job/new 2; ln job/new job/link
        mkdir plain; put plain/file 1; pandofs clone --read-only plain gone
        pandofs send gone | pandofs receive received; pandofs rm gone",
    );
    assert_eq!(spaces(&mount), ["job 2 2", "received 1 -"]);
    script(&mount, "ln job/new outside");
    assert_eq!(spaces(&mount)[0], "job 0 0", "its origin has the file too");
}

#[test]
fn what_a_spare_shares_with_a_snapshot_is_still_the_snapshots_alone() {
    let Some(mount) = Mounted::new() else { return };
    let commands = r#"take() { mv "$(pandofs snapshot a s)" s/$1; }
        mkdir a; put a/plain 4; put a/linked 2; ln a/linked a/link; take 1
        pandofs run a -- true; pandofs run --limit 1G a -- true; sleep 1; rm a/*; take 2"#;
    shell(&mount.directory, &format!("{PUT}\n{commands}"));
    assert_eq!(spaces(&mount), ["s/1 6 0", "s/2 0 0"]);
    let du = pandofs!("du", "--json", mount.path("s/1")).json();
    let dry_run = pandofs!("prune", "--json", "--dry-run", "--keep-last=1", mount.path("s")).json();
    for bytes in [&du["total"]["exclusive_bytes"], &dry_run["freed_bytes"]] {
        assert_eq!(bytes.as_u64().map(mebibytes), Some(6));
    }
}

#[test]
fn hard_links_outside_its_source_add_nothing_to_a_snapshot() {
    let Some(mount) = Mounted::new() else { return };
    script(
        &mount,
        r#"take() { mv "$(pandofs snapshot a s)" s/$1; }; linked() { put $1 $2; ln $1 $1-link; }
        mkdir a b; linked a/first 1; take 1; linked b/other 8; linked a/second 2; take 2"#,
    );
    assert_eq!(spaces(&mount), ["s/1 0 0", "s/2 0 2"]);
}

/// Of every four trees, two are snapshots of `work`, one a clone and one a branch. Each brings one file of its own.
fn grow_trees(volume: &Volume, count: u64, file_bytes: usize) {
    let write = |path: String, seed| volume.write_file(path, &random_bytes(seed, file_bytes)).unwrap();
    ["work", "snapshots", "trees"].into_iter().for_each(|name| volume.create_directories(name).unwrap());
    (0..5000).for_each(|number| write(format!("work/{number}"), count + number));
    for number in 0..count {
        let (work, tree) = (NodePath::from_root("work"), format!("trees/{number}"));
        if number % 4 < 2 {
            write(format!("work/new-{number}"), number);
            let taken = LocalTime { time: Timestamp::now(), utc_offset_seconds: 0 };
            volume.take_snapshot(&work, &NodePath::from_root(format!("snapshots/{number:05}")), "host", taken).unwrap();
            continue;
        } else if number % 4 == 2 {
            volume.clone_tree("work", &tree, CloneOptions::new()).unwrap();
        } else {
            volume.branch(&[(work, NodePath::from_root(&tree))], &BranchTerms::default()).unwrap();
        }
        write(format!("{tree}/own"), number);
    }
}

#[test]
#[ignore = "makes 10,000 trees"]
fn soak_space_of_ten_thousand_trees() {
    const FILE_BYTES: u64 = 16 << 10;
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    grow_trees(&Volume::open(&mount.image, Options::default()).unwrap(), 10_000, FILE_BYTES as usize);
    mount.mount();
    let timed = |name: &str, mut command: std::process::Command| {
        let (start, output) = (Instant::now(), command.arg("--json").succeeds());
        println!("{name}: {:.2?}", start.elapsed());
        serde_json::from_str::<serde_json::Value>(&output).unwrap()
    };
    timed("list --space, just mounted", pandofs!("list", "--space", mount.directory));
    let listing = timed("list --space", pandofs!("list", "--space", mount.directory));
    let used_bytes = pandofs!("info", "--json", mount.directory).json()["space"]["used_bytes"].as_u64().unwrap();
    timed("list", pandofs!("list", mount.directory));
    timed("prune --dry-run", pandofs!("prune", "--dry-run", "--keep-last=1", mount.path("snapshots")));
    timed("prune", pandofs!("prune", "--keep-last=1", mount.path("snapshots")));
    assert_eq!(names_in(mount.path("snapshots")), ["09997"]);

    let rows = listing["clones"].as_array().unwrap();
    assert_eq!(rows.len(), 10_000);
    let (branches, clones): (Vec<_>, Vec<_>) = rows[5000..].iter().partition(|row| !row["branch"].is_null());
    let kinds = [("snapshots", Vec::from_iter(&rows[1..5000])), ("clones", clones), ("branches", branches)];
    for key in ["exclusive_bytes", "added_bytes"] {
        let mut total_bytes = 0;
        for (kind, rows) in &kinds {
            let mut sizes = Vec::from_iter(rows.iter().map(|row| row["space"][key].as_u64().unwrap()));
            sizes.sort_unstable();
            let [least, median, most] = [0, sizes.len() / 2, sizes.len() - 1].map(|at| sizes[at]);
            println!("{key} of {kind}: from {least} to {most}, with a median of {median}");
            assert!(least >= FILE_BYTES * 9 / 10 || (*kind, key) == ("snapshots", "exclusive_bytes"));
            total_bytes += sizes.iter().sum::<u64>();
        }
        println!("{key} of all: {total_bytes}, of {used_bytes} used");
        assert!(total_bytes < used_bytes || key == "added_bytes", "some bytes are exclusive to several trees");
    }
}
