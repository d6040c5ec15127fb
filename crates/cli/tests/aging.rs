//! `pandofs age`. The tests give it a command for making caches cold, so that it leaves the machine's alone.

use std::fs;

use serde_json::json;

use crate::common::*;

const HISTORY: &str = "
    git init -q history; cd history
    for n in {1..5}; do
        head -c 200000 /dev/urandom > file$n; rm -f file$((n - 3)); git add -A
        git -c user.name=test -c user.email=test@localhost commit -qm $n
    done
    cd ..";

#[test]
fn age_replays_a_history_and_writes_figures_and_a_plot() {
    let Some(mount) = Mounted::new() else { return };
    let script = format!(
        "{HISTORY}; pandofs age --json --pulls 4 --every 2 --output run.1 history mount/aging \
            --cold-command 'pandofs unmount mount && pandofs mount image mount'"
    );
    let report = shell_command(mount.outside(""), &script).json();
    let cost = json!({ "seconds": "real", "reads": "integer", "read_bytes": "integer", "disk_seconds": "real" });
    let samples = json!([{ "pulls": "integer", "aged": cost, "clean": cost }]);
    assert_form(&report, &json!({ "repository": "string", "directory": "string", "cold": "bool", "samples": samples }));
    assert_eq!(report["cold"], true);
    let samples = report["samples"].as_array().unwrap();
    assert_eq!(samples.iter().map(|sample| &sample["pulls"]).collect::<Vec<_>>(), [1, 2, 4]);
    for cost in [&samples[2]["aged"], &samples[2]["clean"]] {
        assert!(cost["read_bytes"].as_u64().unwrap() >= 1_000_000, "{cost}");
    }
    let written: serde_json::Value = serde_json::from_slice(&fs::read(mount.outside("run.1.json")).unwrap()).unwrap();
    assert_eq!(written, report);
    assert_mentions(&fs::read_to_string(mount.outside("run.1.svg")).unwrap(), &["<svg", "clean copy", "Cold grep"]);
    assert_eq!(shell(mount.path("aging"), "ls . aged"), ".:\naged\n\naged:\nfile3\nfile4\nfile5\n");
}

#[test]
fn age_says_when_it_cannot_make_the_cache_cold() {
    let script = format!(
        "mkdir memory; mount -t tmpfs none memory; {HISTORY}
        pandofs age --pulls 2 history memory/aging 2>&1; cat age.json; grep -o 'NOT cold' age.svg"
    );
    let Some(output) = isolated(&script) else { return };
    assert_mentions(&output, &["cannot make the caches cold", "PULLS", "\"cold\": false", "NOT cold"]);
    assert_mentions(&output, &["\"reads\": null", "\"read_bytes\": null", "\"disk_seconds\": null"]);
}

#[test]
fn age_refuses_what_is_no_repository_and_a_directory_in_use() {
    let scratch = tempfile::tempdir().unwrap();
    shell(&scratch, &format!("mkdir plain; {HISTORY}"));
    let refusal = |repository: &str, directory: &str| {
        let mut age = pandofs!("age", "--cold-command", "true", repository, directory);
        age.current_dir(&scratch).env("GIT_CEILING_DIRECTORIES", scratch.path()).fails(1)
    };
    assert_mentions(&refusal("plain", "new"), &["plain: ", "name a git repository"]);
    assert_mentions(&refusal("history", "history"), &["history: is not empty"]);
    assert_eq!(shell(&scratch, "ls"), "history\nplain\n");
}
