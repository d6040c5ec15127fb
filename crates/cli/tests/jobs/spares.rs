//! The copies that are kept between jobs: when they are used again, and when they go.

use super::*;

/// `identity ARGUMENTS` prints what tells the copy of a new job from others, and `requests KIND` a count of the server's.
const SPARE_HELPERS: &str = r#"
    identity() { pandofs run "$@" base -- findmnt -no FSROOT base; }
    requests() { pandofs stats --json . | grep -Po "\"kind\":\"$1\",\"count\":\K\d+" || echo 0; }
    used() { df --output=used -BM . | tr -dc 0-9; }
"#;

#[track_caller]
fn expect_with(mkfs_arguments: &[&str], mount_arguments: &[&str], script: &str, output: &str) {
    let Some(volume) = Mounted::with(mkfs_arguments, mount_arguments) else { return };
    assert_eq!(shell(&volume.directory, &format!("{HELPERS}{SPARE_HELPERS}{script}")), output);
    volume.check();
}

/// A mount on which nothing may run gives jobs no connections of their own.
#[track_caller]
fn expect_on_both_connections(mkfs_arguments: &[&str], script: &str, output: &str) {
    expect_with(mkfs_arguments, &[], script, output);
    expect_with(mkfs_arguments, &["-onoexec"], script, output);
}

fn can_connect() -> bool {
    if !is_root() {
        skip("it needs root");
    }
    is_root() && has_linux(5, 15)
}

#[test]
fn a_second_job_finds_all_cached_and_asks_for_nothing() {
    let script = r#"
        for directory in base/{1..10}; do mkdir $directory; seq 50 | split -l1 - $directory/; done
        job() { pandofs run base -- sh -c 'ls -lR base > /dev/null; cat base/*/* | wc -l; echo job > base/file'; }
        all() { echo $(($(requests lookup) + $(requests read) + $(requests open) + $(requests readdirplus))); }
        job; before=$(all); job; (($(all) - before < 50))"#;
    if can_connect() {
        expect_with(&[], &[], script, "500\n500\n");
    }
}

