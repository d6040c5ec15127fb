//! Turns a tar stream into entries, as GNU tar understands them.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;

use pandofs_volume::{Metadata, Timestamp};

use super::header::{self, Field, Header, flag, until_nul};
use super::input::{Input, PIECE_BYTES};
use super::pax::Overrides;
use super::{BLOCK_BYTES, acl, padding_bytes, sparse};
use crate::entry::{ACCESS_ACL, Body, DEFAULT_ACL, Entry, Extent, path_of, plain_path};
use crate::{Error, Result};

/// Bounds the long names and pax records of one entry, and all global records together.
const EXTENSION_BYTES_MAX: u64 = 32 << 20;

pub(crate) struct Reader<R> {
    input: Input<R>,
    globals: Overrides,
    global_bytes: u64,
    /// Where the latest header began, for errors.
    header_position_bytes: u64,
    /// What has not been read of the current file, and where its stored data ends.
    extents: VecDeque<Extent>,
    data_end_bytes: u64,
    needs_end_marker: bool,
}

impl<R: Read> Reader<R> {
    pub(crate) fn new(source: R) -> Self {
        Reader {
            input: Input::new(source),
            globals: Overrides::default(),
            global_bytes: 0,
            header_position_bytes: 0,
            extents: VecDeque::new(),
            data_end_bytes: 0,
            needs_end_marker: true,
        }
    }

    /// Lets the stream stop after any entry's data, as some image layers do. Only a digest can then show a cut.
    pub(crate) fn without_end_marker(mut self) -> Self {
        self.needs_end_marker = false;
        self
    }

    /// Skips what is left of the current entry. After `None`, call nothing but [`Reader::finish`].
    pub(crate) fn next_entry(&mut self) -> Result<Option<Entry>> {
        self.extents.clear();
        let mut overrides = self.globals.clone();
        let (mut long_name, mut long_link, mut extension_bytes) = (None, None, 0);
        loop {
            let Some(header) = self.next_header()? else {
                return if extension_bytes == 0 { Ok(None) } else { Err(self.malformed("an entry is missing")) };
            };
            match header.flag() {
                flag::PAX_LOCAL | flag::SOLARIS_LOCAL => {
                    let records = self.read_extension(&header, &mut extension_bytes)?;
                    overrides.apply(&records).map_err(|what| self.malformed(what))?;
                }
                flag::PAX_GLOBAL => {
                    let mut global_bytes = self.global_bytes;
                    let records = self.read_extension(&header, &mut global_bytes)?;
                    self.global_bytes = global_bytes;
                    self.globals.apply(&records).and(overrides.apply(&records)).map_err(|what| self.malformed(what))?;
                }
                flag::GNU_LONG_NAME => long_name = Some(self.read_extension(&header, &mut extension_bytes)?),
                flag::GNU_LONG_LINK => long_link = Some(self.read_extension(&header, &mut extension_bytes)?),
                flag::GNU_LABEL => self.expect_data(self.field(&header, header::SIZE, None, "size")?)?,
                flag::GNU_CONTINUED => return Err(self.malformed("this is one part of a multi-volume archive")),
                _ => {
                    let name = overrides.sparse_path.take().or(overrides.path.take());
                    let name = name.unwrap_or_else(|| long_name.map_or_else(|| header.name(), trim_at_nul));
                    let link = overrides.link_path.take().or(long_link.map(trim_at_nul));
                    let link = link.as_deref().unwrap_or(header.text(header::LINK_NAME));
                    return self.entry(&header, &name, link, overrides).map(Some);
                }
            }
        }
    }

    /// The next piece of the current file, with its offset. A piece ends at a large aligned offset or with its extent.
    pub(crate) fn next_piece(&mut self) -> Result<Option<(u64, &[u8])>> {
        while self.extents.pop_front_if(|extent| extent.is_empty()).is_some() {}
        let Some(extent) = self.extents.front_mut() else { return Ok(None) };
        let offset_bytes = extent.start;
        let length_bytes = (extent.end - offset_bytes).min(PIECE_BYTES as u64 - offset_bytes % PIECE_BYTES as u64);
        extent.start += length_bytes;
        Ok(Some((offset_bytes, self.input.take(length_bytes as usize)?)))
    }

