//! The records inside frames: a heading, then steps that turn the base, or nothing, into the snapshot.
//!
//! A step acts on the current path, which a path record changes. That record holds only the difference from the path
//! before, so the records of a directory do not depend on where it lies.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pandofs_volume::codec::Encode;
use pandofs_volume::{FILE_BYTES_MAX, Flags, Metadata, NAME_BYTES_MAX, New, Provenance, Timestamp};

use crate::wire::{Malformed, Reader};

const PATH: u8 = 1;
const PUT: u8 = 2;
const CLONE_FROM_BASE: u8 = 3;
const CLONE_WITHIN: u8 = 4;
const LINK: u8 = 5;
const REMOVE: u8 = 6;
const SET_METADATA: u8 = 7;
const SET_SIZE: u8 = 8;
const PUNCH: u8 = 9;
const WRITE: u8 = 10;
const SET_FLAGS: u8 = 11;
const MARK: u8 = 12;

const IMMUTABLE: u8 = 1;
const APPEND_ONLY: u8 = 2;
const HAS_BASE: u8 = 1;
const HAS_ORIGIN: u8 = 1;
const HAS_IDENTITY: u8 = 2;
const HAS_PROVENANCE: u8 = 4;

/// No volume takes a longer path, and without a limit a stream could grow one for ever.
const PATH_BYTES_MAX: usize = 1 << 20;
const TARGET_BYTES_MAX: usize = 4095;

/// The start of the first frame.
#[derive(Debug, PartialEq)]
pub(crate) struct Heading {
    pub(crate) identity: u128,
    /// The identity of the base, and the sender's path to it, which serves only to name it when it is missing.
    pub(crate) base: Option<(u128, PathBuf)>,
    pub(crate) provenance: Option<Provenance>,
}

impl Heading {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.identity.to_le_bytes());
        out.push(bit(self.base.is_some(), HAS_BASE) | bit(self.provenance.is_some(), HAS_PROVENANCE));
        if let Some((identity, path)) = &self.base {
            out.extend_from_slice(&identity.to_le_bytes());
            out.string(bytes_of(path));
        }
        self.provenance.iter().for_each(|provenance| out.string(&provenance.encode()));
    }

    pub(crate) fn decode(reader: &mut Reader) -> Result<Heading, Malformed> {
        let identity = u128::from_le_bytes(reader.array()?);
        let [has_base, has_provenance] =
            bits(reader, [HAS_BASE, HAS_PROVENANCE]).or(Err("the heading is malformed"))?;
        let base = match has_base {
            true => Some((u128::from_le_bytes(reader.array()?), OsStr::from_bytes(reader.string()?).into())),
            false => None,
        };
        Ok(Heading { identity, base, provenance: has_provenance.then(|| provenance(reader)).transpose()? })
    }
}

/// Where a clone comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Base,
    /// The tree being received, as the steps so far have left it.
    Within,
}

/// What makes an entry a clone, or with an identity a snapshot.
pub(crate) struct Mark<'a> {
    /// Where its source was, from the root of the sender's volume.
    pub(crate) origin: Option<&'a Path>,
    pub(crate) created: Timestamp,
    pub(crate) identity: Option<u128>,
    pub(crate) provenance: Option<Provenance>,
}

/// One change to the current path. Paths in a step are relative to the root of a tree, and never lead out of it.
pub(crate) enum Step<'a> {
    /// Replaces what is there. A directory put over a directory keeps its entries.
    Put(New<'a>, Metadata),
    Clone(Side, &'a Path),
    Link(&'a Path),
    Remove,
    SetMetadata(Metadata),
    SetSize(u64),
    Punch(Range<u64>),
    Write(u64, &'a [u8]),
    SetFlags(Flags),
    Mark(Mark<'a>),
}

impl Step<'_> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Step::Put(new, metadata) => {
                out.push(PUT);
                put_new(out, new);
                put_metadata(out, metadata);
            }
            Step::Clone(side, source) => {
                out.push(if *side == Side::Base { CLONE_FROM_BASE } else { CLONE_WITHIN });
                out.string(bytes_of(source));
            }
            Step::Link(existing) => {
                out.push(LINK);
                out.string(bytes_of(existing));
            }
            Step::Remove => out.push(REMOVE),
            Step::SetMetadata(metadata) => {
                out.push(SET_METADATA);
                put_metadata(out, metadata);
            }
            Step::SetSize(size_bytes) => {
                out.push(SET_SIZE);
                out.varint(*size_bytes);
            }
            Step::Punch(bytes) => {
                out.push(PUNCH);
                out.varint(bytes.start);
                out.varint(bytes.end - bytes.start);
            }
            Step::Write(offset, data) => {
                out.push(WRITE);
                out.varint(*offset);
                out.string(data);
            }
            Step::SetFlags(flags) => {
                out.extend([SET_FLAGS, bit(flags.immutable, IMMUTABLE) | bit(flags.append_only, APPEND_ONLY)]);
            }
            Step::Mark(Mark { origin, created, identity, provenance }) => {
                let has = bit(origin.is_some(), HAS_ORIGIN) | bit(identity.is_some(), HAS_IDENTITY);
                out.extend([MARK, has | bit(provenance.is_some(), HAS_PROVENANCE)]);
                put_timestamp(out, *created);
                origin.inspect(|origin| out.string(bytes_of(origin)));
                out.extend(identity.iter().flat_map(|identity| identity.to_le_bytes()));
                provenance.iter().for_each(|provenance| out.string(&provenance.encode()));
            }
        }
    }
}

