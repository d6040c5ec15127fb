# shellcheck shell=bash disable=SC2154
# Sourced after disks.sh, in a mount namespace: a containerd with three snapshotters on a disk each, and images for it.

# shellcheck disable=SC2034
SNAPSHOTTERS=(overlayfs btrfs pandofs)
export CONTAINERD_SNAPSHOTTER
engine=()

mount -t tmpfs none /run
for name in ext4 btrfs pandofs; do make_disk $name 6G; done
cat > "$scratch/containerd.toml" <<CONFIG
version = 2
root = "$scratch/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.snapshotter.v1.overlayfs"]
  root_path = "$scratch/ext4"
[plugins."io.containerd.snapshotter.v1.btrfs"]
  root_path = "$scratch/btrfs"
[proxy_plugins.pandofs]
  type = "snapshot"
  address = "/run/pandofs.sock"
CONFIG

# Starts with empty disks.
start_engine() {
    rm -rf "$scratch/containerd"
    for name in ext4 btrfs pandofs; do format $name; done
    resume_engine
}

resume_engine() {
    for name in ext4 btrfs pandofs; do attach $name; done
    "$PANDOFS" snapshotter --socket /run/pandofs.sock "$scratch/pandofs" &
    engine=($!)
    until [[ -S /run/pandofs.sock ]]; do kill -0 $! && sleep 0.01; done
    containerd --config "$scratch/containerd.toml" --log-level fatal 2> >(grep -v level=info >&2) &
    engine+=($!)
    until [[ -S /run/containerd/containerd.sock ]]; do kill -0 $! && sleep 0.01; done
}

stop_engine() {
    ((${#engine[@]})) || return 0
    ctr tasks ls --quiet | xargs --no-run-if-empty ctr --timeout 2m tasks rm --force 2> /dev/null
    kill "${engine[@]}"
    wait "${engine[@]}"
    engine=()
    rm -f /run/containerd/containerd.sock
    for name in ext4 btrfs pandofs; do detach $name; done
}
trap 'stop_engine || true; clean_up' EXIT

# Makes all that the current snapshotter has written durable.
sync_disk() {
    case $CONTAINERD_SNAPSHOTTER in
        overlayfs) sync --file-system "$scratch/ext4" ;;
        btrfs) sync --file-system "$scratch/btrfs" ;;
        pandofs) "$PANDOFS" sync "$scratch/pandofs" ;;
    esac
}

# blob LAYOUT KIND stores its input, and prints the fields of its descriptor.
blob() {
    local hex
    hex=$(tee "$1/new" | sha256sum | cut -c -64)
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' "$2" "$hex" "$(stat -c %s "$1/new")"
    mv "$1/new" "$1/blobs/sha256/$hex"
}

# make_image NAME TAR... makes an OCI layout, whose layers are compressed with gzip unless COMPRESS is cat.
make_image() {
    local layout=$scratch/$1.layout tar layers='' diff_ids='' config manifest kind=layer.v1.tar+gzip
    [[ ${COMPRESS-} != cat ]] || kind=layer.v1.tar
    mkdir -p "$layout/blobs/sha256"
    for tar in "${@:2}"; do
        layers+=",{$(${COMPRESS:-gzip} < "$tar" | blob "$layout" $kind)}"
        diff_ids+=",\"sha256:$(sha256sum < "$tar" | cut -c -64)\""
    done
    config=$(printf '{"os":"linux","architecture":"%s","config":{"Env":["PATH=/usr/bin"]},"rootfs":{"type":"layers","diff_ids":[%s]}}' \
        "$(go env GOARCH)" "${diff_ids#,}" | blob "$layout" config.v1+json)
    manifest=$(printf '{"schemaVersion":2,"config":{%s},"layers":[%s]}' "$config" "${layers#,}" | blob "$layout" manifest.v1+json)
    printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"io.containerd.image.name":"%s"}}]}' "$manifest" "$1" > "$layout/index.json"
    echo '{"imageLayoutVersion":"1.0.0"}' > "$layout/oci-layout"
}

# load NAME gives containerd an image's blobs, and no snapshotter anything.
load() {
    tar -C "$scratch/$1.layout" -c . | ctr images import --no-unpack -
    digest=$(ctr images ls | awk 'NR == 2 { print $3 }')
    sync --file-system "$scratch"
}

# Unpacks the image that was loaded last.
unpack() {
    ctr snapshots unpack --snapshotter "$CONTAINERD_SNAPSHOTTER" "$digest" > /dev/null
}

# Containers stay in the caller's control group.
run() {
    ctr run --cgroup '' "$@"
}
