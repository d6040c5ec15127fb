//! `snapshot` and `prune` in directories. The tests beside the rules cover calendars and clocks.

use std::fs::File;

use serde_json::json;

use super::*;

/// `take TREE DIR NAME` takes a snapshot and renames it, so that a test can know it.
const TAKE: &str = r#"take() { mv "$(pandofs snapshot "$1" "$2")" "$2/$3"; }"#;

fn script(mount: &Mounted, commands: &str) -> String {
    shell(&mount.directory, &format!("{TAKE}\n{commands}"))
}

#[test]
fn a_snapshot_is_named_for_the_time_and_remembers_the_local_one() {
    let image = Image::new();
    let take =
        || pandofs!("snapshot", "--host=web", image.tree(""), image.tree("a/b")).env("TZ", "IST-5:30").succeeds();
    let paths = [take(), take(), take()];
    let listing = pandofs!("list", "--json", image.path).json();
    let uuid = &pandofs!("info", "--json", image.path).json()["uuid"];
    assert_eq!(listing["clones"].as_array().unwrap().len(), 3);
    for (path, row) in paths.iter().zip(listing["clones"].as_array().unwrap()) {
        let seconds = row["provenance"]["taken_unix_seconds"].as_i64().unwrap();
        let name = shell("/", &format!("date -ud @{seconds} +%Y-%m-%dT%H-%M-%SZ"));
        assert!(row["path"] == path.trim_end() && path.contains(&format!(":/a/b/{}", name.trim_end())), "{path}");
        let expected = json!({
            "host": "web", "volume_uuid": uuid, "source": "/", "taken_unix_seconds": seconds, "utc_offset_seconds": 19_800,
        });
        assert_eq!(row["provenance"], expected);
    }

    let report = pandofs!("prune", "--json", "--dry-run", "--keep-last=5", image.tree("a/b")).json();
    let provenance = json!({
        "host": "string", "volume_uuid": "string", "source": "string", "taken_unix_seconds": "integer",
        "utc_offset_seconds": "integer",
    });
    let row = json!({ "path": "string", "provenance": provenance, "keep": "bool", "reasons": ["string"] });
    assert_form(&report, &json!({ "snapshots": [row], "freed_bytes": "integer" }));
    assert_eq!(pandofs!("prune", "--keep-last=1", image.tree("a/b")).succeeds(), "");
    assert_eq!(pandofs!("list", "--json", image.path).json()["clones"][0]["path"], paths[2].trim_end());
    assert_form(&pandofs!("snapshot", "--json", image.tree(""), image.tree("a")).json(), &json!({ "path": "string" }));
    image.check();
}

#[test]
fn prune_takes_only_old_snapshots_that_snapshot_made_in_that_directory() {
    let Some(mount) = Mounted::new() else { return };
    script(
        &mount,
        "mkdir a b s s/plain; touch s/file
        take a s a1; take b s b1; take a s a2; take b s b2; take a s a3; take a s/deeper old; take a s/deeper new
        pandofs clone --read-only a s/2020-01-01T00-00-00Z
        pandofs clone --read-only s/a1 s/pinned
        pandofs clone s/a1 s/writable
        pandofs branch s/a1 s/branch
        pandofs send s/pinned | pandofs receive s/received
        mv b renamed; take renamed s r1
        pandofs prune --keep-last 1 s",
    );
    let expected = "2020-01-01T00-00-00Z a3 b2 branch deeper file pinned plain r1 received writable";
    assert_eq!(names_in(mount.path("s")).join(" "), expected);
    assert_eq!(names_in(mount.path("s/deeper")), ["new", "old"]);
    mount.check();
}

