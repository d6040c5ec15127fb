//! What the reporting commands say. Their JSON forms are pinned here, or beside the tests of the command.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::*;

#[test]
fn info_describes_a_volume_mounted_or_not() {
    let Some(mount) = Mounted::with(&["--size", "1.5GiB", "--compress", "zstd"], &[]) else { return };
    let mounted = pandofs!("info", "--json", mount.directory).json();
    let expected = json!({
        "image": "string", "id": "string", "uuid": "string", "label": null,
        "format_version": "integer", "compression": "string", "failure": null,
        "mount": { "directory": "string", "read_only": "bool", "server_pid": "integer", "server_version": "string" },
        "space": {
            "total_bytes": "integer", "used_bytes": "integer", "free_bytes": "integer", "reclaiming_bytes": "integer",
        },
        "tree": {
            "height": "integer", "nodes": "integer", "leaves": "integer", "runs": "integer", "max_layers": "integer",
        },
    });
    assert_form(&mounted, &expected);
    assert_eq!((&mounted["compression"], &mounted["format_version"]), (&json!("zstd"), &json!(2)));
    assert_eq!(mounted["image"], json!(mount.image));
    assert!((1400 << 20..=1536 << 20).contains(&mounted["space"]["total_bytes"].as_u64().unwrap()));
    assert_eq!(pandofs!("info", "--json", mount.image).json()["mount"]["directory"], json!(mount.directory));

    mount.unmount();
    let at_rest = pandofs!("info", "--json", mount.image).json();
    assert_eq!((&at_rest["mount"], &at_rest["id"]), (&Value::Null, &mounted["id"]));
    assert_mentions(&pandofs!("info", mount.image).succeeds(), &["not mounted", "zstd", "GiB"]);
    pandofs!("mount", "-o", "compress=none", mount.image, mount.directory).succeeds();
    assert_eq!(pandofs!("info", "--json", mount.directory).json()["compression"], "none");
}

#[test]
fn list_gives_paths_that_commands_accept() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a daily; pandofs clone a b; pandofs clone --read-only b daily/monday");
    let summary = |listing: Value| -> Vec<Value> {
        let clones = listing["clones"].as_array().unwrap().iter();
        clones.map(|clone| json!([clone["path"], clone["origin"], clone["read_only"]])).collect()
    };
    let listing = pandofs!("list", "--json").current_dir(mount.path("a")).json();
    let row = json!({
        "path": "string", "origin": "string", "read_only": "bool", "created_unix_seconds": "integer",
        "age_seconds": "integer", "branch": null, "provenance": null, "space": null,
    });
    assert_form(&listing, &json!({ "clones": [row] }));
    let snapshot = json!([mount.path("daily/monday"), mount.path("b"), true]);
    assert_eq!(summary(listing), [json!([mount.path("b"), mount.path("a"), false]), snapshot.clone()]);
    assert_eq!(summary(pandofs!("list", "--json", mount.path("daily")).json()), [snapshot]);
    assert_mentions(&pandofs!("list", mount.directory).succeeds(), &["ORIGIN", "monday  snapshot"]);

    mount.unmount();
    let offline = summary(pandofs!("list", "--json", mount.image).json());
    assert_eq!(offline[0], json!([mount.offline("b"), mount.offline("a"), false]));
    assert_mentions(&pandofs!("list", mount.offline("absent")).fails(1), &["image:/absent"]);
}

#[test]
fn diff_names_what_was_added_removed_and_changed() {
    let Some(mount) = Mounted::new() else { return };
    let script = "
        mkdir -p a/{gone,same}; touch a/{gone/file,same/file,mode}; echo one > a/text
        pandofs clone a b; pandofs diff a b; pandofs diff --json a b
        rm -r b/gone; chmod +x b/mode; echo two > b/text; touch -r a/text b/text";
    assert_eq!(shell(&mount.directory, script), "{\"changes\":[]}\n");
    fs::write(mount.path(OsStr::from_bytes(b"b/new\n\xff")), "").unwrap();
    let diff = |options: &[&str]| pandofs!("diff", mount.path("a"), mount.path("b")).args(options).exits(1).stdout;
    assert_eq!(String::from_utf8(diff(&[])).unwrap(), "D gone/\nD gone/file\nM mode\nA new\\n\\xff\nM text\n");
    assert_eq!(diff(&["--brief", "-z"]), b"D gone/\0M mode\0A new\n\xff\0M text\0");
    assert_eq!(diff(&["--quiet"]), b"");
    let expected = json!({ "changes": [
        { "change": "removed", "path": "gone", "kind": "directory" },
        { "change": "changed", "path": "mode", "kind": "file" },
        { "change": "added", "path": "new\n\\xff", "kind": "file" },
        { "change": "changed", "path": "text", "kind": "file" },
    ]});
    assert_eq!(pandofs!("diff", "--json", "--brief", mount.path("a"), mount.path("b")).json_with_status(1), expected);
}