/// Reads the next step, and moves `current` to its path. Returns `None` at the end of the frame.
pub(crate) fn next_step<'a>(reader: &mut Reader<'a>, current: &mut PathBuf) -> Result<Option<Step<'a>>, Malformed> {
    while !reader.is_empty() {
        return Ok(Some(match reader.byte()? {
            PATH => {
                change_path(reader, current)?;
                continue;
            }
            PUT => Step::Put(new(reader)?, metadata(reader)?),
            CLONE_FROM_BASE => Step::Clone(Side::Base, path_in_base(reader)?),
            CLONE_WITHIN => Step::Clone(Side::Within, path(reader)?),
            LINK => Step::Link(path(reader)?),
            REMOVE => Step::Remove,
            SET_METADATA => Step::SetMetadata(metadata(reader)?),
            SET_SIZE => Step::SetSize(file_range(0, reader.number()?)?.end),
            PUNCH => Step::Punch(file_range(reader.number()?, reader.number()?)?),
            WRITE => {
                let (offset, data) = (reader.number()?, reader.string()?);
                Step::Write(file_range(offset, data.len() as u64)?.start, data)
            }
            SET_FLAGS => {
                let [immutable, append_only] = bits(reader, [IMMUTABLE, APPEND_ONLY])?;
                Step::SetFlags(Flags { immutable, append_only })
            }
            MARK => Step::Mark(mark(reader)?),
            _ => return Err("a record is of an unknown kind"),
        }));
    }
    Ok(None)
}

/// Writes the record that moves the current path: how many names to drop from its end, and what to add.
pub(crate) fn put_path_change(out: &mut Vec<u8>, from: &Path, to: &Path) {
    let shared = from.iter().zip(to).take_while(|(from, to)| from == to).count();
    let mut added = to.iter();
    added.by_ref().take(shared).for_each(drop);
    out.push(PATH);
    out.count(from.iter().count() - shared);
    out.string(bytes_of(added.as_path()));
}

fn change_path(reader: &mut Reader, current: &mut PathBuf) -> Result<(), Malformed> {
    for _ in 0..reader.number::<u32>()? {
        if !current.pop() {
            return Err("a path leads out of the tree");
        }
    }
    current.extend(path(reader)?);
    if current.as_os_str().len() > PATH_BYTES_MAX { Err("a path is too long") } else { Ok(()) }
}

fn path<'a>(reader: &mut Reader<'a>) -> Result<&'a Path, Malformed> {
    checked_path(reader.string()?)
}

/// The first release starts this path with a slash if the base is a snapshot of a whole volume.
fn path_in_base<'a>(reader: &mut Reader<'a>) -> Result<&'a Path, Malformed> {
    let path = reader.string()?;
    checked_path(path.strip_prefix(b"/").unwrap_or(path))
}

fn checked_path(path: &[u8]) -> Result<&Path, Malformed> {
    let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && name.len() <= NAME_BYTES_MAX;
    if path.is_empty() || (!path.contains(&0) && path.split(|&byte| byte == b'/').all(is_name)) {
        Ok(Path::new(OsStr::from_bytes(path)))
    } else {
        Err("a path leads out of the tree, or holds a name that no file can have")
    }
}

fn bit(is_set: bool, bit: u8) -> u8 {
    if is_set { bit } else { 0 }
}

fn bits<const N: usize>(reader: &mut Reader, known: [u8; N]) -> Result<[bool; N], Malformed> {
    match reader.byte()? {
        byte if byte & !known.iter().sum::<u8>() == 0 => Ok(known.map(|bit| byte & bit != 0)),
        _ => Err("a record has unknown flags"),
    }
}

fn mark<'a>(reader: &mut Reader<'a>) -> Result<Mark<'a>, Malformed> {
    let [has_origin, has_identity, has_provenance] = bits(reader, [HAS_ORIGIN, HAS_IDENTITY, HAS_PROVENANCE])?;
    if has_provenance && !has_identity {
        return Err("a clone that is no snapshot has a provenance");
    }
    Ok(Mark {
        created: timestamp(reader)?,
        origin: has_origin.then(|| path(reader)).transpose()?,
        identity: has_identity.then(|| reader.array().map(u128::from_le_bytes)).transpose()?,
        provenance: has_provenance.then(|| provenance(reader)).transpose()?,
    })
}

