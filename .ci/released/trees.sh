# shellcheck shell=bash
# A tree that uses all that a volume can hold, and a way to compare two trees.

# Makes the directory $1.
make_tree() (
  mkdir -p "$1/deep/er" "$1/empty" "$1/links"
  cd "$1" || exit
  cp -a "$RELEASED/docs" "$RELEASED/crates/store" .
  head -c 5000000 /dev/urandom >large
  echo end | dd of=sparse bs=1M seek=9 status=none
  echo odd >$'\377 odd name'
  ln -s nowhere symlink
  mkfifo fifo
  mknod device c 1 3
  install --mode 4751 --owner 12345 --group 54321 /dev/null setuid
  touch --date '1960-01-01 00:00:00.123456789' ancient
  setfattr --name user.note --value kept large
  setfacl --modify user:12345:r,default:user:12345:rx deep
  cp -al store links/second
  ln large deep/er/third
)

# Changes that tree in each way that a log or an incremental backup records.
change_tree() (
  cd "$1" || exit
  echo patched | dd of=large bs=1 seek=123456 conv=notrunc status=none
  truncate --size 4000000 large
  mv docs deep/moved
  rm -r links/second/tests fifo
  ln sparse links/sparse
  chmod 600 ancient
)

# Prints all that a program can see of the tree $1, but for the inode numbers and the times that no backup keeps.
describe() (
  cd "$1" || exit
  find . -printf '%p %y %m %U:%G links=%n modified=%T@ %l\n' | sort
  find . -type f -print0 | sort -z | xargs -0 sha256sum
  find . -type c -exec stat --format '%n %t:%T' {} + | sort
  find . -print0 | sort -z | xargs -0 getfattr --no-dereference --dump --match - --encoding hex
  find . -type f -links +1 -printf '%p\t%i\n' | sort | awk -F '\t' '!($2 in first) { first[$2] = $1 } { print $1, "is", first[$2] }'
)

# Fails unless the tree $1 is as the file $2 describes.
expect_tree() {
  describe "$1" | diff --text "$2" - || fail "$1 is not what the release stored"
}
