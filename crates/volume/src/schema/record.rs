//! The value of a metadata key.

use pandofs_store::View;

use super::codec::{Decoder, Encode, MALFORMED};
use super::inode::Rare;
use super::{Body, Inode, Number, Place, Scope};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, Flags, Kind, Result, Timestamp};

const KIND_BITS: u8 = 0x07;
const MAPPED: u8 = 0x08;
const CLONE_ROOT: u8 = 0x10;
const SNAPSHOT_ROOT: u8 = 0x20;
/// A second byte of flags follows the tag.
const EXTENDED: u8 = 0x40;
/// Its low bits are the code that no kind has.
const LINK: u8 = 0x0f;

const IMMUTABLE: u8 = 0x01;
const APPEND_ONLY: u8 = 0x02;
const RESERVED: u8 = 0x04;
const TRACKED: u8 = 0x08;

/// What a name leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    Inode(Inode),
    Link(Body),
}

impl Record {
    /// The record of a name of `body`, in a directory that has the number `base`.
    pub(crate) fn encode_link(body: Body, base: Number) -> Vec<u8> {
        let mut value = vec![LINK];
        value.varint(body.scope.minus(base.scope).0);
        value.varint(body.id);
        value
    }

    pub(crate) fn is_link(value: &[u8]) -> bool {
        value.first() == Some(&LINK)
    }

    /// Decodes the record of something whose directory has the number `base`.
    pub(crate) fn decode(value: &[u8], base: Number) -> Result<Record> {
        let mut decoder = Decoder(value);
        let record = match decoder.byte()? {
            LINK => Record::Link(Body { scope: base.scope.plus(Scope(decoder.varint()?)), id: decoder.varint()? }),
            tag => Record::Inode(decode_inode(tag, &mut decoder, base)?),
        };
        decoder.finish(record)
    }

    pub(crate) fn load(view: &View, place: &Place, base: Number) -> Result<Option<Record>> {
        view.get(place.record_key())?.map(|value| Record::decode(&value, base)).transpose()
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

    /// Loads the inode of a hard-linked file, with its links not yet counted.
    pub(crate) fn load_body(view: &View, body: Body) -> Result<Inode> {
        let inode = Inode::load(view, &Place::body(body), body.base())?;
        if inode.is_directory() { Err(Error::Corrupt("a hard link leads to a directory")) } else { Ok(inode) }
    }

    /// The fields that neighbours tend to share come first, so that they compress as one match.
    pub(crate) fn encode(&self, base: Number) -> Vec<u8> {
        let mut value = Vec::with_capacity(64);
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags =
            flag(self.mapped, MAPPED) | flag(self.clone_root, CLONE_ROOT) | flag(self.snapshot_root, SNAPSHOT_ROOT);
        let number = self.number.minus(base);
        let extended = flag(self.flags.immutable, IMMUTABLE)
            | flag(self.flags.append_only, APPEND_ONLY)
            | flag(self.reserved, RESERVED)
            | flag(self.is_tracked(), TRACKED);
        value.push(self.kind as u8 | flags | flag(extended != 0, EXTENDED));
        value.extend((extended != 0).then_some(extended));
        value.varint(self.mode);
        value.varint(self.uid);
        value.varint(self.gid);
        value.varint(self.links);
        value.varint(number.scope.0);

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
            Kind::Directory if self.is_tracked() => {
                value.varint(self.rare().scopes.len() as u64);
                self.rare().scopes.iter().for_each(|scope| value.varint(*scope));
            }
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
    let extended = if tag & EXTENDED != 0 { decoder.byte()? } else { 0 };
    inode.flags = Flags { immutable: extended & IMMUTABLE != 0, append_only: extended & APPEND_ONLY != 0 };
    inode.reserved = extended & RESERVED != 0;
    inode.mode = decoder.varint()?;
    inode.uid = decoder.varint()?;
    inode.gid = decoder.varint()?;
    inode.links = decoder.varint()?;
    let scope = Scope(decoder.varint()?);

    let written = decoder.byte()?;
    let mut previous = Timestamp::default();
    let times = [&mut inode.modified, &mut inode.changed, &mut inode.created, &mut inode.accessed];
    for (at, time) in times.into_iter().enumerate() {
        if written & 1 << at != 0 {
            previous = decoder.time(previous)?;
        }
        *time = previous;
    }

    inode.number = base.plus(Number { scope, lower: decoder.signed()? as u32 });
    let mut rare = Rare::default();
    match kind {
        Kind::File => {
            inode.size_bytes = decoder.varint()?;
            inode.blocks = inode.size_bytes.div_ceil(BLOCK_BYTES).wrapping_sub(decoder.signed()? as u64);
        }
        Kind::Symlink => rare.target = decoder.counted()?.to_vec(),
        Kind::CharDevice | Kind::BlockDevice => rare.device = decoder.varint()?,
        Kind::Directory if extended & TRACKED != 0 => {
            rare.scopes = (0..decoder.varint::<u64>()?).map(|_| decoder.varint()).collect::<Result<_>>()?;
        }
        Kind::Directory | Kind::Fifo | Kind::Socket => {}
    }
    while !decoder.is_empty() {
        rare.xattrs.insert(decoder.counted()?.to_vec(), decoder.counted()?.to_vec());
    }
    inode.rare = rare.shared();

    let sensible = tag < EXTENDED << 1
        && extended < TRACKED << 1
        && inode.rare().scopes.is_sorted()
        && written < 1 << 4
        && inode.mode <= 0o7777
        && inode.size_bytes <= FILE_BYTES_MAX
        && inode.blocks <= FILE_BYTES_MAX.div_ceil(BLOCK_BYTES)
        && (kind == Kind::File || !inode.mapped);
    if sensible { Ok(inode) } else { Err(MALFORMED) }
}
