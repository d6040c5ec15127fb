//! `pandofs run`, branches, and sharing a machine.

mod branches;
mod endings;
mod restarts;
mod sharing;
mod spares;
mod tools;

use crate::common::*;

/// `start ARGUMENTS` runs a job in the background that writes `work`, leaves a daemon behind, and waits. It sets `run`
/// and `daemon` to their processes. `resume COMMAND` has the job run that and end.
const HELPERS: &str = r#"
    mkdir base; echo real > base/file; notes=$(mktemp -d -p "$PWD/..")
    eventually() { for _ in {1..600}; do eval "$1" && return; sleep 0.05; done; echo "never: $1" >&2; return 1; }
    start() {
        rm -f "$notes"/*; mkfifo "$notes/go"
        pandofs run "$@" -- bash -c 'cd base; echo job > file; head -c 8M /dev/urandom > work; sync work
            setsid sleep 1000 &> /dev/null & exec 9<> "$0/go"; echo $! > "$0/daemon"
            read -rd "" command <&9; exec 9<&-; eval "$command"' "$notes" &
        run=$!; eventually '[[ -s $notes/daemon ]]'; daemon=$(< "$notes/daemon")
    }
    resume() { printf '%s\0' "$1" > "$notes/go"; wait $run; }
    fails() { local status=0; "${@:2}" || status=$?; [[ $status == "$1" ]] || { echo "$*: status $status" >&2; return 1; }; }
"#;

/// Runs a script in a new mount that has the directory `base`, and compares what it prints.
#[track_caller]
fn expect(script: &str, output: &str) -> Option<Mounted> {
    let volume = Mounted::new()?;
    assert_eq!(shell(&volume.directory, &format!("{HELPERS}{script}")), output);
    Some(volume)
}

#[test]
fn a_job_sees_its_copy_at_the_bases_path_with_the_callers_directory_and_environment() {
    let script = r#"
        mkdir base/sub other; cd base/sub; export VALUE='a b'
        echo input | pandofs run .. ../../other -- sh -c '
            echo job > "$0/file"; touch ../../other/new; cat - ../file; ls ../../other; echo "${PWD##*/} $VALUE $(id -u)"' "$(realpath ..)"
        cat ../file; ls -A .. ../../other | xargs; pandofs list --json | grep -c '"clones":\[\]'"#;
    let user = rustix::process::geteuid().as_raw();
    expect(script, &format!("input\njob\nnew\nsub a b {user}\nreal\n..: file sub ../../other:\n1\n"));
}

#[test]
fn the_status_is_the_commands_or_one_of_those_of_env() {
    let script = r#"
        fails 7 pandofs run base -- sh -c 'exit 7'; fails 127 pandofs run base -- ./absent; fails 126 pandofs run base -- base/file
        fails 125 pandofs run absent -- true; fails 125 pandofs run base/file -- true; fails 125 pandofs run base
        fails 125 pandofs run /proc -- true; fails 143 pandofs run base -- sh -c 'kill $$'
        start base; kill -TERM $run; fails 143 wait $run; [[ ! -e /proc/$daemon ]] && echo gone"#;
    expect(script, "gone\n");
}

#[test]
fn a_live_job_never_sees_the_real_base() {
    let script = r#"
        mkdir parent; mv base parent; cd parent; mkdir ../other; pandofs clone --read-only ../other ../snapshot; start base
        busy() { fails 1 "$@" 2> "$notes/error"; grep -qi busy "$notes/error"; }
        busy mv base moved; busy mv ../parent ../moved; busy pandofs rm base; busy pandofs rm ../parent
        busy pandofs clone --replace ../other base; busy pandofs clone --replace ../other ..; busy pandofs reset --to ../other .
        pandofs send ../snapshot > "$notes/stream"; busy pandofs receive --replace base < "$notes/stream"; grep -c 'in process' "$notes/error"
        rm base/file; busy rmdir base; busy mv -T ../other base; echo newer > base/file
        pandofs run base -- cat base/file; resume "cat $PWD/base/file"; eventually 'mv base moved'"#;
    expect(script, "1\nnewer\njob\n");
}

#[test]
fn a_job_that_starts_while_its_base_is_taken_away_is_refused_or_keeps_its_copy() {
    // The reset has so much to compare that the job starts in the midst of it.
    let script = r#"
        mkdir -p top model/many; (cd model/many; seq 20000 | xargs touch); pandofs import model/many top/many
        mv base top; pandofs branch top/base branch; echo job > branch/file; mkfifo "$notes/go"; exec 3<> "$notes/go"
        pandofs reset --to model top 2> /dev/null & reset=$!; sleep 0.05
        pandofs run --in branch -- sh -c 'read _; grep -q job top/base/file' <&3 2> /dev/null & job=$!
        wait $reset || true; echo >&3; wait $job || (($? == 125))"#;
    expect(script, "").inspect(Mounted::check);
}

#[test]
fn no_new_tree_takes_the_place_of_an_empty_base() {
    let script = r#"
        rm base/file; mkdir other; touch other/file; start base
        for command in import clone branch; do fails 1 pandofs $command other base 2> "$notes/error"; grep -c busy "$notes/error"; done
        resume "cat $PWD/base/file"; eventually 'pandofs import other base 2> /dev/null'; ls base"#;
    expect(script, "1\n1\n1\njob\nfile\n");
}

#[test]
fn a_base_whose_state_lies_outside_names_the_directory_to_add() {
    let script = r#"
        git() { command git -c user.name=a -c user.email=a@example.com "$@"; }; export -f git
        git -C base init -q; git -C base commit -q --allow-empty -m one; git -C base worktree add -q ../linked
        fails 125 pandofs run linked -- true 2> "$notes/error"; grep -c "$PWD/base/.git;" "$notes/error"
        pandofs run linked base/.git -- bash -c 'cd linked; git commit -q --allow-empty -m two; git log --format=%s'
        git -C linked log --format=%s"#;
    expect(script, "1\ntwo\none\none\n");
}
