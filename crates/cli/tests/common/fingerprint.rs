//! A tree in a form that can be compared.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The kind, mode, owner, time of modification and contents of everything below `root`.
pub(crate) fn fingerprint(root: impl AsRef<Path>) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    let mut directories = vec![PathBuf::new()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(root.as_ref().join(&directory)).unwrap() {
            let entry = entry.unwrap();
            let (path, metadata) = (directory.join(entry.file_name()), entry.metadata().unwrap());
            let contents = if metadata.is_file() {
                let mut hasher = DefaultHasher::new();
                hasher.write(&fs::read(entry.path()).unwrap());
                format!("{} bytes {:016x}", metadata.len(), hasher.finish())
            } else if metadata.is_symlink() {
                format!("-> {:?}", fs::read_link(entry.path()).unwrap())
            } else {
                format!("device {}", metadata.rdev())
            };
            if metadata.is_dir() {
                directories.push(path.clone());
            }
            let (mode, uid, gid) = (metadata.mode(), metadata.uid(), metadata.gid());
            let modified = format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec());
            found.insert(path, format!("{mode:o} {uid}:{gid} {modified} {contents}"));
        }
    }
    found
}
