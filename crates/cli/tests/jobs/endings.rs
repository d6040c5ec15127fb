//! However a job ends, its processes go, and its work is either all freed or all kept.

use super::*;

#[test]
fn a_job_that_is_killed_leaves_no_process_and_no_space() {
    let script = r#"
        used() { pandofs sync --reclaim .; df --output=used -BM . | tr -dc 0-9; }; before=$(used)
        for end in 'kill -9 $run' 'kill -9 $(pgrep -P $run)' 'resume true' 'pandofs rm --force base'; do
            start --limit 1G base; (($(used) >= before + 8)); eval "$end"; wait $run || true
            eventually '[[ ! -e /proc/$daemon ]]'; eventually '(($(used) <= before + 1))'; echo freed
        done"#;
    expect(script, &"freed\n".repeat(4)).inspect(Mounted::check);
}

#[test]
fn the_death_of_the_server_ends_jobs_and_leaves_only_the_work_that_was_to_be_kept() {
    let script = r#"
        start base; first=("$run" "$daemon"); start --merge base
        kill -9 "$(pandofs info . | grep -Po 'process \K\d+')"; fails 125 wait "${first[0]}"; fails 125 wait $run
        [[ ! -e /proc/${first[1]} && ! -e /proc/$daemon ]] && echo gone"#;
    let Some(volume) = expect(script, "gone\n") else { return };
    volume.remount();
    assert_eq!(
        shell(&volume.directory, "cat base/file base.job-*/file; pandofs list | grep -c branch"),
        "real\njob\n1\n"
    );
    assert!((8 << 20..12 << 20).contains(&volume.used_bytes()));
    volume.check();
}

#[test]
fn merged_work_arrives_and_other_work_stays_in_a_branch_that_is_named() {
    let script = r#"
        pandofs run --merge base -- sh -c 'echo one > base/file'; cat base/file; ls
        fails 3 pandofs run --merge base -- sh -c 'echo two > base/file; exit 3' 2> "$notes/error"
        cat base/file "$(grep -Po 'branch \K.*' "$notes/error")/file"; pandofs rm base.job-*
        start --merge base; echo three > base/file; fails 125 resume true; cat base/file base.job-*/file; pandofs rm base.job-*
        start --keep kept base; fails 1 pandofs rm kept; kill -9 $run; eventually '[[ ! -e /proc/$daemon ]]'
        pandofs run --in kept -- sh -c 'cat base/file; rm base/work'; pandofs diff kept || true
        mkdir other; pandofs run --keep both base other -- touch base/a other/b; ls both/base/a both/other/b"#;
    expect(script, "one\nbase\none\ntwo\nfile\nthree\njob\njob\nM file\nboth/base/a\nboth/other/b\n");
}

#[test]
fn a_merged_branch_that_cannot_be_removed_keeps_no_other_base_from_being_merged() {
    let script = r#"
        mkdir other; start --merge base other; mkfifo "$notes/hold"; exec 3<> "$notes/hold"
        pandofs run --in base.job-* -- sh -c 'touch "$0/in"; read _' "$notes" <&3 & visitor=$!; eventually '[[ -e $notes/in ]]'
        resume 'touch ../other/new'; echo >&3; wait $visitor; cat base/file; ls other; ls | cut -d- -f1 | xargs"#;
    expect(script, "job\nnew\nbase base.job other\n");
}