#[test]
fn a_copy_is_not_used_again_while_anything_of_its_job_is_left() {
    // Each outsider takes hold through the job's own mount, or through a copy of that in another namespace.
    let script = r#"
        cat > "$notes/../hold.py" <<'END'
import ctypes, fcntl, os, sys
how, path = sys.argv[1:]
if how == "directory":
    os.chdir(path)
elif how == "path":
    os.open(path, os.O_PATH)
else:
    file = os.open(path + "/file", os.O_RDWR)
    if how == "mapping":
        ctypes.CDLL(None).mmap(None, ctypes.c_size_t(1), 3, 1, file, ctypes.c_long(0))
        os.close(file)
    else:
        fcntl.flock(file, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
END
        own() { pandofs run base -- "$@"; }; copied() { pandofs run base -- unshare --mount "$@"; }
        for way in own copied; do for how in directory path mapping lock; do
            first=$(identity); [[ $(identity) == "$first" ]]; rm -f "$notes"/*; mkfifo "$notes"/{process,go,held,release}
            $way sh -c 'echo $$ > "$0/process"; cat "$0/go"' "$notes" & job=$!
            python3 "$notes/../hold.py" $how "/proc/$(cat "$notes/process")/root$PWD/base" > "$notes/held" 0<> "$notes/release" & holder=$!
            read -r < "$notes/held"; : > "$notes/go"; wait $job
            [[ $(identity) != "$first" ]] || echo "$way $how: used again"
            pandofs run base -- flock -n base/file true; kill $holder; wait $holder || true
        done; done"#;
    if can_connect() {
        expect_on_both_connections(&[], script, "");
    }
}

#[test]
fn daemons_and_their_mappings_locks_and_removed_files_leave_nothing_behind() {
    let script = r#"
        first=$(identity); pandofs run base -- python3 -c '
import fcntl, mmap, os, time
file, removed = open("base/file", "r+b"), open("base/removed", "wb", buffering=0)
fcntl.flock(file, fcntl.LOCK_EX); os.unlink("base/removed"); removed.write(os.urandom(8 << 20))
pages = mmap.mmap(file.fileno(), 0); pages[:4] = b"junk"
os.fork() or (os.setsid(), time.sleep(1000))
os._exit(0)'
        pandofs run base -- sh -c 'flock -n base/file cat base/file; ls -A base'; [[ $(identity) == "$first" ]]
        eventually '(($(used) < 4))'"#;
    expect_on_both_connections(&[], script, "real\nfile\n");
}

#[test]
fn data_that_differs_under_the_same_attributes_is_noticed() {
    let script = r#"
        mkdir source; echo one > source/file; pandofs clone --read-only source first
        echo two > source/file; touch -r first/file source/file; pandofs clone --read-only source second
        pandofs mkfs "$notes/image" > /dev/null; mkdir "$notes/m"; pandofs mount "$notes/image" "$notes/m"; trap 'pandofs unmount "$notes/m"' EXIT
        pandofs send first | pandofs receive "$notes/m/first"; pandofs send --base first second | pandofs receive "$notes/m/second"
        (cd "$notes/m"; pandofs clone first base; pandofs run base -- cat base/file; pandofs reset --to second base; pandofs run base -- cat base/file)"#;
    expect_with(&[], &[], script, "one\ntwo\n");
}

#[test]
fn spares_are_unseen_and_give_way_to_any_write_that_needs_their_space() {
    let script = r#"
        fill() { head -c 100M /dev/urandom > "$1"; }
        fill base/large; identity > /dev/null; rm base/large; ls -A . base | xargs; pandofs list --json | grep -c '"clones":\[\]'
        pandofs export . - | tar -t | wc -l
        fill other; mv other base/large; identity > /dev/null; rm base/large; pandofs sync --reclaim .; (($(used) < 4))
        fill base/large; identity > /dev/null; pandofs rm base; eventually '(($(used) < 4))'
        mkdir base; fill base/large; identity > /dev/null; rm -r base; eventually '(($(used) < 4))'"#;
    expect_on_both_connections(&["--size", "200M"], script, ".: base base: file\n1\n3\n");
}

#[test]
fn there_are_only_so_many_spares() {
    let script = r#"
        server=$(pandofs info . | grep -Po 'process \K\d+'); spares() { cat /proc/$server/task/*/comm 2> /dev/null | grep -cx spare; }
        for base in {1..20}; do mkdir $base; pandofs run $base -- true; done; eventually '(($(spares) == 16))'"#;
    expect_with(&[], &[], script, "");
}

#[test]
fn what_only_open_can_protect_keeps_a_tree_on_the_ordinary_connection() {
    let script = r#"
        is_private() { [[ $(pandofs run "$@" base -- stat -c %d base) != $(stat -c %d base) ]]; }
        refuses_open() { fails 1 pandofs run base -- bash -c ': <> "$0"' "$1" 2> /dev/null; }
        fresh() { pandofs sync --reclaim .; is_private; }
        mkdir base/sub other; fresh; fails 1 is_private --no-reuse
        for state in warm cold; do
            forget() { [[ $state == warm ]] || pandofs sync --reclaim .; }
            fresh; pandofs clone --read-only base/file base/sub/snapshot; forget; refuses_open base/sub/snapshot; pandofs rm base/sub/snapshot
            for flag in i a; do fresh; chattr +$flag base/file; forget; refuses_open base/file; chattr -$flag base/file; done
            fresh; touch other/file; chattr +i other/file; mv other base; forget; refuses_open base/other/file; mv base/other .; chattr -i other/file
            fresh; mknod base/null c 1 3; forget; fails 1 is_private; rm base/null
        done
        fresh; pandofs clone --read-only other snapshot; mkdir holder; pandofs clone --read-only other holder/snapshot; pandofs send snapshot > "$notes/stream"
        for command in 'chattr +i base/file' 'pandofs clone --read-only other base/new' 'pandofs clone holder base/new'; do
            fails 1 pandofs run base -- $command 2> /dev/null; pandofs run --no-reuse base -- $command
        done
        for command in 'receive base/new' 'reset --to holder base/sub'; do fails 1 pandofs run base -- pandofs $command < "$notes/stream" 2> /dev/null; done"#;
    if can_connect() {
        expect_with(&[], &[], script, "");
    }
}

