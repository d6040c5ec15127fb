# shellcheck shell=bash
# A containerd of the test's own keeps its roots in a volume. `engines.rs` runs this in a mount namespace.

mount -t tmpfs none /run
cat > config.toml <<CONFIG
version = 2
root = "$PWD/root"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[proxy_plugins.pandofs]
  type = "snapshot"
  address = "/run/pandofs/snapshotter.sock"
  capabilities = ["remap-ids"]
[[plugins."io.containerd.transfer.v1.local".unpack_config]]
  platform = "linux"
  snapshotter = "pandofs"
CONFIG
export CONTAINERD_SNAPSHOTTER=pandofs
name=example.org/test:1

eventually() {
    for _ in $(seq 600); do "$@" && return; sleep 0.1; done
    "$@"
}
start_snapshotter() {
    pandofs snapshotter --socket /run/pandofs/snapshotter.sock m &
    snapshotter=$!
}
run() { ctr run --cgroup '' "$@"; }
used_mebibytes() { pandofs sync --reclaim m && df --block-size 1M --output=used m | tail -n 1; }
is_empty_again() { [[ $(ls m/trees) == empty ]] && (($(used_mebibytes) <= empty_mebibytes + 2)); }
clean_up() {
    ctr --timeout 10s tasks rm --force lasting 2> /dev/null || true
    jobs -p | xargs -r kill
    wait
    detach_all
}
trap clean_up EXIT

pandofs mount --create -o allow_other,suid,dev image m
empty_mebibytes=$(used_mebibytes)
start_snapshotter
containerd --config config.toml --log-level warn &
eventually ctr snapshots ls

ctr images import "$IMAGE"
(($(used_mebibytes) >= empty_mebibytes + 32))
[[ $(run --rm $name first sh -c 'ls /etc /old; stat -c %h /old/new' | xargs) == '/etc: kept /old: link new 2' ]]

# Change a container, commit it, and start from the result.
run $name changed sh -ec 'echo more >> /large; mv /old /moved; ln /etc/kept /kept; rm /moved/link; echo new > /kept'
ctr snapshots usage -b changed | awk 'NR == 2 { exit !($2 > 0 && $2 < 65536) }'
ctr snapshots diff changed > changes.tar.gz
tar -tf changes.tar.gz | grep -x .wh.old
ctr snapshots commit committed changed
ctr containers rm changed
ctr snapshots prepare child committed
mkdir child
ctr snapshots mounts "$PWD/child" child | sh -e
[[ $(run --rm --rootfs "$PWD/child" child /bin/sh -c 'cat /etc/kept; ls /moved' | xargs) == 'new new' ]]
umount child
ctr snapshots rm child committed

limit=containerd.io/snapshot/max-size=1048576
run --rm --snapshotter-label $limit $name limited sh -c 'cp /large /copy 2>&1; rm /copy; cp /etc/kept /copy' | grep -i quota

# containerd 1 cannot map a mount, and changes every owner in a copy of the image instead.
mapping=(--uidmap 0:100000:65536 --gidmap 0:100000:65536)
[[ $(containerd --version) == *\ v2.* || $(containerd --version) == *\ 2.* ]] && mapping+=(--remap-labels)
[[ $(run --rm "${mapping[@]}" $name mapped sh -ec 'echo > /new; stat -c %u /new /large' | xargs) == '0 0' ]]

# A container outlives the snapshotter.
run --detach $name lasting sleep 1000
kill -KILL $snapshotter
wait $snapshotter || true
ctr tasks exec --exec-id write lasting sh -c 'echo meanwhile > /note'
start_snapshotter
eventually ctr snapshots usage lasting
[[ $(ctr tasks exec --exec-id read lasting cat /note) == meanwhile ]]
ctr tasks rm --force lasting
ctr containers rm lasting

ctr images rm --sync $name
eventually is_empty_again
jobs -p | xargs kill
wait
pandofs unmount m
pandofs check image
echo passed
