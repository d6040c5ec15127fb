//! OCI images through the command line. What layers mean is tested in `pandofs-archive`.

use std::path::Path;

use crate::common::*;

/// Adds to `layout` an image called `tag`, with one gzip layer for each tar in `layers`.
pub(crate) fn add_image(scratch: &Path, layout: &str, tag: &str, layers: &str) {
    let script = r#"
        mkdir -p "$layout/blobs/sha256"
        blob() {
            cat > blob; local hex; hex=$(sha256sum < blob | cut -c -64)
            printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' $1 $hex $(stat -c %s blob)
            mv blob "$layout/blobs/sha256/$hex"
        }
        blobs= diff_ids=
        for layer in $layers; do
            blobs+=",{$(gzip -1 < $layer | blob layer.v1.tar+gzip)}"
            diff_ids+=",\"sha256:$(sha256sum < $layer | cut -c -64)\""
        done
        config='{"os":"linux","architecture":"%s","config":{"Env":["PATH=/bin"]},"rootfs":{"type":"layers","diff_ids":[%s]}}'
        config=$(printf "$config" $(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/') "${diff_ids#,}" | blob config.v1+json)
        manifest=$(printf '{"schemaVersion":2,"config":{%s},"layers":[%s]}' "$config" "${blobs#,}" | blob manifest.v1+json)
        printf '{%s,"annotations":{"org.opencontainers.image.ref.name":"%s"}}\n' "$manifest" "$tag" >> manifests
        printf '{"schemaVersion":2,"manifests":[%s]}' "$(paste -sd , manifests)" > "$layout/index.json"
        echo '{"imageLayoutVersion":"1.0.0"}' > "$layout/oci-layout""#;
    shell_command(scratch, script).envs([("layout", layout), ("tag", tag), ("layers", layers)]).succeeds();
}

#[test]
fn images_on_a_mount_share_their_base() {
    let Some(mount) = Mounted::new() else { return };
    let scratch = mount.outside("");
    std::fs::write(mount.outside("large"), random_bytes(1, 8 << 20)).unwrap();
    shell(&scratch, "touch old new .wh.old; tar -cf base.tar large old; tar -cf upper.tar new .wh.old");
    add_image(&scratch, "my:layout", "base:1.0", "base.tar");
    shell(&scratch, "pandofs import --no-keep-layers oci:my:layout mount/only");
    assert_eq!(shell(&scratch, "ls -A mount; pandofs rm mount/only"), "only\n");

    add_image(&scratch, "my:layout", "upper", "base.tar upper.tar");
    let message = shell_command(&scratch, "pandofs import oci:my:layout mount/which").fails(1);
    assert!(message.contains("its tags are base:1.0, upper"), "{message}");

    shell(&scratch, "test ! -e mount/.oci-layers; pandofs import --read-only oci:my:layout:base:1.0 mount/base");
    let base_bytes = mount.used_bytes();
    let report = shell_command(&scratch, "pandofs import --json oci:my:layout:upper mount/upper").json();
    assert_eq!((&report["reused_layers"], &report["entries"]), (&1.into(), &1.into()));
    assert!(mount.used_bytes() < base_bytes + (1 << 20));
    assert_eq!(shell(&mount.directory, "ls -A base upper"), "base:\nlarge\nold\n\nupper:\nlarge\nnew\n");
    assert_eq!(shell(&mount.directory, "ls .oci-layers | wc -l; touch upper/new; ! touch base/old"), "2\n");

    shell(&scratch, "pandofs rm mount/.oci-layers mount/base; cmp large mount/upper/large");
    mount.check();
}

#[test]
fn an_image_archive_comes_from_a_file_or_a_pipe() {
    let image = Image::new();
    let scratch = image.outside("");
    shell(&scratch, "touch old new .wh.old; tar -cf base.tar old; tar -cf upper.tar new .wh.old");
    add_image(&scratch, "layout", "base:1.0", "base.tar");
    add_image(&scratch, "layout", "upper", "base.tar upper.tar");
    let script = "
        tar -C layout -c . > saved:1.tar
        pandofs import oci-archive:saved:1.tar:base:1.0 image:/file
        zstd < saved:1.tar | pandofs import oci-archive:-:upper image:/pipe
        pandofs import oci-archive:<(cat saved:1.tar):upper image:/other
        for tree in file pipe other; do pandofs export image:/$tree - | tar -t | grep -o '[a-z]\\+'; done";
    assert_eq!(shell(&scratch, script), "old\nnew\nnew\n");

    for (command, expected) in [
        ("pandofs import oci-archive:saved:1.tar", "its tags are base:1.0, upper"),
        ("pandofs import docker-archive:saved:1.tar", "try oci-archive: before"),
        ("pandofs import oci-archive:layout", "try oci: before"),
        ("pandofs import oci:base.tar", "try oci-archive: before"),
        ("pandofs import docker-archive:base.tar", "give its path alone"),
        ("pandofs import docker-archive:missing:tag", "missing: No such file"),
        ("gzip < saved:1.tar | TMPDIR=missing pandofs import oci-archive:-:upper", "set TMPDIR"),
    ] {
        assert_mentions(&shell_command(&scratch, &format!("{command} image:/refused")).fails(1), &[expected]);
    }
    assert_mentions(&shell(&scratch, "pandofs import saved:1.tar image:/refused 2>&1"), &["oci-archive:"]);
    image.check();
}
