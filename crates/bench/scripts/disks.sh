# shellcheck shell=bash
# Sourced by the scripts that compare file systems: loop devices that clean up after themselves, and a stopwatch.

PANDOFS=$(realpath "$(command -v "${PANDOFS:-pandofs}")")
RUNS=${RUNS:-3}
scratch=$(mktemp -d "${SCRATCH:-/var/tmp}/pandofs-bench-XXXXXX")
declare -A device

clean_up() {
    for name in "${!device[@]}"; do
        if mountpoint -q "$scratch/$name"; then detach "$name" || true; fi
        losetup --detach "${device[$name]}"
    done
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

# make_disk NAME SIZE: a loop device with direct I/O, so that nothing is cached below the file system.
make_disk() {
    fallocate --length "$2" "$scratch/$1.disk"
    device[$1]=$(losetup --find --show --direct-io=on "$scratch/$1.disk")
    mkdir "$scratch/$1"
}

# format NAME, where NAME is the kind of file system.
format() {
    case $1 in
        ext4) mkfs.ext4 -qF -J size=256 -E lazy_itable_init=0,lazy_journal_init=0,nodiscard "${device[$1]}" ;;
        btrfs) mkfs.btrfs -qf --nodiscard "${device[$1]}" ;;
        pandofs) "$PANDOFS" mkfs --force "${device[$1]}" ;;
    esac > /dev/null
}

# attach NAME mounts it on $scratch/NAME.
attach() {
    case $1 in
        pandofs) "$PANDOFS" mount -o allow_other,suid,dev "${device[$1]}" "$scratch/$1" ;;
        *) mount -o noatime "${device[$1]}" "$scratch/$1" ;;
    esac
}

# detach NAME also forgets all that was cached of the disk.
detach() {
    case $1 in
        pandofs) "$PANDOFS" unmount "$scratch/$1" ;;
        *) umount "$scratch/$1" ;;
    esac
    blockdev --flushbufs "${device[$1]}"
}

# measure ROW COMMAND... adds one time to a row.
measure() {
    local start=${EPOCHREALTIME/[.,]/}
    "${@:2}"
    echo $((${EPOCHREALTIME/[.,]/} - start)) >> "$scratch/$1.microseconds"
}

median() {
    sort -n "$scratch/$1.microseconds" | awk '{ times[NR] = $1 } END { print times[int((NR + 1) / 2)] }'
}

# report ROW [BASELINE] prints the median and range of a row, and how many times as long the baseline takes.
report() {
    sort -n "$scratch/$1.microseconds" | awk -v row="$1" -v median="$(median "$1")" -v baseline="$(median "${2:-$1}")" \
        -v name="${2-}" 'NR == 1 { least = $1 } END {
            printf "%-28s %9.1f ms  (%.1f to %.1f)", row, median / 1000, least / 1000, $1 / 1000
            print name == "" ? "" : sprintf("  %.1fx as fast as %s", baseline / median, name)
        }'
}