#[test]
fn snapshots_inside_their_source_stay_one_series_through_rollbacks() {
    let Some(mount) = Mounted::new() else { return };
    let commands = "echo one > file; ln file link; take . s 1; echo two > file; take . s 2
        pandofs clone --replace s/1 .; take . s 3
        pandofs prune --keep-last 2 s; cat s/*/link; ls s/3/s";
    assert_eq!(script(&mount, commands), "two\none\n");
    mount.check();
}

#[test]
fn received_copies_are_pruned_by_the_order_in_which_they_were_taken() {
    let (Some(mount), there) = (Mounted::new(), Image::new()) else { return };
    let commands = format!(
        "mkdir a; for n in 1 2 3; do echo $n > a/file; take a s $n; done
        pandofs send s/3 | pandofs receive {0}:/3
        pandofs send --base s/3 s/2 | pandofs receive {0}:/2
        {{ pandofs send s/3; pandofs send --base s/3 s/1; }} | pandofs receive {0}:/1
        pandofs clone --read-only . all; pandofs send all | pandofs receive {0}:/all
        pandofs clone {0}:/all {0}:/restored
        pandofs prune --keep-last 2 {0}:/; pandofs prune --keep-last 1 {0}:/restored/s
        pandofs list {0} | tail -n +2 | cut -d ' ' -f 1 | cut -d : -f 2 | xargs",
        there.path.display()
    );
    assert_eq!(script(&mount, &commands), "/2 /3 /all /all/s/1 /all/s/2 /all/s/3 /restored /restored/s/3\n");
    there.check();
}

#[test]
fn bad_input_gets_a_clear_error_and_removes_nothing() {
    let Some(mount) = Mounted::new() else { return };
    script(&mount, "mkdir a; touch file; take a s 1; take a s 2");
    for (arguments, status, message) in [
        ("prune s", 2, "no rule keeps anything"),
        ("prune --keep-last 0 --keep-daily 0 s", 2, "no rule keeps anything"),
        ("prune --keep-last 1 --keep-daily -1 s", 2, "write a count"),
        ("prune --keep-last 1 --keep-daily 7d s", 2, "write a count"),
        ("prune --keep-last 1 --keep-last 2 s", 2, "multiple times"),
        ("prune --keep-last 1 s3://", 2, "s3://BUCKET"),
        ("prune --keep-last 1 s/1", 1, "name the directory that holds"),
        ("prune --keep-last 1 file", 1, "not a directory"),
        ("prune --keep-last 1 missing", 1, "missing: No such file"),
        ("prune --keep-last 1 ..", 1, "not in a pandofs mount"),
        ("snapshot missing new", 1, "missing: No such file"),
        ("snapshot a file", 1, "not a directory"),
        ("snapshot a s/1", 1, "snapshot"),
        ("snapshot a ../new", 1, "not in a pandofs mount"),
        ("snapshot a ../new/deeper", 1, "not in a pandofs mount"),
        ("snapshot .. ../new", 1, "not in a pandofs mount"),
        ("snapshot --host $(printf %256s | tr ' ' h) a s", 1, "255 bytes"),
    ] {
        assert_mentions(&shell_command(&mount.directory, &format!("pandofs {arguments}")).fails(status), &[message]);
    }
    assert_eq!(names_in(mount.path("s")), ["1", "2"]);
    assert!(!mount.path("new").exists() && !mount.outside("new").exists());
    assert_mentions(&pandofs!("prune", "--keep-last=1", mount.path("a")).fails(0), &["holds no snapshot"]);
}

#[test]
fn a_snapshot_stays_while_it_is_in_use() {
    let script = format!(
        "{TAKE}
        pandofs mount --create image mount; cd mount
        mkdir -p a/inner bound; touch a/file; for name in open covered bound job idle newest; do take a s $name; done
        exec 3< s/open/file; mount -t tmpfs none s/covered/inner; mount --bind s/bound bound
        mkfifo ../begun ../end; pandofs run s/job -- sh -c 'echo > ../begun; cat ../end' 3<&- & cat ../begun > /dev/null
        pandofs prune --verbose --keep-last 1 s | grep -c in-use; ls s | xargs
        exec 3<&-; umount s/covered/inner bound; : > ../end; wait $!
        pandofs prune --keep-last 1 s; ls s"
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "4\nbound covered job newest open\nnewest\n");
}

#[test]
fn a_guest_takes_and_prunes_snapshots_only_where_allowed() {
    let script = format!(
        "pandofs mount --create -o allow_other image mount
        mkdir -p mount/{{theirs/tree,ours}}; chmod 777 mount/{{theirs,ours}}
        pandofs allow $({AS_USER} id -u) mount/theirs
        for n in 1 2; do
            pandofs snapshot mount/theirs/tree mount/ours; {AS_USER} pandofs snapshot mount/theirs/tree mount/theirs/s
        done > /dev/null
        {AS_USER} pandofs prune --keep-last 1 mount/theirs/s
        for refused in 'prune --keep-last 1 mount/ours' 'snapshot mount/ours mount/theirs' 'snapshot mount/theirs mount/ours'; do
            {AS_USER} pandofs $refused 2>&1 | grep -o 'not permitted' || true
        done
        ls mount/theirs/s | wc -l; ls mount/ours | wc -l"
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "not permitted\n".repeat(3) + "1\n2\n");
}

#[test]
fn the_timer_gets_a_full_volume_going_again() {
    let Some(mount) = Mounted::with(&["--size", "100M"], &[]) else { return };
    let timer = |keep: &str| {
        let mut command = shell_command(&mount.directory, &format!("{} work", timer_script("snapshot")));
        command.env("DIRECTORY", &mount.directory).env("SNAPSHOTS", mount.path("a $b; 'c'\\")).env("KEEP", keep);
        command
    };
    for seed in 0..3 {
        std::fs::write(mount.path("file"), random_bytes(seed, 12 << 20)).unwrap();
        timer("--keep-last 3").succeeds();
    }
    let mut filler = File::create(mount.path("filler")).unwrap();
    for piece_bytes in [1 << 20, 4096, 1] {
        while std::io::Write::write_all(&mut filler, &random_bytes(9, piece_bytes)).is_ok() {}
    }
    assert_mentions(&timer("").fails(1), &["pandofs list --space", "no rule keeps anything"]);
    let report = pandofs!("prune", "--json", "--dry-run", "--keep-last=1", mount.path("a $b; 'c'\\")).json();
    assert!((24 << 20..25 << 20).contains(&report["freed_bytes"].as_u64().unwrap()), "{report}");
    assert_mentions(&pandofs!("list", "--space", mount.directory).succeeds(), &["EXCLUSIVE", "12."]);
    timer("--keep-last 1").fails(1);
    assert_mentions(&timer("--keep-last 1").succeeds(), &["Removed 1 snapshot and kept 1"]);
    drop(filler);
    mount.check();
}

#[test]
fn a_protected_directory_is_not_pruned() {
    let script = "pandofs mount --create image mount; cd mount; mkdir a; for n in 1 2; do pandofs snapshot a s; done > /dev/null
        for flag in i a; do chattr +$flag s; pandofs prune --keep-last 1 s 2>&1 | grep -c chattr || true; chattr -$flag s; done
        ls s | wc -l";
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "1\n1\n2\n");
}

#[test]
fn a_send_that_has_begun_is_whole_though_prune_removes_its_snapshot() {
    let Some(mount) = Mounted::new() else { return };
    let commands = r#"
        mkdir tree; head -c 24M /dev/urandom | tee tree/file > ../original; take tree snapshots old; rm tree/file; take tree snapshots new
        pandofs send snapshots/old | {
            dd bs=1 count=1 status=none; pandofs prune --keep-last 1 snapshots; head -c 24M /dev/urandom > other; sync other; cat
        } > ../stream
        ls snapshots; pandofs receive restored < ../stream; cmp restored/file ../original"#;
    assert_eq!(script(&mount, commands), "new\n");
    mount.check();
}