#[test]
fn reports_spell_a_backslash_once_and_alike() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, r"mkdir a; pandofs clone a '\xff'");
    let spelled = format!(r"{}/\x5cxff", mount.directory.display());
    assert_eq!(pandofs!("list", "--json", mount.directory).json()["clones"][0]["path"], spelled);
    assert_mentions(&shell(&mount.directory, "pandofs list"), &[&spelled]);
    assert_mentions(&shell(&mount.directory, r"pandofs du '\xff'"), &[r"\x5cxff"]);
}

#[test]
fn diff_tells_trouble_from_differences() {
    let (image, other) = (Image::new(), Image::new());
    for second in [image.tree("missing"), other.tree(""), image.outside("missing")] {
        assert_mentions(&pandofs!("diff", image.tree(""), second).fails(2), &["pandofs: "]);
    }
}

#[test]
fn diff_has_a_word_for_every_kind_of_file() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a b b/1; touch b/2; ln -s 2 b/3; mkfifo b/4");
    UnixListener::bind(mount.path("b/5")).unwrap();
    let mut kinds = vec!["directory", "file", "symlink", "fifo", "socket"];
    if is_root() {
        shell(&mount.directory, "mknod b/6 c 1 3; mknod b/7 b 7 0");
        kinds.extend(["character_device", "block_device"]);
    }
    let report = pandofs!("diff", "--json", mount.path("a"), mount.path("b")).json_with_status(1);
    assert_form(&report, &json!({ "changes": [{ "change": "string", "path": "string", "kind": "string" }] }));
    assert_eq!(report["changes"].as_array().unwrap().iter().map(|it| &it["kind"]).collect::<Vec<_>>(), kinds);
}

#[test]
fn import_and_export_say_what_they_moved() {
    let image = Image::new();
    // What follows the end of an archive is worth a warning.
    shell(image.outside(""), "mkdir source; echo text > source/file; tar -C source -cf one .; cat one one > two");
    let imported = pandofs!("import", "--json", "--read-only", image.outside("two"), image.tree("tree")).json();
    assert_form(
        &imported,
        &json!({ "entries": "integer", "data_bytes": "integer", "reused_layers": "integer", "warnings": ["string"] }),
    );
    assert_eq!((&imported["entries"], &imported["data_bytes"]), (&json!(2), &json!(5)));
    assert_eq!(pandofs!("list", "--json", image.path).json()["clones"][0].get("origin"), Some(&Value::Null));
    let exported = pandofs!("export", "--json", image.tree("tree"), image.outside("tree.tar")).json();
    assert_eq!(exported, json!({ "entries": 2, "data_bytes": 5, "warnings": [] }));
}

#[test]
fn export_lists_what_it_could_not_keep() {
    let script = format!(
        "mkdir source; touch source/file; pandofs mkfs image; pandofs import source image:/tree; chmod a+r image
        {AS_USER} pandofs export --json image:/tree copy"
    );
    let Some(output) = isolated(&script) else { return };
    let expected = json!({ "entries": "integer", "data_bytes": "integer", "warnings": ["string"] });
    assert_form(&serde_json::from_str(&output).unwrap(), &expected);
}

#[test]
fn a_reader_that_leaves_early_gets_no_complaint_and_holds_nothing_up() {
    let Some(mount) = Mounted::new() else { return };
    let script = r#"
        long=$(printf 'n%.0s' {1..250}); deep=b/$long/$long/$long/$long/$long/$long/$long/$long
        mkdir -p a $deep; (cd $deep && touch {1..3000})
        { pandofs diff a b 2>&3 || true; } 3>&2 | head -c 1"#;
    let output = shell_command(&mount.directory, script).exits(0);
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"A"[..], &b""[..]));
    mount.check();
}

#[test]
fn work_that_takes_a_while_shows_progress_on_a_terminal_only() {
    let Some(mount) = Mounted::new() else { return };
    // The pause stands for a slow scan. `script` gives the command a terminal.
    let script = r#"
        git init -q history; git -C history -c user.name=test -c user.email=test@localhost commit -qm 1 --allow-empty
        age="pandofs age --cold-command 'sleep 0.5' history"
        TERM=xterm script -qec "stty cols 80 rows 24; $age mount/one" /dev/null; eval "$age mount/two > /dev/null""#;
    let output = shell_command(mount.outside(""), script).exits(0);
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &["Aging", " of 1 pulls"]);
    assert_eq!(output.stderr, b"");
}

