//! Jobs outlive the server that started them.

use super::*;

#[test]
fn a_job_goes_on_in_its_own_copy_and_is_cleared_away_by_the_new_server() {
    let script = r#"
        used() { pandofs sync --reclaim .; df --output=used -BM . | tr -dc 0-9; }; before=$(used)
        for way in --limit=12M '--limit=12M --no-reuse'; do
            start $way base; pandofs restart .; pandofs restart .
            fails 1 mv base moved 2> /dev/null
            resume 'cat file; dd if=work iflag=direct bs=1M status=none | wc -c; head -c 8M /dev/urandom 2>&1 > more | grep -c quota'
            pandofs run $way base -- ls base; [[ ! -e /proc/$daemon ]]
        done
        start base; pandofs restart .; pandofs rm --force base; fails 125 wait $run
        eventually '(($(used) <= before + 1))'"#;
    expect(script, &"job\n8388608\n1\nfile\n".repeat(2)).inspect(Mounted::check);
}

#[test]
fn work_that_is_to_be_merged_arrives() {
    let script = "start --merge base; pandofs restart .; resume 'echo more >> file'; cat base/file; ls";
    expect(script, "job\nmore\nbase\n").inspect(Mounted::check);
}

#[test]
fn a_job_within_a_job_can_restart_the_server_itself() {
    let script = r#"
        mkdir base/inner; echo real > base/inner/file
        pandofs run base -- sh -ec 'echo outer > base/inner/file
            for way in --no-reuse --limit=1G; do
                pandofs run $way base/inner -- sh -ec "echo inner >> base/inner/file; pandofs restart .; cat base/inner/file"
            done
            cat base/inner/file'
        cat base/inner/file"#;
    expect(script, "outer\ninner\nouter\ninner\nouter\nreal\n").inspect(Mounted::check);
}

#[test]
fn jobs_still_end_with_the_new_server() {
    let script = r#"
        start base; pandofs restart .
        kill -9 "$(pandofs info . | grep -Po 'process \K\d+')"; fails 125 wait $run; [[ ! -e /proc/$daemon ]] && echo gone"#;
    let Some(volume) = expect(script, "gone\n") else { return };
    volume.remount();
    assert!(volume.used_bytes() < 4 << 20);
    volume.check();
}

#[test]
fn a_kept_branch_keeps_its_limit_and_is_reset_and_merged_under_its_job() {
    let script = r#"
        pandofs run base -- true; start --keep kept --limit 12M base; pandofs restart .
        pandofs merge --exclude work kept; cat base/file; pandofs run base -- cat base/file; pandofs restart .; pandofs reset kept
        resume 'ls; head -c 16M /dev/urandom 2>&1 > more | grep -c quota'"#;
    expect(script, "job\njob\nfile\n1\n").inspect(Mounted::check);
}
