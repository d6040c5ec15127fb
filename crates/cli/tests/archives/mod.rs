//! `import` and `export`, judged against GNU tar and the trees that they came from.

mod containers;
mod failures;
mod fidelity;
pub(crate) mod images;

use std::path::Path;

use crate::common::*;

/// Makes `source`, a tree with one of everything. What needs root is made only by root.
fn make_varied_tree(directory: &Path) {
    shell(
        directory,
        r#"
        mkdir source && cd source
        mkdir -p a/b/c empty a.b sticky
        echo text > a/file; : > a/b/nothing; seq 300000 > a/b/c/large; echo dot > a.b/file
        ln a/file link; ln a/file a/b/c/link
        ln -s a/file symlink; ln -s /nowhere dangling; ln -P symlink symlink-too; mkfifo fifo
        printf start > holes; truncate -s 8M holes; printf middle >> holes; truncate -s 1G holes; truncate -s 5M all-hole
        for block in $(seq 0 2 80); do printf x | dd of=many-holes bs=4096 seek=$block conv=notrunc status=none; done
        long=$(printf 'n%.0s' $(seq 255))
        mkdir -p $long/$long; echo long > $long/$long/$long; ln $long/$long/$long z-link; ln -s $long/$long long-symlink
        truncate -s 1M $long/holes
        echo bytes > $'not-utf8-\xff\xfe'; echo bytes > $long/$'\xff'; echo line > $'new\nline'; echo é > café
        setfattr -n user.plain -v value a/file; setfattr -n 'user.a=b%c' -v 0x000a00 a; setfattr -n user.empty holes
        setfacl -m u:1234:r,g:4321:rw a/b/nothing; setfacl -m d:u:1234:rwx,u:root:x a/b
        if [ "$(id -u)" = 0 ]; then
            mknod char c 1 3; mknod block b 259 70000
            chown 1234:4321 a/b/c/large; chown -h 4000000000:3000000 dangling; chown 7:7 café
            setfattr -h -n trusted.mark -v 1 symlink
            setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 café
        fi
        chmod 4755 a/b/c/large; chmod 1777 sticky; chmod 2550 a.b; chmod 750 .
        touch -h -d '2001-02-03 04:05:06.123456789' symlink a . ; touch -d '1960-01-01 00:00:00.25' all-hole
        "#,
    );
}

/// All that a copy of `tree` must share with it.
fn portrait(tree: impl AsRef<Path>) -> String {
    let script = r#"
        export LC_ALL=C
        each() { find . "${@:2}" -print0 | sort -z | xargs -0r bash -c "$1" each; }
        {
            each 'stat -c "%N %A %u:%g %.9Y" "$@"'
            each 'stat -c "%n %h names, %s bytes, device %t:%T" "$@"' ! -type d
            each 'cksum "$@"' -type f -size -20M
            each 'for file; do head -c 9M "$file" | cksum; done' -type f -size +19M
            each 'getfattr -h -d -m - -e hex "$@"'
            find . -type f -size +100k -printf '%S %p\n' | awk '$1 < 0.7 { print $2, "is sparse" }' | sort
        } | cat -v"#;
    shell(tree, script)
}

#[track_caller]
fn assert_same(found: &str, expected: &str) {
    let difference = found.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
    assert_eq!(difference, None, "the first lines that differ, as found and as expected");
    assert_eq!(found.lines().count(), expected.lines().count());
}
