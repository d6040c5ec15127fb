//! The commands for branches, as seen through a mount whose caches are warm.

use super::*;

#[test]
fn a_branch_is_compared_reset_and_merged_wherever_it_and_its_source_have_moved() {
    let script = r#"
        echo same > base/same; mkdir empty; pandofs branch base empty; mv empty branch; mv base source; echo moved on > source/new
        edit() { echo edited > branch/file; mkdir branch/made; touch branch/made/x; }
        edit; touch branch/same; fails 1 pandofs diff --contents branch; inode=$(stat -c %i branch/same)
        ls branch > /dev/null; pandofs reset branch; cat branch/file; ls branch | xargs; pandofs diff branch
        [[ $(stat -c %i branch/same) == "$inode" ]]
        edit; fails 1 pandofs merge --only-if-unchanged branch; exec 3>> source/file; cat source/file
        pandofs merge --exclude x branch; echo later >&3; cat source/file; ls source/made
        echo again > branch/file; fails 1 pandofs merge branch; pandofs merge --force branch; cat source/file; ls source/made; pandofs diff branch
        rm branch/same; pandofs merge branch; pandofs reset --to source branch; ls branch | xargs"#;
    let output = "M file\nA made/\nA made/x\nreal\nfile same\nreal\nedited\nlater\nfile\nagain\nx\nfile made new\n";
    expect(script, output).inspect(Mounted::check);
}

#[test]
fn a_patch_is_taken_by_patch_and_by_git() {
    let script = r#"
        cd base; seq 100 > long; printf 'no end' > cut; printf 'a\r\nb\r\n' > dos; : > empty; echo old > gone; ln -s file link
        echo x > kind; cd ..; pandofs branch base branch; cd branch
        sed -i -e 1d -e 's/^50$/fifty/' -e '$a end' long; printf 'other end' > cut; printf 'a\r\nc\r\n' > dos; rm empty gone kind
        ln -sf long link; ln -s cut kind; chmod +x file; mkdir new; echo a > 'new/a "b" é'; : > new/nothing; cd ..
        fails 1 pandofs diff --patch branch > "$notes/patch"
        for tool in 'patch -sp1' 'git apply --whitespace=nowarn'; do
            pandofs clone --replace base copy; (cd copy; $tool < "$notes/patch"); pandofs diff --contents copy branch
        done"#;
    expect(script, "");
}

#[test]
fn labels_select_and_an_expired_branch_goes_once_nothing_uses_it() {
    let script = r#"
        pandofs branch --label job=1 --label 'note=a=b' --expire '7 days' base kept; pandofs branch --label job=2 base other
        pandofs list --label job=1 | grep -c 'branch.*expires in.*job=1, note=a=b$'; pandofs list --label job=1 | wc -l
        pandofs branch --expire 2s base used; cd used; pandofs branch --expire 2s ../base ../unused
        eventually '[[ ! -e ../unused ]]'; cat file; cd ..; eventually '[[ ! -e used ]]'; ls | xargs"#;
    expect(script, "1\n2\nreal\nbase kept other\n");
}

#[test]
fn branches_expire_after_a_remount_and_after_a_restart() {
    let Some(volume) = Mounted::prepared(&[], &[]) else { return };
    let script = r#"
        mkdir empty; pandofs import empty image:/empty; pandofs branch --expire 1s image:/empty image:/early
        pandofs mount image mount; cd mount"#;
    let rest = r#"
        eventually '[[ ! -e early ]]'; pandofs branch --expire 1h base kept; pandofs branch --expire 2s base late
        pandofs restart .; eventually '[[ ! -e late ]]'; ls | xargs"#;
    assert_eq!(shell(volume.outside(""), &format!("{script}{HELPERS}{rest}")), "base empty kept\n");
}

#[test]
fn a_limit_binds_one_branch_across_remounts_and_removing_makes_room() {
    let script = r#"
        head -c 20M /dev/urandom > base/large; pandofs branch --limit 4M base branch
        over() { fails 1 sh -c "$1" 2> "$notes/error"; grep -q 'quota exceeded' "$notes/error"; }
        over 'head -c 5M /dev/urandom > branch/new'; head -c 5M /dev/urandom > base/new; rm branch/new
        for round in {1..5}; do head -c 3M /dev/urandom > branch/new; done; rm branch/new
        mv branch/large branch/moved; head -c 3M /dev/urandom > branch/new; over 'fallocate -l 2M branch/more'
        over 'touch branch/linked; ln branch/linked outside; head -c 2M /dev/urandom >> branch/linked'; rm branch/linked outside
        over 'mv base/new branch/brought'; rm -f branch/brought
        over 'exec > branch/nameless; rm branch/nameless; head -c 2M /dev/urandom'
        over 'pandofs run --limit 1M base -- dd if=/dev/urandom of=base/large bs=64K count=32 conv=notrunc'"#;
    let Some(volume) = expect(script, "") else { return };
    volume.remount();
    assert_mentions(&shell_command(&volume.directory, "head -c 2M /dev/urandom > branch/more").fails(1), &["quota"]);
}

#[test]
fn an_open_file_that_leaves_a_branch_leaves_its_limit() {
    let script = r#"
        pandofs branch --limit 1M base branch; exec 3> branch/first 4> branch/second; mv branch/{first,second} .
        fails 1 head -c 2M /dev/urandom > branch/filler 2> /dev/null; head -c 2M /dev/urandom >&3
        pandofs rm branch; head -c 2M /dev/urandom >&4; stat -c %s first second"#;
    expect(script, "2097152\n2097152\n");
}