    /// Where the stored data of the current entry lies in the stream, less what has been read of it.
    pub(crate) fn unread_range(&self) -> Range<u64> {
        self.input.position_bytes()..self.data_end_bytes
    }

    /// Reads what follows the last entry, and says whether that was only padding.
    pub(crate) fn finish(mut self) -> Result<bool> {
        self.input.drain()
    }

    /// Moves past the data and padding before the next header. `None` is the end of the archive.
    fn next_header(&mut self) -> Result<Option<Header>> {
        let unread_bytes = self.data_end_bytes.saturating_sub(self.input.position_bytes());
        self.input.take_pieces(unread_bytes, |_| {})?;
        for length_bytes in [padding_bytes(self.input.position_bytes()), 0] {
            if !self.needs_end_marker && self.input.is_at_end()? {
                return Ok(None);
            }
            self.input.take(length_bytes)?;
        }
        self.header_position_bytes = self.input.position_bytes();
        let header = self.read_block()?;
        if header.is_zero() {
            // The end is two zero blocks, or one and nothing more. One in the middle is a header that was wiped.
            let is_end = self.input.is_at_end()? || self.read_block()?.is_zero();
            return if is_end { Ok(None) } else { Err(self.malformed("a header is blank")) };
        }
        if !header.is_sound() {
            let is_first = self.header_position_bytes == 0;
            return Err(if is_first { Error::NotAnArchive } else { self.malformed("a header's checksum is wrong") });
        }
        Ok(Some(header))
    }

    fn read_block(&mut self) -> Result<Header> {
        Ok(Header(self.input.take(BLOCK_BYTES)?.try_into().expect("a whole block was taken")))
    }

    fn expect_data(&mut self, length_bytes: u64) -> Result<()> {
        let end_bytes = self.input.position_bytes().checked_add(length_bytes);
        self.data_end_bytes = end_bytes.ok_or_else(|| self.malformed("the size is invalid"))?;
        Ok(())
    }

    fn read_extension(&mut self, header: &Header, total_bytes: &mut u64) -> Result<Vec<u8>> {
        let length_bytes: u64 = self.field(header, header::SIZE, None, "size")?;
        *total_bytes += length_bytes;
        if *total_bytes > EXTENSION_BYTES_MAX {
            return Err(self.malformed(format!("extended headers take more than {} MiB", EXTENSION_BYTES_MAX >> 20)));
        }
        let mut body = Vec::new();
        self.input.take_pieces(length_bytes, |piece| body.extend_from_slice(piece))?;
        Ok(body)
    }

