//! Real programs at real size, on a mount and again inside a clone. These need the packages that `.ci/soak` installs.

use std::net::TcpListener;
use std::path::Path;
use std::time::Instant;

use crate::common::*;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const LINUX_SOURCE: &str = "/usr/src/linux-source-6.1.tar.xz";

const POSTGRESQL: &str = r#"
    PATH=$PATH:$(echo /usr/lib/postgresql/*/bin); export PGHOST=127.0.0.1
    as_owner() { setpriv --reuid postgres --regid postgres --clear-groups "$@"; }
    start() {
        as_owner pg_ctl -sw -t 300 -D $1 -l $1/server.log -o "-p $2 -c unix_socket_directories= -h $PGHOST" start
    }
    balanced() {
        test "$(as_owner psql -p $1 -Atc "SELECT count(*) > 0 AND sum(delta) = (SELECT sum(abalance)
            FROM pgbench_accounts) AND sum(delta) = (SELECT sum(bbalance) FROM pgbench_branches)
            FROM pgbench_history")" = t
    }
    halt() { as_owner pg_ctl -sw -D $1 -m immediate stop 2> /dev/null || true; }
"#;

/// Runs `prepare` and `work` in a directory of a mount. Then it clones that, runs `work` in the clone, and runs
/// `verify` in both after a remount.
fn on_a_mount_and_in_a_clone(prepare: &str, work: &str, verify: &str) {
    let Some(mount) = Mounted::with(&[], &["-o", "suid,dev"]) else { return };
    let run = |tree: &str, script: &str| {
        let mut command = shell_command(mount.path(tree), script);
        command.env("REPOSITORY", REPOSITORY).env("OUTSIDE", mount.outside("")).env("TREE", tree).succeeds();
    };
    run("", "mkdir origin");
    run("origin", prepare);
    run("origin", work);
    run("", "pandofs clone origin clone");
    let origin = fingerprint(mount.path("origin"));
    run("clone", work);
    mount.remount();
    assert!(fingerprint(mount.path("origin")) == origin, "work in the clone changed its origin");
    run("origin", verify);
    run("clone", verify);
    mount.check();
}

#[test]
#[ignore = "real work"]
fn soak_git() {
    on_a_mount_and_in_a_clone(
        r#"git clone -q --no-local "$REPOSITORY" .; git config user.name test; git config user.email test@localhost"#,
        r#"test -z "$(git status --porcelain)"
        for commit in $(git rev-list --max-count 50 HEAD); do git checkout -q "$commit"; done
        git checkout -q -B "$TREE" origin/HEAD; cp -r /usr/include "$TREE"; git add -A; git commit -qm "$TREE"
        git clone -q . ../linked-"$TREE"; git gc -q --prune=now; git -C ../linked-"$TREE" fsck --full"#,
        r#"git fsck --full --strict; test -z "$(git status --porcelain)"; diff -r --no-dereference /usr/include "$TREE""#,
    );
}

#[test]
#[ignore = "real work"]
fn soak_cargo_build() {
    on_a_mount_and_in_a_clone(
        r#"git clone -q "$REPOSITORY" ."#,
        r#"echo "// $TREE" >> crates/store/src/lib.rs
        cargo build -q --locked --target-dir target -p pandofs \
            --config profile.dev.opt-level=0 --config 'profile.dev.package."*".opt-level=0'"#,
        "target/debug/pandofs mkfs inner; target/debug/pandofs check inner",
    );
}

#[test]
#[ignore = "real work"]
fn soak_parallel_c_build() {
    // The sources of zstd are at hand, because this project links them.
    on_a_mount_and_in_a_clone(
        r#"manifest=$(cargo metadata --locked --format-version 1 --manifest-path "$REPOSITORY/Cargo.toml" |
            grep -o '"manifest_path":"[^"]*/zstd-sys-[^"]*"' | cut -d '"' -f 4)
        cp -r "$(dirname "$manifest")"/zstd/lib/. .
        cat > main.c <<'C'
#include <string.h>
#include "zstd.h"
int main(void) {
    char text[4096] = "pandofs", packed[4096], back[4096];
    size_t size = ZSTD_compress(packed, sizeof packed, text, sizeof text, 3);
    return ZSTD_decompress(back, sizeof back, packed, size) != sizeof text || memcmp(text, back, sizeof text);
}
C
        cat > Makefile <<'MAKE'
CFLAGS = -g -MMD -DZSTD_DISABLE_ASM
main: main.o libzstd.a
libzstd.a: $(patsubst %.c,%.o,$(wildcard common/*.c compress/*.c decompress/*.c)) ; $(AR) rcs $@ $^
-include $(wildcard */*.d)
MAKE"#,
        "touch common/mem.h; make -s -j 8",
        "make -q; ./main",
    );
}

#[test]
#[ignore = "real work"]
fn soak_rsync() {
    on_a_mount_and_in_a_clone(
        r#"cd "$OUTSIDE"; mkdir source; cp -a /usr/include /usr/sbin source; cd source
        echo text > file; ln file include/twin; mkfifo pipe; mknod null c 1 3; truncate -s 1G sparse
        setfacl -m u:1234:r file; setfacl -d -m g:99:rx include; setfattr -n user.note -v kept file
        chown 1234:99 file; chmod 4751 file; touch -d 1969-07-20 file"#,
        r#"cp -a "$OUTSIDE/source" "$OUTSIDE/$TREE"; echo "$TREE" >> "$OUTSIDE/$TREE/file"
        mv "$OUTSIDE/$TREE/sbin" "$OUTSIDE/$TREE/sbin-$TREE"
        rsync -aHAX --sparse --delete "$OUTSIDE/$TREE/" ./"#,
        r#"diff /dev/null <(rsync -aHAX --checksum --delete --dry-run --itemize-changes "$OUTSIDE/$TREE/" ./)"#,
    );
}

#[test]
#[ignore = "real work"]
fn soak_sqlite_in_both_journal_modes() {
    on_a_mount_and_in_a_clone(
        "for mode in delete wal; do
            sqlite3 $mode.db \"PRAGMA journal_mode = $mode; CREATE TABLE t(tree, data); CREATE INDEX i ON t(data)\"
        done",
        r#"for mode in delete wal; do
            writers=()
            for writer in 1 2 3 4; do
                for n in {1..500}; do echo "INSERT INTO t VALUES('$TREE', randomblob($n * 10));"; done |
                    sqlite3 -bail -cmd '.timeout 600000' $mode.db &
                writers+=($!)
            done
            for writer in "${writers[@]}"; do wait "$writer"; done
            sqlite3 $mode.db VACUUM
        done"#,
        r#"for mode in delete wal; do
            test "$(sqlite3 $mode.db "PRAGMA integrity_check; SELECT count(*) FROM t WHERE tree = '$TREE'")" = $'ok\n2000'
        done"#,
    );
}

#[test]
#[ignore = "real work"]
fn soak_postgresql_recovers_in_a_clone_taken_mid_run() {
    let Some(mount) = Mounted::with(&[], &["-o", "allow_other"]) else { return };
    let script = r#"
        trap 'halt origin; halt clone' EXIT
        install -d -m 700 -o postgres origin; as_owner initdb --data-checksums -A trust origin > /dev/null
        start origin $ORIGIN_PORT; as_owner pgbench -p $ORIGIN_PORT -qi -s 10 2> /dev/null
        as_owner pgbench -p $ORIGIN_PORT -n -c 4 -T 20 & load=$!
        sleep 10; pandofs clone origin clone; wait $load

        rm clone/postmaster.pid; start clone $CLONE_PORT; grep 'redo done' clone/server.log
        balanced $CLONE_PORT; as_owner pgbench -p $CLONE_PORT -n -c 4 -T 10
        for port in $ORIGIN_PORT $CLONE_PORT; do
            balanced $port; as_owner pg_amcheck -p $port --install-missing --heapallindexed
        done
        for data in origin clone; do as_owner pg_ctl -sw -D $data stop; as_owner pg_checksums -c $data; done"#;
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [origin_port, clone_port] = listeners.map(|listener| listener.local_addr().unwrap().port().to_string());
    let mut command = shell_command(&mount.directory, &format!("{POSTGRESQL}{script}"));
    println!("{}", command.env("ORIGIN_PORT", origin_port).env("CLONE_PORT", clone_port).succeeds());
    mount.check();
}

#[test]
#[ignore = "real work"]
fn soak_fsx_a_build_and_postgresql_run_through_a_hundred_restarts() {
    let Some(mount) = Mounted::with(&[], &["-o", "allow_other"]) else { return };
    let script = r#"
        trap 'touch ../over; wait; halt data' EXIT
        install -d -m 700 -o postgres data; as_owner initdb --data-checksums -A trust data > /dev/null
        start data $PORT; as_owner pgbench -p $PORT -qi -s 5 2> /dev/null
        mkdir project; for n in {1..40}; do printf '#include <stdio.h>\nint f%s(void) { return puts("%s"); }\n' $n $n > project/$n.c; done
        echo 'int f40(void); int main(void) { f40(); }' > project/main.c
        echo 'main: $(patsubst %.c,%.o,$(wildcard *.c))' > project/Makefile
        build='make -sB -j2 -C project; test "$(project/main)" = 40'

        again() { local rounds=0; until [[ -e ../over ]]; do eval "$2"; rounds=$((rounds + 1)); done; echo "$1: $rounds rounds"; }
        again fsx 'fsx -q -f "$REPOSITORY/.ci/conformance/fsx.toml" -N 3000 -S $rounds -P .. fsx > /dev/null' & workers=($!)
        again build 'sh -ec "$build"; pandofs run project -- sh -ec "$build"' & workers+=($!)
        again pgbench 'as_owner pgbench -p $PORT -n -c 3 -t 200 > /dev/null' & workers+=($!)
        for _ in {1..100}; do sleep 0.3; pandofs restart .; done
        touch ../over; for worker in "${workers[@]}"; do wait "$worker"; done

        balanced $PORT; as_owner pg_amcheck -p $PORT --install-missing --heapallindexed
        as_owner pg_ctl -sw -D data stop; as_owner pg_checksums -c data > /dev/null
        if grep -E 'ERROR|FATAL|PANIC' data/server.log; then exit 1; fi
        grep -Po 'pause of \K\d+' ../server.log | sort -n | sed -n '50s/^/median pause in ms: /p; $s/^/longest: /p'"#;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = shell_command(&mount.directory, &format!("{POSTGRESQL}{script}"));
    println!("{}", command.env("PORT", port.to_string()).env("REPOSITORY", REPOSITORY).succeeds());
    assert_eq!(mount.log().matches("handed to process").count(), 100);
    mount.check();
}

#[test]
#[ignore = "real work"]
fn soak_the_linux_tree_is_unpacked_cloned_changed_and_remounted() {
    const CHANGE: &str = "
        sed -i 's/^EXTRAVERSION =.*/EXTRAVERSION = -cloned/' Makefile; rm -r drivers/net; mv fs/ext4 fs/moved
        printf patched | dd of=MAINTAINERS bs=1 seek=100000 conv=notrunc status=none; truncate -s 100 CREDITS
        find mm -name '*.c' | while read -r file; do echo // added >> $file; done";
    let Some(mount) = Mounted::new() else { return };
    let timed = |what: &str, directory: &Path, script: &str| {
        let start = Instant::now();
        shell(directory, script);
        println!("{what}: {:.3?}", start.elapsed());
    };
    let (inside, outside) = (&mount.directory, &mount.outside(""));
    shell(outside, &format!("xz -dc {LINUX_SOURCE} > linux.tar; mkdir expected; tar -xf linux.tar -C expected"));
    timed("unpack", inside, "mkdir origin; tar -xf ../linux.tar -C origin; pandofs sync .");

    let used_bytes = mount.used_bytes();
    timed("clone", inside, "pandofs clone origin clone");
    let clone_bytes = mount.used_bytes().saturating_sub(used_bytes);
    println!("the tree takes {used_bytes} bytes, and its clone {clone_bytes} more");
    assert!(clone_bytes < 1 << 20);
    timed("rename", inside, "mv clone changed");
    shell(inside, &format!("cd changed/linux-*; {CHANGE}"));
    let peak_bytes = pandofs!("stats", "--json", inside).json()["peak_memory_bytes"].as_u64().unwrap();
    println!("the server's memory peaked at {peak_bytes} bytes");
    assert!(peak_bytes < 1 << 30);

    mount.remount();
    timed("compare", inside, "tar --compare -f ../linux.tar -C origin; diff -r --no-dereference ../expected origin");
    shell(outside, &format!("cd expected/linux-*; {CHANGE}"));
    shell(inside, "diff -r --no-dereference ../expected changed; echo spoilt | tee origin/linux-*/kernel/*.c");
    timed("remove", inside, "pandofs rm origin");
    mount.remount();
    shell(inside, "diff -r --no-dereference ../expected changed");
    mount.check();
}