#[test]
fn du_tells_what_removal_would_free() {
    const MIB: u64 = 1 << 20;
    let Some(mount) = Mounted::new() else { return };
    let script = "
        mkdir a; head -c 24M /dev/urandom > a/shared; pandofs clone a b; head -c 8M /dev/urandom > b/own
        pandofs sync --reclaim .";
    shell(&mount.directory, script);
    let report = pandofs!("du", "--json", "a", "b", "b/own").current_dir(&mount.directory).json();
    let total = json!({
        "apparent_bytes": "integer", "exclusive_bytes": "integer", "files": "integer", "directories": "integer",
    });
    let mut row = total.clone();
    row["path"] = "string".into();
    assert_form(&report, &json!({ "paths": [row], "total": total }));
    let mebibytes = |usage: &Value| ["apparent_bytes", "exclusive_bytes"].map(|key| usage[key].as_u64().unwrap() / MIB);
    assert!(matches!(mebibytes(&report["paths"][0]), [24, 0]), "{report}");
    assert!(matches!(mebibytes(&report["paths"][1]), [32, 7..=8]), "{report}");
    assert!(matches!(mebibytes(&report["total"]), [56, 31..=33]), "{report}");
    assert_mentions(&shell(&mount.directory, "pandofs du a b"), &["EXCLUSIVE", "24.0 MiB", "total"]);
}

#[test]
fn stats_counts_requests_and_traffic() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir {1..7}; head -c 2M /dev/urandom > file; sync file");
    let stats = pandofs!("stats", "--json", mount.directory).json();
    let expected = json!({
        "requests": [{
            "kind": "string", "count": "integer", "errors": "integer", "total_nanoseconds": "integer",
            "p50_nanoseconds": "integer", "p99_nanoseconds": "integer", "max_nanoseconds": "integer",
        }],
        "cache": { "size_bytes": "integer", "hits": "integer", "misses": "integer" },
        "device": {
            "reads": "integer", "read_bytes": "integer", "writes": "integer", "written_bytes": "integer",
            "flushes": "integer",
        },
        "accepted_bytes": "integer", "write_amplification": "real", "merges": "integer", "backlog_bytes": "integer",
        "memory_bytes": "integer", "peak_memory_bytes": "integer",
    });
    assert_form(&stats, &expected);
    let mkdirs = |stats: &Value| {
        stats["requests"].as_array().unwrap().iter().find(|it| it["kind"] == "mkdir").map(|it| it["count"].clone())
    };
    assert_eq!(mkdirs(&stats), Some(json!(7)));
    assert!(stats["device"]["written_bytes"].as_u64().unwrap() >= 2 << 20);
    assert_mentions(&pandofs!("stats", mount.directory).succeeds(), &["P99", "mkdir", "write amplification"]);

    let mut watch = pandofs!("stats", "--watch", "--json", "--interval", "0.05", mount.directory);
    let mut watcher = watch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut counts = lines.map(|line| mkdirs(&serde_json::from_str(&line.unwrap()).unwrap()));
    assert_eq!((counts.next(), counts.next()), (Some(Some(json!(7))), Some(None)));
    mount.unmount();
    assert_eq!(watcher.wait().unwrap().code(), Some(1));

    pandofs!("mount", "-o", "ro", mount.image, mount.directory).succeeds();
    assert_eq!(pandofs!("stats", "--json", mount.directory).json().get("write_amplification"), Some(&Value::Null));
}

#[test]
fn check_scrub_and_salvage_report_on_a_sound_volume() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a; echo text > a/file");
    let expected = json!({
        "clean": "bool", "checked_bytes": "integer", "files": "integer", "directories": "integer",
        "mendable": "integer", "mended": "integer", "problems": [],
    });
    assert_form(&pandofs!("scrub", "--json", mount.directory).json(), &expected);
    mount.unmount();
    let checked = pandofs!("check", "--json", mount.image).json();
    assert_form(&checked, &expected);
    assert_eq!((&checked["clean"], &checked["files"]), (&json!(true), &json!(1)));
    let salvaged = pandofs!("salvage", "--json", mount.image, mount.outside("new")).json();
    assert_eq!(salvaged, json!({ "files": 1, "directories": checked["directories"], "copied_bytes": 5, "lost": [] }));
}
