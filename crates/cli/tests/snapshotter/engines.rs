//! containerd's test suite, and containerd and Podman themselves. `.ci/soak` installs what they need.

use crate::archives::images::add_image;
use crate::common::*;

const GO_MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../snapshotter/go");

/// Two layers on BusyBox. The upper one removes a file, empties a directory, and links to a file of its own.
const LAYERS: &str = r#"
    mkdir -p base/{bin,etc,old} upper/{etc,old}
    cp "$(command -v busybox)" base/bin/; for name in sh cat cp ls rm mv ln stat head id sleep; do ln base/bin/{busybox,$name}; done
    head -c 32M /dev/urandom > base/large; echo lower | tee base/etc/{gone,kept} > base/old/file
    touch upper/etc/.wh.gone upper/old/.wh..wh..opq; echo upper > upper/old/new; ln upper/old/{new,link}
    for layer in base upper; do tar -C $layer --sort=name -cf $layer.tar .; done"#;

/// Runs a script that finds the image `example.org/test:1` in the archive `$IMAGE`.
fn with_image(script: &str) {
    let scratch = tempfile::tempdir().unwrap();
    shell(&scratch, LAYERS);
    add_image(scratch.path(), "layout", "example.org/test:1", "base.tar upper.tar");
    shell(&scratch, "tar -C layout -cf image.tar .");
    if let Some(output) = isolated(&format!("IMAGE={:?}\n{script}", scratch.path().join("image.tar"))) {
        assert!(output.ends_with("passed\n"), "{output}");
    }
}

#[test]
#[ignore = "needs containerd and runc"]
fn soak_containerd_runs_changes_commits_and_removes_containers() {
    with_image(include_str!("containerd.sh"));
}

/// Debian's containerd is too old for id-mapped mounts and the transfer service.
#[test]
#[ignore = "needs Go and runc, and fetches containerd's module"]
fn soak_containerd_2_does_the_same_with_id_mapped_mounts() {
    if !has_linux(6, 12) {
        return skip("id-mapped mounts need Linux 6.12");
    }
    let build = format!(
        r#"module=github.com/containerd/containerd/v2; version=$(go -C {GO_MODULE:?} list -m -f '{{{{.Version}}}}' $module)
        GOBIN=$PWD/bin go install -tags no_btrfs,no_cri,no_devmapper,no_tracing,no_zfs \
            $module/cmd/{{containerd,containerd-shim-runc-v2,ctr}}@"$version""#
    );
    with_image(&format!("{build}\n{}", include_str!("containerd.sh")));
}

#[test]
#[ignore = "needs Podman and runc"]
fn soak_podman_keeps_its_storage_on_a_volume() {
    with_image(include_str!("podman.sh"));
}

#[test]
#[ignore = "needs Go, and fetches containerd's module"]
fn soak_containerd_passes_the_snapshotter_in_its_own_suite() {
    let skipped = if has_linux(6, 12) { "" } else { "-skip MappedIDs" };
    let script = format!(
        r#"pandofs mount --create -o allow_other,suid,dev image m
        (export PANDOFS_MOUNT=$PWD/m; cd {GO_MODULE:?}; test -z "$(gofmt -l .)"; go vet ./...; go test -count 1 -v {skipped} .)
        pandofs unmount m; pandofs check image"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_mentions(&output, &["--- PASS: TestSuite/Basic", "--- PASS: TestSuite/128LayersMount"]);
    assert!(!output.contains("--- SKIP"), "{output}");
}
