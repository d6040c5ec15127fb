//! Listing a directory.

use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Kind, Take};

use super::context::Context;
use crate::interest::Offer;
use crate::protocol::{Opcode, Outcome, Reply, Request, Status, TRANSFER_BYTES_MAX};

/// The fields of `fuse_dirent` before the name.
const RECORD_HEADER_BYTES: usize = 24;

pub(super) fn list(
    context: &Context,
    Request { opcode, node, pid, mut fields, .. }: Request,
    reply: &mut Reply,
) -> Outcome {
    let volume = &context.volume;
    let (offset, room_bytes) = (fields.skip(8)?.u64()?, (fields.u32()? as usize).min(TRANSFER_BYTES_MAX));
    let mut page = Page { reply, room_bytes, with_attributes: opcode == Opcode::ListWithAttributes };
    if offset < 1 {
        if context.listings.is_open_once(node) {
            volume.end_listings(node)?;
        }
        // The kernel may have cached the start of a listing from before a change. Otherwise `opendir` drops that.
        if context.skips_open() && !context.listings.is_as_before(&volume.attributes(node)?, volume.parent(node)?) {
            context.channel.drop_pages(node, 0..u64::MAX)?;
        }
        page.add(b".", 1, (context.numbers.of(node), Kind::Directory), None);
    }
    if offset < 2 {
        page.add(b"..", 2, (context.numbers.of(volume.parent(node)?), Kind::Directory), None);
    }
    // The cache of a private connection serves later jobs too, whatever this program wants.
    let (is_primer, mut withheld) = (context.primer.is_thread(pid), 0);
    let mut offer =
        if is_primer || context.skips_open() { Offer::All } else { context.interest.offer(pid, node, offset < 2) };
    let outcome = volume.list(node, offset, |listed| {
        let (status, kind) = (context.numbers.status(listed.attributes), listed.attributes.kind);
        let is_withheld = listed.is_new && offer.withholds(kind);
        withheld += usize::from(is_withheld);
        // The kernel would wait for a lookup of the same name, whose answer may be waiting for the primer.
        let attributes = Some(&status).filter(|_| !is_withheld && (listed.is_new || !is_primer));
        let take = page.add(listed.name.as_bytes(), listed.offset, (status.number, kind), attributes);
        if take == Take::Node {
            context.lend(listed.attributes.node());
        }
        if take != Take::Stop && context.kernel.zeroes_stored_pages && !context.skips_open() {
            context.preload.note_listed(node, Some(&listed).filter(|_| take == Take::Node));
        }
        take
    });
    if withheld > 1 {
        // Whoever lists it next may want more than names.
        context.listings.forget(node);
    }
    // The uses counted so far must reach the kernel. It then asks for the rest, and meets the failure.
    if page.reply.body_bytes() > 0 { Ok(()) } else { Ok(outcome?) }
}

struct Page<'a> {
    reply: &'a mut Reply,
    room_bytes: usize,
    with_attributes: bool,
}

impl Page<'_> {
    /// Adds an entry if it fits.
    fn add(&mut self, name: &[u8], offset: u64, (inode, kind): (u64, Kind), attributes: Option<&Status>) -> Take {
        let padded_bytes = name.len().next_multiple_of(8);
        let entry_bytes = if self.with_attributes { Reply::ENTRY_BYTES } else { 0 };
        if self.reply.body_bytes() + entry_bytes + RECORD_HEADER_BYTES + padded_bytes > self.room_bytes {
            return Take::Stop;
        }
        let attributes = attributes.filter(|_| self.with_attributes);
        match attributes {
            Some(attributes) => self.reply.entry(attributes),
            None => self.reply.zeros(entry_bytes),
        };
        self.reply.u64(inode).u64(offset).u32(name.len() as u32).u32(kind.mode_bits() >> 12);
        self.reply.bytes(name).zeros(padded_bytes - name.len());
        if attributes.is_some() { Take::Node } else { Take::Name }
    }
}