#[test]
fn a_job_clones_into_out_of_and_within_its_copy_and_runs_jobs() {
    let script = r#"
        mkdir other; echo outside > other/file
        for round in 1 2; do pandofs run base -- bash -euc '
            ls base/{in,within} 2> /dev/null || true; pandofs clone other base/in; pandofs clone base/in base/within; cat base/within/file
            python3 -c "import mmap, os; file = open(\"base/file\", \"r+b\"); pages = mmap.mmap(file.fileno(), 0); pages[:4] = b\"kept\"
os.system(\"pandofs clone base out; pandofs run base -- sh -c \x27cat base/file; rm -r base/*\x27\")"; ls base | xargs'
            cat out/file base/file; pandofs rm out
        done"#;
    expect_on_both_connections(&[], script, &"outside\nkept\nfile in within\nkept\nreal\n".repeat(2));
}

#[test]
fn a_limit_starts_afresh_with_each_job_and_counts_removed_files() {
    let script = r#"
        over() { fails 1 pandofs run --limit 4M base -- bash -c "$1" 2> "$notes/error"; grep -q 'quota exceeded' "$notes/error"; }
        for round in 1 2 3; do
            head -c 3M /dev/urandom > base/$round; pandofs run --limit 4M base -- sh -c 'head -c 3M /dev/urandom > base/new'
            over 'head -c 5M /dev/urandom > base/new'; over 'exec >> base/file; rm base/file; head -c 5M /dev/urandom'
        done"#;
    expect_on_both_connections(&[], script, "");
}

#[test]
fn a_copy_has_the_restrictions_of_the_mount_that_its_base_is_seen_in() {
    let script = r#"pandofs mount --create image m; mkdir m/base bound; cp /bin/true m/base; pandofs run m/base -- m/base/true
        for option in ro noexec; do
            mount --bind -o $option m bound; pandofs run bound/base -- sh -c 'touch bound/base/new && bound/base/true' 2> /dev/null || echo refused; umount bound
        done"#;
    isolated(script).inspect(|output| assert_eq!(*output, "refused\nrefused\n"));
}

#[test]
fn a_store_that_was_refused_reaches_neither_the_next_job_nor_another_command() {
    let script = r#"
        head -c 64k /dev/zero | tr '\0' A > base/mapped; mkdir other
        store='import mmap, os, sys
os.system("while head -c 4096 /dev/urandom >> base/filler; do :; done 2> /dev/null")
mapping = mmap.mmap(os.open("base/mapped", os.O_RDWR), 0); mapping[:] = b"X" * len(mapping)
try: mapping.flush()
except OSError: print("refused")
os.system(sys.argv[1])'
        for afterwards in 'pandofs run base -- true 2> /dev/null' 'pandofs restart .'; do
            pandofs run --limit 256k base -- python3 -c "$store" "$afterwards"
            pandofs run --limit 256k base -- head -c 3 base/mapped; echo
        done
        pandofs run --no-reuse --limit 256k base -- python3 -c "$store" true
        pandofs sync --reclaim .; pandofs clone other copy"#;
    expect(script, "refused\nAAA\nrefused\nAAA\nrefused\n");
}

#[test]
fn a_copy_that_a_job_has_remounted_is_not_used_again() {
    if is_root() {
        let script =
            "pandofs run base -- mount -i -o remount,ro $PWD/base; pandofs run base -- sh -c 'echo new | tee base/new'";
        expect(script, "new\n");
    } else {
        skip("it needs root");
    }
}
