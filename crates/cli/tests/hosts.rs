//! What an image may lie on, and how little memory a server may be given.

use crate::common::*;

#[test]
fn an_image_works_on_ramfs_and_on_overlayfs_over_tmpfs() {
    let script = "
        mkdir ram layers merged; mount -t ramfs none ram; mount -t tmpfs none layers; mkdir layers/{lower,upper,work}
        mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work none merged
        head -c 20M /dev/urandom > file
        for host in ram merged; do
            pandofs mount --create $host/image m; cp file m; pandofs unmount m; pandofs export $host/image:/file - | tar -xO | cmp - file
            echo $host
        done";
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "ram\nmerged\n");
}

#[test]
fn discard_gives_the_freed_space_of_a_block_device_back() {
    if !std::path::Path::new("/dev/loop-control").exists() {
        return skip("there are no loop devices");
    }
    let script = r#"
        truncate -s 512M disk; device=$(losetup --find --show disk); trap 'detach_all; losetup --detach "$device"' EXIT
        pandofs mkfs --label data "$device"; mkdir m; pandofs mount -o discard "$device" m
        head -c 100M /dev/urandom > m/file; pandofs sync m; du -m disk | cut -f1
        pandofs label --udev "$device" | grep -c LABEL=data >&2
        rm m/file; pandofs sync --reclaim m; pandofs unmount m; du -m disk | cut -f1"#;
    let Some(output) = isolated(script) else { return };
    let [full, emptied] = [0, 1].map(|line| output.lines().nth(line).unwrap().parse::<u64>().unwrap());
    // The log, the manifest and the reserve stay.
    assert!(full >= 100 && emptied < 50, "{full} MiB, and then {emptied}");
}

#[test]
#[ignore = "makes a control group"]
fn soak_a_server_with_default_settings_lives_in_256_mib() {
    let script = r#"
        if [[ -d /sys/fs/cgroup/memory ]]; then group=/sys/fs/cgroup/memory/pandofs-$$ limit=memory.limit_in_bytes
        else group=/sys/fs/cgroup/pandofs-$$ limit=memory.max; echo +memory > /sys/fs/cgroup/cgroup.subtree_control; fi
        mkdir "$group"; trap 'detach_all; sleep 2; rmdir "$group"' EXIT; echo 256M > "$group/$limit"
        (echo $BASHPID > "$group/cgroup.procs"; pandofs mount --create image m)
        head -c 1G /dev/urandom > m/large; cksum m/large > sum
        for directory in {1..300}; do mkdir m/$directory; (cd m/$directory; touch {1..1000}); done
        pandofs clone --read-only m m/snapshot; du -s m > /dev/null; cksum m/large | cmp - sum
        pandofs send m/snapshot | pandofs receive m/copy; pandofs scrub m > /dev/null; pandofs unmount m; echo lived"#;
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "lived\n");
}
