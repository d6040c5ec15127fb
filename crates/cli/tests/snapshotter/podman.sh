# shellcheck shell=bash
# Podman keeps its storage in a volume, with the driver that it chooses. `engines.rs` runs this in a mount namespace.

mount -t tmpfs none /run
# Podman keeps a cache and its locks in these.
mount --mkdir -t tmpfs none /var/lib/containers
mount -t tmpfs none /dev/shm
pandofs mount --create -o allow_other,suid,dev image m
podman() { command podman --root "$PWD/m/storage" --runtime runc --cgroup-manager cgroupfs --events-backend none "$@"; }
# A test machine may let nobody raise limits or configure a network.
run() { podman run --pull never --network none --cgroups no-conmon --ulimit nofile=1024 --ulimit nproc=1024 "$@"; }

[[ $(podman info --format '{{.Store.GraphDriverName}}') == overlay ]]
podman load --input "$IMAGE"
name=$(podman images --quiet)
[[ $(run --rm "$name" sh -c 'ls /old; cat /etc/gone || stat -c %h /old/new' | xargs) == 'link new 2' ]]
run --name changed "$name" sh -ec 'echo more >> /large; mv /old /moved; rm /etc/kept; ln /moved/new /new'
podman commit --quiet changed committed
podman rm changed
check='ls /moved; cat /new; test ! -e /old -a ! -e /etc/kept'
[[ $(run --rm committed sh -ec "$check" | xargs) == 'link new upper' ]]

# What it saves is what `import` reads.
podman tag "$name" original
podman save --multi-image-archive --output both.tar committed original
pandofs import docker-archive:both.tar:committed m/docker
podman save --format oci-archive committed | pandofs import oci-archive:- m/oci
pandofs import docker-archive:both.tar:original m/original
for tree in docker oci; do [[ $(chroot m/$tree /bin/sh -ec "$check" | xargs) == 'link new upper' ]]; done
test -e m/original/etc/kept

podman rmi --all --force
if mountpoint -q m/storage/overlay; then umount m/storage/overlay; fi
pandofs unmount m
pandofs check image
echo passed
