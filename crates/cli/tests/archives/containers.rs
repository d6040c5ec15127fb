//! Real programs in clones of a Debian root. The long test needs root, debootstrap, bubblewrap and LXC.
//!
//! The root is fetched from debootstrap's default mirror, unless `PANDOFS_DEBIAN_ROOT` names one that is made already.

use std::path::{Path, PathBuf};

use super::images::add_image;
use super::{assert_same, portrait};
use crate::common::*;

/// Changes and uses much of a root: dpkg unpacks, renames, syncs and runs a script, and Perl loads shared libraries.
const WORK: &str = r#"
    set -e; export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    dpkg --verify coreutils bash dpkg
    mkdir -p /tmp/greet/DEBIAN /tmp/greet/usr/bin; cd /tmp
    printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: greets\n' > greet/DEBIAN/control
    printf '#!/bin/sh -e\nuseradd --system greeter\n' > greet/DEBIAN/postinst
    printf '#!/usr/bin/perl\nuse POSIX; print "hello ", floor(42.5), "\\n";\n' > greet/usr/bin/greet
    chmod 755 greet/DEBIAN/postinst greet/usr/bin/greet
    dpkg-deb --build greet greet.deb >&2
    dpkg --install greet.deb >&2
    dpkg --install /var/cache/apt/archives/tar_*.deb /var/cache/apt/archives/libc6_*.deb >&2
    dpkg --audit
    setpriv --reuid=greeter --regid=nogroup --clear-groups sh -ec 'greet; ! cat /etc/shadow 2> /dev/null'
"#;

fn template() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../packaging/lxc/lxc-pandofs")
}

fn debian_root(scratch: &Path) -> PathBuf {
    std::env::var_os("PANDOFS_DEBIAN_ROOT").map(PathBuf::from).unwrap_or_else(|| {
        shell(scratch, "debootstrap --variant=minbase bookworm debootstrap");
        scratch.join("debootstrap")
    })
}

#[test]
fn the_lxc_template_names_a_clone_and_follows_no_symlink_of_the_image() {
    let Some(mount) = Mounted::new() else { return };
    let run = |script: &str| {
        let create =
            r#"create() { mkdir -p "$1/rootfs"; "$TEMPLATE" --path="$1" --name="$1" --rootfs="$1/rootfs" "${@:2}"; }"#;
        let mut command = shell_command(&mount.directory, &format!("{create}\n{script}"));
        command.env("TEMPLATE", template());
        command
    };
    let script = r#"
        mkdir -p host plain/etc linked/etc bare; echo old | tee host/hostname > plain/etc/hostname
        ln -s "$PWD/host/hostname" linked/etc; ln -s "$PWD/host" bare/etc; ln -s plain latest
        create one --from latest; create two --from=linked; create three --from bare
        cat {one,two}/rootfs/etc/hostname host/hostname plain/etc/hostname; tail -n 1 three/config"#;
    assert_eq!(run(script).succeeds(), "one\ntwo\nold\nold\nlxc.uts.name = three\n");
    assert_mentions(&run("create four --from plain --mapped-uid 1").fails(1), &["id map"]);
    assert_mentions(&run("create four").fails(2), &["--from"]);
    run("create four --from host/hostname").fails(1);
    run("create one --from bare").fails(1);
    assert_eq!(run("ls four/rootfs; cat one/rootfs/etc/hostname").succeeds(), "one\n");
}

#[test]
#[ignore = "fetches a Debian root"]
fn soak_programs_run_in_clones_of_a_debian_root() {
    if !is_root() {
        return skip("containers take root");
    }
    let Some(mount) = Mounted::with(&[], &["-o", "allow_other,suid,dev"]) else { return };
    let scratch = mount.outside("");
    let root = debian_root(&scratch);
    let expected = portrait(&root);
    pandofs!("import", "--read-only", root, mount.path("debian")).succeeds();
    assert_same(&portrait(mount.path("debian")), &expected);
    let run =
        |script: &str| shell_command(&mount.directory, script).env("WORK", WORK).env("TEMPLATE", template()).succeeds();

    // The same root as an image, under a layer that adds and removes.
    pandofs!("export", mount.path("debian"), scratch.join("base.tar")).succeeds();
    shell(&scratch, "mkdir -p upper/etc; touch upper/etc/{added,.wh.issue}; tar -C upper -cf upper.tar etc");
    add_image(&scratch, "layout", "latest", "base.tar upper.tar");
    run("pandofs import oci:../layout image; test -e image/etc/added -a ! -e image/etc/issue");

    assert_eq!(run(r#"pandofs clone debian one; chroot one bash -c "$WORK""#), "hello 42\n");
    let bubblewrap = r#"bwrap --bind two / --dev /dev --proc /proc --unshare-pid --unshare-net bash -c "$WORK""#;
    assert_eq!(run(&format!("pandofs clone image two; {bubblewrap}")), "hello 42\n");

    let lxc = r#"
        mkdir lxc; echo 'lxc.net.0.type = empty' > ../lxc.conf
        lxc-create -P "$PWD/lxc" -n three -f ../lxc.conf -t "$TEMPLATE" -- --from "$PWD/debian" >&2
        lxc-start -P "$PWD/lxc" -n three --foreground -- bash -c "($WORK) > /said 2> /log; hostname >> /said" >&2
        cat lxc/three/rootfs/log >&2; cat lxc/three/rootfs/{said,etc/hostname}"#;
    assert_eq!(run(lxc), "hello 42\nthree\nthree\n");

    mount.remount();
    assert_eq!(run("chroot one greet; chroot two greet; chroot lxc/three/rootfs greet"), "hello 42\n".repeat(3));
    run(r#"lxc-destroy -P "$PWD/lxc" -n three; test ! -e lxc/three"#);
    assert_same(&portrait(mount.path("debian")), &expected);
    mount.check();
}
