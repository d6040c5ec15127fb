//! The value of a metadata key, and the upsert that changes only its times.

use pandofs_store::{Merge, View};

use super::codec::{Decoder, Encode, MALFORMED};
use super::inode::Rare;
use super::{Inode, Number, Place};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, Kind, Result, Timestamp};

/// The id of the merge function [`Touch`].
pub(crate) const TOUCH: u8 = 2;

const KIND_BITS: u8 = 0x07;
/// The code that no kind has.
const LINK: u8 = 0x07;
const MAPPED: u8 = 0x08;
const CLONE_ROOT: u8 = 0x10;
const SNAPSHOT_ROOT: u8 = 0x20;

/// What a name leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    Inode(Inode),
    /// The hard-linked file with this id.
    Link(u64),
}

/// A record with its link, if it is one, followed.
#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    pub(crate) inode: Inode,
    pub(crate) link: Option<u64>,
}

impl Record {
    pub(crate) fn encode_link(id: u64) -> Vec<u8> {
        let mut value = vec![LINK];
        value.varint(id);
        value
    }

    /// Decodes the record of something whose directory has the number `base`.
    pub(crate) fn decode(value: &[u8], base: Number) -> Result<Record> {
        let mut decoder = Decoder(value);
        let record = match decoder.byte()? {
            LINK => Record::Link(decoder.varint()?),
            tag => Record::Inode(decode_inode(tag, &mut decoder, base)?),
        };
        decoder.finish(record)
    }

    pub(crate) fn load(view: &View, place: &Place, base: Number) -> Result<Option<Record>> {
        view.get(place.record_key())?.map(|value| Record::decode(&value, base)).transpose()
    }

    pub(crate) fn resolve(self, view: &View) -> Result<Resolved> {
        match self {
            Record::Inode(inode) => Ok(Resolved { inode, link: None }),
            Record::Link(id) => match Inode::load_linked(view, id)? {
                inode if inode.is_directory() => Err(Error::Corrupt("a hard link leads to a directory")),
                inode => Ok(Resolved { inode, link: Some(id) }),
            },
        }
    }
}

impl Inode {
    /// Loads an inode that another key says is there.
    pub(crate) fn load(view: &View, place: &Place, base: Number) -> Result<Inode> {
        match Record::load(view, place, base)? {
            Some(Record::Inode(inode)) => Ok(inode),
            _ => Err(Error::Corrupt("an inode is missing")),
        }
    }

    /// Loads the inode of the hard-linked file with this id.
    pub(crate) fn load_linked(view: &View, link: u64) -> Result<Inode> {
        Inode::load(view, &Place::linked(link), Number::ZERO)
    }

    /// The fields that neighbours tend to share come first, so that they compress as one match.
    pub(crate) fn encode(&self, base: Number) -> Vec<u8> {
        let mut value = Vec::with_capacity(64);
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags =
            flag(self.mapped, MAPPED) | flag(self.clone_root, CLONE_ROOT) | flag(self.snapshot_root, SNAPSHOT_ROOT);
        let number = self.number.minus(base);
        value.push(self.kind as u8 | flags);
        value.varint(self.mode);
        value.varint(self.uid);
        value.varint(self.gid);
        value.varint(self.links);
        value.varint(number.upper);

        let times = [self.modified, self.changed, self.created, self.accessed];
        let previous = [Timestamp::default(), times[0], times[1], times[2]];
        let written = [0, 1, 2, 3].into_iter().filter(|&at| times[at] != previous[at]);
        value.push(written.clone().map(|at| 1 << at).sum());
        written.for_each(|at| value.time(times[at], previous[at]));

        value.signed((number.lower as i32).into());
        match self.kind {
            Kind::File => {
                value.varint(self.size_bytes);
                value.signed(self.size_bytes.div_ceil(BLOCK_BYTES).wrapping_sub(self.blocks) as i64);
            }
            Kind::Symlink => value.counted(&self.rare().target),
            Kind::CharDevice | Kind::BlockDevice => value.varint(self.rare().device),
            Kind::Directory | Kind::Fifo | Kind::Socket => {}
        }
        for (name, xattr) in self.xattrs() {
            value.counted(name);
            value.counted(xattr);
        }
        value
    }
}

fn decode_inode(tag: u8, decoder: &mut Decoder, base: Number) -> Result<Inode> {
    let kind = *Kind::ALL.get(usize::from(tag & KIND_BITS)).ok_or(MALFORMED)?;
    let mut inode = Inode::blank(kind, 0, Timestamp::default());
    inode.mapped = tag & MAPPED != 0;
    inode.clone_root = tag & CLONE_ROOT != 0;
    inode.snapshot_root = tag & SNAPSHOT_ROOT != 0;
    inode.mode = decoder.varint()?;
    inode.uid = decoder.varint()?;
    inode.gid = decoder.varint()?;
    inode.links = decoder.varint()?;
    let upper = decoder.varint()?;

    let written = decoder.byte()?;
    let mut previous = Timestamp::default();
    let times = [&mut inode.modified, &mut inode.changed, &mut inode.created, &mut inode.accessed];
    for (at, time) in times.into_iter().enumerate() {
        if written & 1 << at != 0 {
            previous = decoder.time(previous)?;
        }
        *time = previous;
    }

    inode.number = base.plus(Number { upper, lower: decoder.signed()? as u32 });
    let mut rare = Rare::default();
    match kind {
        Kind::File => {
            inode.size_bytes = decoder.varint()?;
            inode.blocks = inode.size_bytes.div_ceil(BLOCK_BYTES).wrapping_sub(decoder.signed()? as u64);
        }
        Kind::Symlink => rare.target = decoder.counted()?.to_vec(),
        Kind::CharDevice | Kind::BlockDevice => rare.device = decoder.varint()?,
        Kind::Directory | Kind::Fifo | Kind::Socket => {}
    }
    while !decoder.is_empty() {
        rare.xattrs.insert(decoder.counted()?.to_vec(), decoder.counted()?.to_vec());
    }
    inode.rare = rare.shared();

    let sensible = tag < SNAPSHOT_ROOT << 1
        && written < 1 << 4
        && inode.mode <= 0o7777
        && inode.size_bytes <= FILE_BYTES_MAX
        && inode.blocks <= FILE_BYTES_MAX.div_ceil(BLOCK_BYTES)
        && (kind == Kind::File || !inode.mapped);
    if sensible { Ok(inode) } else { Err(MALFORMED) }
}

/// The delta that sets a record's modification and change times.
pub(crate) fn touch(now: Timestamp) -> Vec<u8> {
    let mut delta = Vec::with_capacity(16);
    delta.time(now, Timestamp::default());
    delta
}

/// Applies [`touch`] deltas. They keep an overwrite in a clone from costing a whole new record.
pub(super) struct Touch;

impl Merge for Touch {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        let record = value.as_ref().map(|value| Record::decode(value, Number::ZERO));
        if let (Some(Ok(Record::Inode(mut inode))), Ok(now)) = (record, Decoder(delta).time(Timestamp::default())) {
            inode.touch(now);
            *value = Some(inode.encode(Number::ZERO));
        }
    }

    fn combine(&self, _older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        Some(newer.to_vec())
    }
}