#[test]
fn an_import_passes_a_limit_and_counts_toward_it() {
    let script = r#"
        head -c 2M /dev/urandom > "$notes/large"; touch -d 2001-01-01 "$notes/large"
        pandofs branch --limit 1M base branch; echo fits > branch/before; pandofs import "$notes" branch/imported
        fails 1 touch branch/after 2> "$notes/error"; grep -c quota "$notes/error"; pandofs rm branch/imported; touch branch/after"#;
    expect(script, "1\n");
}

#[test]
fn later_merges_carry_removals_and_reverts_to_each_target() {
    let script = r#"
        pandofs clone base other; pandofs branch base branch; truncate -s 64K base/sparse branch/sparse
        both() { pandofs merge --exclude '*.o' branch; pandofs merge --into other branch; cat base/file other/file; ls base other | xargs; }
        echo two > branch/file; touch branch/{new,left.o}; both
        fallocate -l 32K base/sparse; echo more >> branch/sparse; echo real > branch/file; rm branch/new; both; pandofs diff branch || true"#;
    let output = "two\ntwo\nbase: file new sparse other: file left.o new sparse\nreal\nreal\nbase: file sparse other: file left.o sparse\nA left.o\n";
    expect(script, output).inspect(Mounted::check);
}

#[test]
fn a_reset_takes_nothing_back_from_a_target() {
    let script = r#"
        pandofs clone base other; pandofs branch base branch
        add() { touch branch/$1; pandofs merge --into other branch; ls other | xargs; }
        add a; pandofs reset branch; add b
        touch branch/c; pandofs merge branch; touch branch/scrap; pandofs reset branch; add d
        touch base/own; pandofs reset --to base branch; add e"#;
    expect(script, "a file\na b file\na b c d file\na b c d e file\n").inspect(Mounted::check);
}

#[test]
fn after_a_reset_an_exclusion_neither_costs_a_target_a_file_nor_keeps_one_from_it() {
    let script = r#"
        mkdir base/inner; pandofs clone base other; pandofs branch base branch; touch branch/inner/received
        pandofs merge --into other branch; pandofs merge --exclude received branch
        pandofs reset branch; pandofs merge --into other branch; ls other/inner | xargs
        touch branch/inner/due; pandofs merge branch; touch branch/inner/more; pandofs merge --into other --exclude due branch
        pandofs reset branch; pandofs merge --into other branch; ls other/inner | xargs"#;
    expect(script, "received\ndue more received\n").inspect(Mounted::check);
}

#[test]
fn what_a_reset_discards_has_no_bearing_on_what_a_target_keeps_or_is_due() {
    let script = r#"
        pandofs clone base other; pandofs branch base branch; deliver() { pandofs reset branch; pandofs merge --into other branch; }
        echo work > branch/kept; pandofs merge --into other branch; pandofs merge --exclude kept branch
        echo more >> branch/kept; deliver; cat other/kept
        echo due > branch/due; pandofs merge branch; rm branch/due; deliver; cat other/due
        echo second > branch/due; pandofs merge branch; pandofs merge --into other --exclude due branch; deliver; cat other/due"#;
    expect(script, "work\ndue\nsecond\n").inspect(Mounted::check);
}

#[test]
fn force_does_not_remove_what_is_excluded() {
    let script = r#"
        mkdir base/inner; echo kept > base/inner/note; pandofs branch base branch; rm -r branch/inner; touch branch/inner
        fails 1 pandofs merge --force --exclude note branch; cat base/inner/note"#;
    expect(script, "inner\nkept\n");
}

#[test]
fn an_exclusion_does_not_reach_into_a_snapshot() {
    let script = r#"
        pandofs branch base branch; mkdir branch/inner; touch branch/inner/{left,taken}
        pandofs clone --read-only branch/inner branch/snapshot; pandofs merge --exclude left branch; ls base/*/ | xargs"#;
    expect(script, "base/inner/: taken base/snapshot/: left taken\n").inspect(Mounted::check);
}

#[test]
fn a_protected_directory_is_not_reset() {
    if !is_root() {
        return skip("chattr needs root");
    }
    let script = "mkdir empty; chattr +i base; fails 1 pandofs reset --to empty base; cat base/file";
    expect(script, "real\n");
}

#[test]
fn a_running_program_keeps_its_file_through_a_merge_and_a_reset() {
    let script = r#"
        cp /bin/cat base/program; pandofs branch base branch; mkfifo "$notes/input"
        survives() {
            $1 "$notes/input" & exec 3> "$notes/input"; "${@:2}"; echo lived >&3; exec 3>&-; wait $!
        }
        cp /bin/tac branch/program; survives base/program pandofs merge branch; cmp base/program /bin/tac
        cp /bin/cat branch/program; survives branch/program pandofs reset branch; cmp branch/program /bin/tac"#;
    expect(script, "lived\nlived\n");
}

#[test]
fn a_copy_that_will_be_thrown_away_has_no_branches_and_a_snapshot_takes_no_merge() {
    let script = r#"
        for command in 'run --merge base -- rm base/file' 'branch base out' 'du base'; do
            pandofs run base -- pandofs $command 2>&1 | grep -c 'thrown away' || true
        done
        pandofs clone --read-only base snapshot; fails 125 pandofs run --merge snapshot -- echo ran; ls | xargs"#;
    expect(script, "1\n1\n1\nbase snapshot\n");
}
