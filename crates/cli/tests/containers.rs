//! What container engines need of the file system under them.

use crate::common::*;

#[test]
fn overlayfs_takes_a_volume_as_its_upper_layer() {
    let script = "
        pandofs mount --create image m; cd m; mkdir -p lower/folder upper work merged; echo one > lower/folder/file
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged
        mv merged/folder/file merged/folder/moved; echo two >> merged/folder/moved
        ls merged/folder; cat merged/folder/moved; stat -c '%F %t:%T' upper/folder/file; umount merged";
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "moved\none\ntwo\ncharacter special file 0:0\n");
}

#[test]
fn protected_files_bind_root_and_never_keep_a_clone_from_being_removed() {
    let script = format!(
        r#"pandofs mount --create -o allow_other image m; cd m; mkdir tree; echo a | tee tree/log > tree/fixed
        refused() {{ ! bash -c "$1" 2> ../error && grep -q -e 'not permitted' -e 'chattr' ../error; }}
        chattr +i tree/fixed; chattr +a tree/log; chown 65534 tree; {AS_USER} touch tree/own
        for change in 'echo b >> tree/fixed' 'rm tree/fixed' 'mv tree/fixed x' 'ln tree/fixed x' 'chmod 0 tree/fixed' \
            'echo b > tree/log' 'truncate -s 0 tree/log' 'rm tree/log' 'pandofs rm tree/own tree/log' \
            '{AS_USER} chattr +i tree/own'; do refused "$change"; done
        echo b >> tree/log; cat tree/fixed tree/log tree/own
        pandofs clone tree copy; chattr +i copy; cd ..; pandofs unmount m; pandofs mount image m; cd m
        lsattr copy/fixed copy/log | tr -d -
        pandofs rm copy; chattr -i tree/fixed; rm tree/fixed; ls"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "a\na\nb\ni copy/fixed\na copy/log\ntree\n");
}

/// Where the kernel can id-map a mount, it leaves the user out of these requests.
#[test]
fn trusted_attributes_and_setuid_bits_follow_the_caller() {
    let script = format!(
        r#"pandofs mount --create -o allow_other,suid image m; cd m; echo a > file; setfattr -n trusted.x -v 1 file
        getfattr -m - file | grep -c trusted; {AS_USER} getfattr -m - file 2>&1 | wc -l
        chmod 4777 file; fallocate -l 8K file; stat -c %a file; {AS_USER} fallocate -l 16K file; stat -c %a file
        {AS_USER} pandofs rm file 2>&1 || ls"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_mentions(&output, &["1\n0\n4777\n777\n", "not permitted", "\nfile\n"]);
}

#[test]
fn a_tree_with_a_mount_inside_is_neither_removed_nor_replaced() {
    let script = r#"
        pandofs mount --create image m; cd m; mkdir -p base/scratch; pandofs clone base job
        pandofs clone --read-only base snapshot; mount -t tmpfs none job/scratch; echo kept > job/scratch/result
        for command in 'rm job' 'clone --replace base job' 'clone --replace base .' 'import --replace base job'; do
            ! pandofs $command 2> ../error; grep -c 'mounted at .*/job/scratch' ../error
        done
        ! pandofs send snapshot | pandofs receive --replace job 2> ../error; grep -c 'is busy' ../error
        cat job/scratch/result; umount job/scratch
        coproc unshare --mount sh -c 'mount -t tmpfs none job/scratch; echo; read line'; read -ru "${COPROC[0]}"
        ! pandofs rm job 2> ../error; grep -c "process $COPROC_PID" ../error
        echo >&"${COPROC[1]}"; wait; pandofs rm job; ls"#;
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "1\n1\n1\n1\n1\nkept\n1\nbase\nsnapshot\n");
}
