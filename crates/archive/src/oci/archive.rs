//! An image archive: a tar file whose members are read in any order, where they lie.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::files::Part;
use crate::entry::Body;
use crate::error::OnFile;
use crate::pump::{Counted, pump};
use crate::{Compression, Error, Progress, Result, tar};

/// `docker save` links a layer that repeats to its first copy. No archive needs a longer chain.
const LINKS_MAX: usize = 8;
/// Bounds the memory of the list of members, since a small compressed archive can hold gigabytes of names. It is room
/// for about 100,000 layers.
const LIST_BYTES_MAX: usize = 16 << 20;

pub(crate) struct Archive {
    whole: Part,
    members: HashMap<PathBuf, Member>,
}

enum Member {
    File(Range<u64>),
    /// To a name from the archive's root.
    Link(PathBuf),
}

impl Archive {
    /// Reads all of `file`. Unless it is a plain tar file that can be read again, it is copied to a temporary one.
    pub(crate) fn open(mut file: File, shown: &Path, progress: Progress) -> Result<Archive> {
        let can_be_read_again = file.metadata().on(shown)?.is_file() && file.stream_position().on(shown)? == 0;
        let (compression, head) = Compression::detect(&file).on(shown)?;
        if compression == Compression::None && !tar::is_header(&head) {
            return Err(Error::NotAnArchive);
        } else if compression != Compression::None || !can_be_read_again {
            let source = head.chain(Counted { source: file, progress });
            file = spool(compression.decoder(source).on(shown)?, shown)?;
        }
        let whole = Part { range: 0..file.metadata().on(shown)?.len(), file: Arc::new(file), shown: shown.into() };
        Ok(Archive { members: list_members(&whole).map_err(|error| error.in_file(shown))?, whole })
    }

    pub(super) fn find(&self, name: &Path) -> Option<Part> {
        let mut name = &follow(Path::new(""), name);
        for _ in 0..LINKS_MAX {
            match self.members.get(name)? {
                Member::File(range) => return Some(Part { range: range.clone(), ..self.whole.clone() }),
                Member::Link(target) => name = target,
            }
        }
        None
    }
}

/// An image can be larger than `/tmp`, which is often in memory.
fn spool(source: impl Read, shown: &Path) -> Result<File> {
    let directory = std::env::var_os("TMPDIR").filter(|path| !path.is_empty()).map_or("/var/tmp".into(), PathBuf::from);
    let refused = |cause| Error::Spool { directory: directory.clone(), cause };
    let mut copy = tempfile::tempfile_in(&directory).map_err(refused)?;
    pump(source, Some(shown), |piece| copy.write_all(piece).map_err(refused))?;
    Ok(copy)
}

fn list_members(whole: &Part) -> Result<HashMap<PathBuf, Member>> {
    let (mut reader, mut members, mut list_bytes) = (tar::Reader::new(whole.clone()), HashMap::new(), 0);
    while let Some(entry) = reader.next_entry()? {
        let member = match entry.body {
            Body::File { size_bytes, .. } if reader.unread_range().end - reader.unread_range().start == size_bytes => {
                Member::File(reader.unread_range())
            }
            Body::File { .. } => return Err(Error::entry(&entry.path, "a part of an image cannot be a sparse file")),
            Body::HardLink(target) => Member::Link(target),
            Body::Symlink(target) => Member::Link(follow(entry.path.parent().unwrap_or(&entry.path), &target)),
            _ => continue,
        };
        let target_bytes = if let Member::Link(target) = &member { target.capacity() } else { 0 };
        list_bytes += size_of::<(PathBuf, Member)>() + entry.path.capacity() + target_bytes;
        if list_bytes > LIST_BYTES_MAX {
            return Err(Error::Layout("it lists too many files to be an archive of images".into()));
        }
        members.insert(entry.path, member);
    }
    Ok(members)
}

/// The name that `path` has from `directory`. It only ever names a member, never a file of this machine.
fn follow(directory: &Path, path: &Path) -> PathBuf {
    let mut name = PathBuf::new();
    for component in directory.join(path).components() {
        match component {
            Component::Normal(next) => name.push(next),
            Component::ParentDir => _ = name.pop(),
            _ => {}
        }
    }
    name
}
