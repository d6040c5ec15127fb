//! One node as bytes, for the process that takes a volume over. `docs/format-handover.md` gives the layout.

use std::sync::Arc;

use super::node::Node;
use super::offsets::Offsets;
use super::{Counted, Directory, File, Home, Slot};
use crate::schema::{Body, Decoder, Encode, MALFORMED, Number, Record, Scope};
use crate::{Error, NodeId, Result};

const COUNTED: [Counted; 3] = [Counted::Live, Counted::Removed, Counted::Outdated];

const ROOT: u8 = 0;
const NAMED: u8 = 1;
const LINKED: u8 = 2;
const LINKED_SINCE_FOUND: u8 = 3;
const HIDDEN: u8 = 4;
const GONE: u8 = 5;

impl Node {
    /// What is known of a directory's entries is left out, since the store can tell it again.
    pub(super) fn save(&self, out: &mut Vec<u8>) -> Result<()> {
        let File { inode, home, read_only, counted } = &self.file;
        out.varint(self.uses);
        out.extend([u8::from(*read_only), *counted as u8]);
        out.counted(&inode.encode(Number::ZERO));
        home.save(out)?;
        self.directory.iter().for_each(|directory| directory.offsets.save(out));
        Ok(())
    }

    pub(super) fn restore(input: &mut Decoder) -> Result<Node> {
        let (uses, [read_only, counted]) = (input.varint()?, input.array()?);
        let Record::Inode(inode) = Record::decode(input.counted()?, Number::ZERO)? else { return Err(MALFORMED) };
        let (home, counted) = (Home::restore(input)?, *COUNTED.get(usize::from(counted)).ok_or(MALFORMED)?);
        let offsets = inode.is_directory().then(|| Offsets::restore(input)).transpose()?;
        let directory = offsets.map(|offsets| Box::new(Directory { offsets, ..Directory::default() }));
        Ok(Node { file: File { inode, home, read_only: read_only != 0, counted }, uses, directory })
    }
}

impl Home {
    fn save(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Home::Root => out.push(ROOT),
            Home::Named(slot) => {
                out.push(NAMED);
                slot.save(out);
            }
            Home::Linked(body, former) => {
                out.push(if former.is_some() { LINKED_SINCE_FOUND } else { LINKED });
                out.varint(body.scope.0);
                out.varint(body.id);
                former.iter().for_each(|slot| slot.save(out));
            }
            Home::Hidden(hidden) => {
                out.push(HIDDEN);
                out.varint(*hidden);
            }
            Home::Gone(None) => out.push(GONE),
            Home::Gone(Some(_)) => return Err(Error::Invalid("a removed file is held only in memory")),
        }
        Ok(())
    }

    fn restore(input: &mut Decoder) -> Result<Home> {
        Ok(match input.byte()? {
            ROOT => Home::Root,
            NAMED => Home::Named(Slot::restore(input)?),
            tag @ (LINKED | LINKED_SINCE_FOUND) => {
                let body = Body { scope: Scope(input.varint()?), id: input.varint()? };
                Home::Linked(body, (tag == LINKED_SINCE_FOUND).then(|| Slot::restore(input).map(Arc::new)).transpose()?)
            }
            HIDDEN => Home::Hidden(input.varint()?),
            GONE => Home::Gone(None),
            _ => return Err(MALFORMED),
        })
    }
}

impl Slot {
    pub(super) fn save(&self, out: &mut Vec<u8>) {
        out.varint(self.parent.0);
        out.counted(&self.name);
    }

    pub(super) fn restore(input: &mut Decoder) -> Result<Slot> {
        Ok(Slot::new(NodeId(input.varint()?), input.counted()?))
    }
}
