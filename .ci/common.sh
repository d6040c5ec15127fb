# shellcheck shell=bash
# What the scripts in this directory share. Source it from the root of the repository.

# Announces a stage, with the seconds since the script began.
stage() {
  printf '\n== [%4d s] %s\n' "$SECONDS" "$*"
}

# Installs those of the given Debian packages that are missing.
install_packages() {
  local package missing=() as_root=(env)
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo env)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs the programs that the tests call, and the packages given.
install_test_packages() {
  install_packages acl attr bsdutils build-essential busybox-static cmake e2fsprogs fuse3 git libarchive-tools ninja-build openssl \
    procps python3-{pip,pytest,setuptools,venv,wheel} rsync sqlite3 tar util-linux xz-utils zstd "$@"
}

# Installs what `cargo test --workspace` needs in order to skip nothing.
install_test_tools() {
  install_test_packages "$@"
  if [[ -x .ci/install-seaweedfs ]]; then
    PANDOFS_WEED=$(.ci/install-seaweedfs)
    export PANDOFS_WEED
  fi
  # The mount tests skip themselves without it, and a run that skipped them would prove little.
  if ! : 3<>/dev/fuse; then
    echo "/dev/fuse cannot be opened, so nothing can be mounted" >&2
    return 1
  fi
}

# Puts pjdfstest and fsx on the path.
install_conformance_tools() {
  local tools=${CARGO_TARGET_DIR:-$PWD/target}/tools
  PATH=$PATH:$tools/bin
  if ! command -v pjdfstest >/dev/null || ! command -v fsx >/dev/null; then
    install_packages libacl1-dev
    cargo install --quiet --locked --debug --root "$tools" pjdfstest@0.2.2 fsx@0.3.2
  fi
}