fn provenance(reader: &mut Reader) -> Result<Provenance, Malformed> {
    Provenance::decode(reader.string()?).or(Err("a snapshot's source or time is malformed"))
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn file_range(offset: u64, length_bytes: u64) -> Result<Range<u64>, Malformed> {
    let end = offset.checked_add(length_bytes).filter(|&end| end <= FILE_BYTES_MAX);
    Ok(offset..end.ok_or("an offset is past the end of the largest file")?)
}

fn put_new(out: &mut Vec<u8>, new: &New) {
    match *new {
        New::File => out.push(b'f'),
        New::Directory => out.push(b'd'),
        New::Fifo => out.push(b'p'),
        New::Socket => out.push(b's'),
        New::Symlink(target) => {
            out.push(b'l');
            out.string(target.as_bytes());
        }
        New::CharDevice(device) => {
            out.push(b'c');
            out.varint(device);
        }
        New::BlockDevice(device) => {
            out.push(b'b');
            out.varint(device);
        }
    }
}

fn new<'a>(reader: &mut Reader<'a>) -> Result<New<'a>, Malformed> {
    Ok(match reader.byte()? {
        b'f' => New::File,
        b'd' => New::Directory,
        b'p' => New::Fifo,
        b's' => New::Socket,
        b'c' => New::CharDevice(reader.number()?),
        b'b' => New::BlockDevice(reader.number()?),
        b'l' => match reader.string()? {
            target if target.len() > TARGET_BYTES_MAX || target.contains(&0) => return Err("a symlink is malformed"),
            target => New::Symlink(OsStr::from_bytes(target)),
        },
        _ => return Err("an entry is of an unknown kind"),
    })
}

fn put_metadata(out: &mut Vec<u8>, metadata: &Metadata) {
    out.varint(metadata.mode.into());
    out.varint(metadata.uid.into());
    out.varint(metadata.gid.into());
    put_timestamp(out, metadata.accessed);
    put_timestamp(out, metadata.modified);
    out.count(metadata.xattrs.len());
    for (name, value) in &metadata.xattrs {
        out.string(name.as_bytes());
        out.string(value);
    }
}

fn metadata(reader: &mut Reader) -> Result<Metadata, Malformed> {
    let (mode, uid, gid) = (reader.number()?, reader.number()?, reader.number()?);
    let (accessed, modified) = (timestamp(reader)?, timestamp(reader)?);
    if mode > 0o7777 {
        return Err("a mode is out of range");
    }
    let mut metadata = Metadata { mode, uid, gid, accessed, modified, ..Metadata::default() };
    for _ in 0..reader.number::<u16>()? {
        let name = OsStr::from_bytes(reader.string()?);
        let in_order = name > metadata.xattrs.last().map_or(OsStr::new(""), |(last, _)| last);
        if !in_order || name.len() > NAME_BYTES_MAX || name.as_bytes().contains(&0) {
            return Err("an extended attribute is malformed or out of order");
        }
        metadata.xattrs.push((name.to_owned(), reader.string()?.to_vec()));
    }
    Ok(metadata)
}

fn put_timestamp(out: &mut Vec<u8>, time: Timestamp) {
    out.signed(time.seconds);
    out.varint(time.nanoseconds.into());
}

fn timestamp(reader: &mut Reader) -> Result<Timestamp, Malformed> {
    let time = Timestamp { seconds: reader.signed()?, nanoseconds: reader.number()? };
    if time.nanoseconds < 1_000_000_000 { Ok(time) } else { Err("a time is out of range") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(from: &str, record: &[u8]) -> Result<PathBuf, Malformed> {
        let mut current = PathBuf::from(from);
        next_step(&mut Reader(record), &mut current).map(|_| current)
    }

    #[test]
    fn a_path_record_leads_from_any_path_to_any_other() {
        let paths = ["", "a", "a/b", "a/b/c", "a/bc", "d/b"];
        for (from, to) in paths.iter().flat_map(|from| paths.map(|to| (from, to))) {
            let mut record = Vec::new();
            put_path_change(&mut record, Path::new(from), Path::new(to));
            assert_eq!(moved(from, &record).unwrap().as_os_str(), to);
        }
    }

    #[test]
    fn no_path_leads_out_of_the_tree() {
        assert!(moved("a/b", &[PATH, 3, 0]).is_err());
        for path in ["..", "a/../..", "//a", "/..", "a/", "a//b", ".", "a\0b", &"n".repeat(256)] {
            for start in [&[PATH, 0][..], &[LINK], &[CLONE_FROM_BASE], &[CLONE_WITHIN]] {
                let mut record = start.to_vec();
                record.string(path.as_bytes());
                assert!(moved("a", &record).is_err(), "{path}");
            }
        }
    }
}
