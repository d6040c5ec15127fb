//! The space of trees that were in use when they were removed.

use crate::common::*;

/// `holds` prints whether the big file's space is taken. `frees` waits until it is not, and asks for nothing.
const HELPERS: &str = r#"
    used() { pandofs info --json "$top" | grep -Po 'used_bytes":\K\d+'; }
    holds() { pandofs sync --reclaim "$top"; (($(used) > 16 << 20)) && echo held || echo free; }
    frees() { for _ in {1..1200}; do (($(used) > 16 << 20)) || return 0; sleep 0.05; done; return 1; }
    fill() { head -c 20M /dev/urandom > "$1"; sync "$1"; }
    top=$PWD; mkdir -p tree/inner; echo text > tree/inner/small
"#;

/// The volume has room for one big file.
#[track_caller]
fn expect(script: &str, output: &str) {
    let Some(mount) = Mounted::with(&["--size", "64M"], &[]) else { return };
    assert_eq!(shell(&mount.directory, &format!("{HELPERS}{script}")), output);
    mount.check();
}

#[test]
fn it_comes_back_by_itself_when_the_last_file_is_closed() {
    expect("fill tree/big; exec 3< tree/inner/small; pandofs rm tree; cat <&3; exec 3<&-; frees", "text\n");
}

#[test]
fn it_stays_while_a_process_is_inside_and_goes_whatever_that_has_looked_up() {
    let script = r#"
        for place in tree tree/inner; do
            mkdir -p tree/inner; fill tree/big; touch $place/found
            cd $place; pandofs rm "$top/tree"; holds
            test -e found; test ! -e absent
            cd "$top"; holds
        done"#;
    expect(script, "held\nfree\nheld\nfree\n");
}

#[test]
fn a_write_that_needs_it_gets_it() {
    let script = "fill tree/big; exec 3< tree/inner/small; pandofs rm tree/inner tree; exec 3<&-; fill other; ls";
    expect(script, "other\n");
}

#[test]
fn a_snapshot_that_a_rollback_keeps_does_not_hold_the_replaced_tree() {
    let script = r#"
        for tree in "$top/tree" "$top"; do
            pandofs clone --read-only "$tree" "$tree/old"; fill "$tree/big"
            cd "$tree/old"; pandofs clone --replace . "$tree"; holds; [[ $(/bin/pwd) == "$tree/old" ]]
        done"#;
    expect(script, "free\nfree\n");
}

#[test]
fn a_hard_link_from_outside_does_not_hold_it() {
    let script = "
        fill tree/big; ln tree/inner/small outside; exec 3< outside; pandofs rm tree; holds
        cat <&3; stat -c %h outside";
    expect(script, "free\ntext\n1\n");
}

#[test]
fn it_comes_back_after_a_restart() {
    let script = r#"
        fill tree/big; cd tree; pandofs rm "$top/tree"; test -e inner/small; test ! -e absent
        pandofs restart "$top"; cat inner/small; cd "$top"; frees"#;
    expect(script, "text\n");
}

#[test]
fn the_copy_of_a_job_goes_when_an_outsider_lets_go_of_it() {
    let script = r#"
        mkfifo ../ready ../go; export notes=$top/..
        pandofs run --no-reuse tree -- bash -c 'head -c 20M /dev/urandom > tree/big; echo $$ > $notes/ready; cat $notes/go' &
        exec 3< "/proc/$(cat ../ready)/root$top/tree/inner/small"; : > ../go; wait $!
        holds > /dev/null; exec 3<&-; holds"#;
    expect(script, "free\n");
}
