//! Everything about a tree is kept, by every route.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixListener;

use super::{assert_same, make_varied_tree, portrait};
use crate::common::*;

/// What makes GNU tar keep all that it can.
const GNU_TAR: &str = "tar --numeric-owner --acls --xattrs --xattrs-include='*' --warning=no-timestamp -p";

#[test]
fn a_directory_goes_in_and_out_of_an_image() {
    let image = Image::new();
    make_varied_tree(&image.outside(""));
    UnixListener::bind(image.outside("source/socket")).unwrap();
    shell(image.outside(""), "touch -a -d @1234567890.987654321 source/a/file; setfacl -m d:u:99:rwx .");

    let report = pandofs!("import", "--json", image.outside("source"), image.tree("tree")).json();
    let entries: u64 = shell(image.outside("source"), "find . -printf x | wc -c").trim().parse().unwrap();
    assert_eq!((&report["entries"], &report["warnings"]), (&entries.into(), &serde_json::json!([])));
    assert_eq!(pandofs!("export", "--json", image.tree("tree"), image.outside("copy")).json()["entries"], entries);

    let file = fs::metadata(image.outside("copy/a/file")).unwrap();
    assert_eq!((file.atime(), file.atime_nsec()), (1_234_567_890, 987_654_321));
    assert!(fs::metadata(image.outside("copy/socket")).unwrap().file_type().is_socket());
    assert_same(&portrait(image.outside("copy")), &portrait(image.outside("source")));
    image.check();
}

#[test]
fn a_mount_shows_what_was_imported_and_exports_it() {
    let Some(mount) = Mounted::new() else { return };
    make_varied_tree(&mount.outside(""));
    let expected = portrait(mount.outside("source"));
    // The kernel now remembers that the name is missing, and must be told otherwise.
    assert!(!mount.path("tree").exists());
    pandofs!("import", mount.outside("source"), mount.path("tree")).succeeds();
    assert_same(&portrait(mount.path("tree")), &expected);

    // The command's own reads and writes come back through the mount that is serving it.
    shell(&mount.directory, "pandofs import tree second; pandofs export second third; pandofs export third t.tar");
    shell(&mount.directory, "pandofs import t.tar fourth/");
    mount.kill();
    mount.mount();
    assert_same(&portrait(mount.path("fourth")), &expected);
    mount.check();
}

#[test]
fn what_gnu_tar_writes_imports_as_it_would_unpack_it() {
    let image = Image::new();
    make_varied_tree(&image.outside(""));
    for (index, options) in [
        "--format=pax --sparse --xattrs --xattrs-include='*' --acls",
        "--format=pax --sparse-version=0.0 --acls --pax-option=comment=global",
        "--format=pax --sparse-version=0.1",
        "--format=gnu --sparse --label=label",
        "--format=oldgnu --sparse --listed-incremental=state",
        "--format=ustar --exclude='*nnn*' --exclude='*hole*' --exclude=long-symlink --exclude=dangling",
        "--format=v7 --exclude='*nnn*' --exclude='*hole*' --exclude={long-symlink,dangling,fifo,char,block}",
    ]
    .into_iter()
    .enumerate()
    {
        shell(
            image.outside(""),
            &format!(
                "tar {options} -C source -cf {index}.tar .
                mkdir gnu{index}; {GNU_TAR} --delay-directory-restore -C gnu{index} -xf {index}.tar
                pandofs import {index}.tar image:/{index}; pandofs export image:/{index} ours{index}"
            ),
        );
        println!("{options}");
        assert_same(&portrait(image.outside(format!("ours{index}"))), &portrait(image.outside(format!("gnu{index}"))));
    }
}

#[test]
fn gnu_tar_unpacks_an_export_without_loss_or_complaint() {
    let image = Image::new();
    make_varied_tree(&image.outside(""));
    let script = "pandofs import source image:/tree; mkdir copy; pandofs export image:/tree - | TAR -C copy -x 2>&1";
    assert_eq!(shell(image.outside(""), &script.replace("TAR", GNU_TAR)), "");
    assert_same(&portrait(image.outside("copy")), &portrait(image.outside("source")));
}