    fn entry(&mut self, header: &Header, name: &[u8], link: &[u8], mut overrides: Overrides) -> Result<Entry> {
        let refuse = |why: String| Error::entry(path_of(name), why);
        let path = plain_path(name).map_err(|why| refuse(format!("its name {why}")))?;
        let device = || -> Result<u64> {
            let major = self.field(header, header::DEVICE_MAJOR, overrides.device_major, "device number")?;
            let minor = self.field(header, header::DEVICE_MINOR, overrides.device_minor, "device number")?;
            Ok(rustix::fs::makedev(major, minor))
        };
        let body = match header.flag() {
            flag::DIRECTORY => Body::Directory,
            flag::HARD_LINK => Body::HardLink(plain_path(link).map_err(|why| refuse(format!("its link {why}")))?),
            flag::SYMLINK if link.is_empty() || link.contains(&0) => {
                return Err(refuse("its target is empty or holds a NUL byte".into()));
            }
            flag::SYMLINK => Body::Symlink(path_of(link).into()),
            flag::CHARACTER_DEVICE => Body::CharDevice(device()?),
            flag::BLOCK_DEVICE => Body::BlockDevice(device()?),
            flag::FIFO => Body::Fifo,
            // POSIX says to take an unknown type for a file.
            flag => {
                let stored_bytes = self.field(header, header::SIZE, overrides.size_bytes, "size")?;
                self.expect_data(stored_bytes)?;
                if flag == flag::GNU_LISTED_DIRECTORY || name.ends_with(b"/") {
                    Body::Directory
                } else if overrides.is_socket {
                    Body::Socket
                } else {
                    self.file(header, stored_bytes, &mut overrides)?
                }
            }
        };
        if let Body::File { extents, .. } = &body {
            self.extents.extend(extents.iter().cloned());
        }
        let modified = match overrides.mtime {
            Some(time) => time,
            None => Timestamp { seconds: self.field(header, header::MTIME, None, "time")?, nanoseconds: 0 },
        };
        let mode = self.field::<u32>(header, header::MODE, None, "mode")? as u16 & 0o7777;
        let metadata = Metadata {
            mode: if header.flag() == flag::SYMLINK { 0o777 } else { mode },
            uid: self.field(header, header::UID, overrides.uid, "owner")?,
            gid: self.field(header, header::GID, overrides.gid, "group")?,
            accessed: overrides.atime.unwrap_or(modified),
            modified,
            xattrs: xattrs(overrides).map_err(refuse)?,
            ..Metadata::default()
        };
        Ok(Entry { path, body, metadata })
    }

    fn file(&mut self, header: &Header, stored_bytes: u64, overrides: &mut Overrides) -> Result<Body> {
        let (size_bytes, map) = match (overrides.sparse_size_bytes, overrides.sparse_version) {
            _ if header.flag() == flag::GNU_SPARSE => {
                let map = sparse::read_gnu_map(header, &mut self.input)?;
                // Unlike a pax map, this one is not counted in the stored size.
                self.expect_data(stored_bytes)?;
                (self.field(header, sparse::GNU_SIZE, None, "size")?, map)
            }
            (None, None) => return Ok(Body::dense_file(stored_bytes)),
            (Some(size_bytes), None | Some(0)) => (size_bytes, Some(std::mem::take(&mut overrides.sparse_map))),
            (Some(size_bytes), Some(1)) => (size_bytes, sparse::read_pax_map(&mut self.input)?),
            _ => return Err(self.malformed("a sparse file is in an unknown format")),
        };
        match map.zip(self.data_end_bytes.checked_sub(self.input.position_bytes())) {
            Some((extents, data_bytes)) if sparse::is_consistent(&extents, size_bytes, data_bytes) => {
                Ok(Body::File { size_bytes, extents })
            }
            _ => Err(self.malformed("a sparse file's map is invalid")),
        }
    }

    /// A number from the pax record if there was one, and else from the header.
    fn field<T: TryFrom<i128>>(&self, header: &Header, field: Field, record: Option<u64>, what: &str) -> Result<T> {
        let value = record.map(i128::from).or_else(|| header.number(field).map(i128::from));
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| self.malformed(format!("the {what} is invalid")))
    }

    fn malformed(&self, what: impl Into<String>) -> Error {
        Error::Malformed { position_bytes: self.header_position_bytes, what: what.into() }
    }
}

fn trim_at_nul(mut text: Vec<u8>) -> Vec<u8> {
    text.truncate(until_nul(&text).len());
    text
}

/// An ACL's attribute is preferred to its text, because it holds ids where the text may hold names.
fn xattrs(overrides: Overrides) -> std::result::Result<Vec<(OsString, Vec<u8>)>, String> {
    let mut xattrs = overrides.xattrs;
    for (name, text) in [(ACCESS_ACL, overrides.access_acl), (DEFAULT_ACL, overrides.default_acl)] {
        if let Some(text) = text.filter(|_| !xattrs.contains_key(name.as_bytes())) {
            let value = acl::from_text(&text)?;
            if name == DEFAULT_ACL || !acl::is_trivial(&value) {
                xattrs.insert(name.into(), value);
            }
        }
    }
    Ok(xattrs.into_iter().map(|(name, value)| (OsString::from_vec(name), value)).collect())
}
