# shellcheck shell=bash
# What the checks in this directory share. .ci/promises runs them, and sets:
#
#   OLD, NEW             the released program, and the one under test
#   RELEASED, CHECKOUT   their source trees
#   WEED                 the S3 server
#
# Sourcing this enters a scratch directory. When the check ends, that goes, with its mounts and background jobs.
set -euo pipefail
export LC_ALL=C GIT_CONFIG_GLOBAL=/dev/null
scratch=$(mktemp -d)
cd "$scratch"

clean_up() {
  cd /
  jobs -p | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
  wait 2>/dev/null
  findmnt --list --noheadings --output TARGET | awk -v top="$scratch/" 'index($0, top) == 1' | xargs --no-run-if-empty umount --lazy
  rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

fail() {
  echo "$0: $*" >&2
  exit 1
}

# Prints the code blocks of one language from a page of the released manual, or only the block with a given number.
released_blocks() {
  awk -v fence="\`\`\`$2" -v wanted="${3:-}" '
    /^```/ { inside = $0 == fence; count += inside; next }
    inside && (wanted == "" || count == wanted)' "$RELEASED/docs/$1"
}