#[test]
fn compression_is_chosen_by_name_and_recognised_by_content() {
    shell(
        Image::new().outside(""),
        "mkdir source; seq 100000 > source/BZh9; pandofs import source image:/tree; pandofs export image:/tree plain.tar
        for pair in gzip:t.tar.gz gzip:T.TGZ zstd:t.tar.zst xz:t.tar.xz; do
            pandofs export image:/tree ${pair#*:}
            ${pair%:*} -dc < ${pair#*:} | cmp - plain.tar
        done
        pandofs export --format=zstd image:/tree - | zstd -dc | cmp - plain.tar
        for filter in cat gzip 'zstd --long=30' pzstd 'xz -0'; do
            $filter < plain.tar > misnamed.tar.bz2
            pandofs import --replace misnamed.tar.bz2 image:/copy
            pandofs export image:/copy - | cmp - plain.tar
            cat misnamed.tar.bz2 | pandofs import --replace - image:/copy
            pandofs export image:/copy /dev/stdout | cmp - plain.tar
        done
        pandofs import <(cat plain.tar) image:/piped; pandofs import - image:/redirected < plain.tar
        pandofs export image:/piped - | cmp - <(cat plain.tar)
        pandofs export image:/redirected - | cmp - plain.tar",
    );
}

#[test]
fn a_tree_may_be_deeper_than_paths_and_descriptors_allow() {
    let found = shell(
        Image::new().outside(""),
        r"mkdir source; top=$PWD; name=$(printf 'n%.0s' $(seq 100))
        (cd source; for _ in $(seq 70); do mkdir $name; cd $name; done; echo deep > file; ln -s file symlink; ln file $top/source/z)
        (ulimit -n 40; pandofs import source image:/tree; pandofs export image:/tree copy)
        find copy -name symlink -execdir cat {} \; ; stat -c %h copy/z",
    );
    assert_eq!(found, "deep\n2\n");
}

#[test]
fn without_root_an_image_keeps_owners_and_a_directory_says_what_it_could_not() {
    if !is_root() {
        return skip("it takes root to make the tree and to become another user");
    }
    let image = Image::new();
    make_varied_tree(&image.outside(""));
    let prepare =
        "mkdir source/a/shut; echo 1 > source/a/shut/file; ln source/a/shut/file source/zz; chmod 0 source/a/shut
        ln source/char source/char-too; mkdir home; chown 65534 home; cp $(command -v pandofs) home";
    shell(
        image.outside(""),
        &format!("{prepare}; pandofs import source image:/t; pandofs export image:/t home/in.tar"),
    );
    let warnings = shell(
        image.outside("home"),
        "setpriv --reuid=65534 --regid=65534 --clear-groups bash -ec '
            ./pandofs mkfs volume; ./pandofs import in.tar volume:/tree
            ./pandofs export volume:/tree out.tar; ./pandofs export volume:/tree copy
            ./pandofs import --no-same-owner in.tar volume:/mine; ./pandofs export volume:/mine mine.tar' 2>&1",
    );
    shell(image.outside(""), &format!("mkdir unpacked; {GNU_TAR} -C unpacked -xf home/out.tar"));
    assert_same(&portrait(image.outside("unpacked")), &portrait(image.outside("source")));

    for expected in ["owners were not kept", "device files were left out, because only root can make them (3 in all"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    let modes = shell(image.outside("home/copy"), "stat -c '%a %u %h' a/b/c/large a/shut zz");
    assert_eq!(modes, "755 65534 1\n0 65534 2\n644 65534 2\n");
    let owners = shell(image.outside("home"), "tar --numeric-owner -tvf mine.tar | cut -d ' ' -f 2 | sort -u");
    assert_eq!(owners, "65534/65534\n");
}

#[test]
fn progress_is_drawn_on_a_terminal() {
    let drawn = shell(
        Image::new().outside(""),
        "mkdir source; seq 2000000 > source/file; tar -cf in.tar source
        export TERM=xterm
        script -qec '{ head -c 99999 in.tar; sleep 1.5; tail -c +100000 in.tar; } | pandofs import - image:/t' /dev/null
        script -qec 'pandofs export image:/t - | { sleep 1.5; wc -c; }' /dev/null",
    );
    assert!(drawn.contains("Importing") && drawn.contains("Exporting"), "{drawn}");
}

#[test]
fn directories_without_an_entry_belong_to_the_importer_and_not_to_the_server() {
    let script = format!(
        "fuse_device 666; echo user_allow_other > fuse.conf; mount --bind fuse.conf /etc/fuse.conf
        mkdir -p implied; touch implied/file; tar -cf in.tar implied/file
        {AS_USER} pandofs mount --create -o allow_other image mount
        pandofs import in.tar mount/tree > /dev/null; stat -c %u mount mount/tree/implied; pandofs unmount mount"
    );
    isolated(&script).inspect(|owners| assert_eq!(owners, "65534\n0\n"));
}
