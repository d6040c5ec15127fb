//! Where the manifest lies.
//!
//! The superblock lists the extents of both copies. When free space is in so many pieces that they do not fit, it
//! links to a map instead: a chain of pages, each a sector that is kept in two places.

use std::sync::Arc;

use crate::codec::{Decoder, Encode, checksum};
use crate::device::{Buffer, Disk, Extent, SECTOR, SECTOR_BYTES};
use crate::error::{Error, Result, ensure};
use crate::space::{Allocator, Lease};

/// What a superblock or a page has for extents. Its other fields take under 512 bytes at their longest.
const LIST_BYTES: usize = SECTOR_BYTES - 512;
/// How many extents of each copy always fit, at two numbers of up to seven bytes for each.
pub(super) const PAGE_EXTENTS: usize = LIST_BYTES / (2 * 14);

/// What the superblock knows of the manifest.
#[derive(Clone, Default)]
pub(crate) struct ManifestPlace {
    /// If there is a map, these are empty until it has been read.
    pub(super) copies: [Vec<Extent>; 2],
    pub(super) map: Option<Link>,
    pub(super) used_bytes: usize,
    pub(super) seed: u64,
    pub(super) last_checksum: u64,
}

/// Leads to a page of a map.
#[derive(Clone, Copy)]
pub(super) struct Link {
    sectors: [Extent; 2],
    checksum: u64,
}

impl Link {
    fn encode(link: Option<Self>, out: &mut Vec<u8>) {
        Extent::encode_list(link.as_ref().map_or(&[], |link| &link.sectors), out);
        link.inspect(|link| out.fixed(link.checksum));
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Option<Self>> {
        match Extent::decode_list(input)?[..] {
            [] => Ok(None),
            [first, second] if first.len == SECTOR && second.len == SECTOR => {
                Ok(Some(Self { sectors: [first, second], checksum: input.fixed()? }))
            }
            _ => Err(Error::damaged("a link of the manifest's map is malformed")),
        }
    }

    /// What each of the two sectors holds, if that is the page.
    fn read(self, disk: &Disk) -> impl Iterator<Item = Option<bytes::Bytes>> {
        let read = move |sector| disk.read(&[sector], 0..SECTOR_BYTES).ok();
        self.sectors.into_iter().map(move |sector| read(sector).filter(|page| checksum(page) == self.checksum))
    }
}

/// The pages of a map, which keep their space for as long as this lives.
#[derive(Default)]
pub(super) struct Map {
    links: Vec<Link>,
    leases: Vec<Lease>,
}

impl Map {
    /// How many sectors do not hold their page.
    pub(super) fn bad_sectors(&self, disk: &Disk) -> usize {
        self.links.iter().flat_map(|link| link.read(disk)).filter(Option::is_none).count()
    }
}

impl ManifestPlace {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        for copy in &self.copies {
            Extent::encode_list(if self.map.is_some() { &[] } else { copy }, out);
        }
        out.count(self.used_bytes / SECTOR_BYTES);
        out.fixed(self.seed);
        out.fixed(self.last_checksum);
        Link::encode(self.map, out);
    }

    pub(super) fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self {
            copies: [Extent::decode_list(input)?, Extent::decode_list(input)?],
            used_bytes: input.at_most((Extent::LIMIT / SECTOR) as usize)? * SECTOR_BYTES,
            seed: input.fixed()?,
            last_checksum: input.fixed()?,
            // Version 1 ends before this, with zeros if there is room for any.
            map: if input.is_empty() { None } else { Link::decode(input)? },
        })
    }

    pub(crate) fn capacity_bytes(&self) -> u64 {
        Extent::total(&self.copies[0])
    }

    /// Completes the lists of extents from the map, if there is one.
    pub(super) fn read_map(&mut self, disk: &Disk, allocator: &Arc<Allocator>) -> Result<Map> {
        let (mut map, mut next) = (Map::default(), self.map);
        while let Some(link) = next {
            // A chain that went in a circle would claim a sector twice.
            map.leases.push(allocator.claim(link.sectors.to_vec())?);
            map.links.push(link);
            let page = link.read(disk).flatten().next();
            let page = page.ok_or_else(|| Error::damaged("both copies of the manifest's map are damaged"))?;
            let input = &mut Decoder(&page);
            for copy in &mut self.copies {
                copy.extend(Extent::decode_list(input)?);
            }
            next = Link::decode(input)?;
        }
        ensure(self.capacity_bytes() == Extent::total(&self.copies[1]), "the copies of the manifest differ in size")?;
        ensure(self.used_bytes as u64 <= self.capacity_bytes(), "the manifest overruns its extents")?;
        Ok(map)
    }

    /// Whether the superblock cannot name the extents as they are.
    pub(super) fn lacks_map(&self) -> bool {
        let mut lists = Vec::new();
        self.copies.iter().for_each(|copy| Extent::encode_list(copy, &mut lists));
        self.map.is_none() && lists.len() > LIST_BYTES
    }

    /// Writes a map, without a flush.
    pub(super) fn write_map(&mut self, disk: &Disk, allocator: &Arc<Allocator>) -> Result<Map> {
        let mut map = Map::default();
        // A page holds the checksum of the next, so the last is written first.
        for number in (0..self.copies[0].len().max(self.copies[1].len()).div_ceil(PAGE_EXTENTS)).rev() {
            let mut page = Vec::new();
            for copy in &self.copies {
                Extent::encode_list(copy.chunks(PAGE_EXTENTS).nth(number).unwrap_or_default(), &mut page);
            }
            Link::encode(map.links.last().copied(), &mut page);
            let page = Buffer::padded(&page);
            let leases = [allocator.allocate_at_home(SECTOR)?, allocator.allocate(SECTOR)?];
            leases.iter().try_for_each(|lease| disk.write(&lease.extents, 0, &page))?;
            map.links
                .push(Link { sectors: leases.each_ref().map(|lease| lease.extents[0]), checksum: checksum(&page) });
            map.leases.extend(leases);
        }
        self.map = map.links.last().copied();
        Ok(map)
    }
}
