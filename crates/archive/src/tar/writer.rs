//! Writes entries as a pax archive, gathered into large writes.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use super::header::{self, Header, flag};
use super::pax::Records;
use super::{BLOCK_BYTES, padding_bytes, sparse};
use crate::entry::{Body, Entry, data_bytes};

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) struct Writer<W> {
    sink: W,
    buffer: Box<[u8]>,
    filled_bytes: usize,
    position_bytes: u64,
    /// Where the current file's data ends.
    data_end_bytes: u64,
}

impl<W: Write> Writer<W> {
    pub(crate) fn new(sink: W) -> Self {
        Writer { sink, buffer: vec![0; BUFFER_BYTES].into(), filled_bytes: 0, position_bytes: 0, data_end_bytes: 0 }
    }

    /// Starts an entry. For a file, all the data of its extents must follow.
    pub(crate) fn entry(&mut self, Entry { path, body, metadata }: &Entry) -> io::Result<()> {
        self.end_entry()?;
        let mut records = Records::default();
        let mut header = Header::new(flag_of(body));
        let mut name = path.as_os_str().as_bytes().to_vec();
        let (mut map, mut stored_bytes) = (Vec::new(), 0);
        match body {
            Body::Directory => name.extend_from_slice(if name.is_empty() { b"./" } else { b"/" }),
            Body::File { size_bytes, extents } => {
                stored_bytes = data_bytes(extents);
                if stored_bytes < *size_bytes {
                    map = sparse::encode_pax_map(extents, *size_bytes);
                    // The archive of a tree starts with a directory.
                    let is_alone = self.position_bytes == 0;
                    name = sparse::push_placeholder(&mut records, is_alone).into();
                    records.push("GNU.sparse.major", "1");
                    records.push("GNU.sparse.minor", "0");
                    records.push("GNU.sparse.name", path.as_os_str().as_bytes());
                    records.push("GNU.sparse.realsize", size_bytes.to_string());
                }
            }
            Body::Symlink(link) | Body::HardLink(link) => {
                if !header.set_text(header::LINK_NAME, link.as_os_str().as_bytes()) {
                    records.push("linkpath", link.as_os_str().as_bytes());
                }
            }
            Body::Socket => records.push("SCHILY.filetype", "socket"),
            Body::CharDevice(_) | Body::BlockDevice(_) | Body::Fifo => {}
        }
        if !header.set_text(header::NAME, &name) {
            records.push("path", &name);
        }
        let device = if let Body::CharDevice(device) | Body::BlockDevice(device) = *body { device } else { 0 };
        for (field, key, value) in [
            (header::SIZE, "size", map.len() as u64 + stored_bytes),
            (header::UID, "uid", metadata.uid.into()),
            (header::GID, "gid", metadata.gid.into()),
            (header::DEVICE_MAJOR, "SCHILY.devmajor", rustix::fs::major(device).into()),
            (header::DEVICE_MINOR, "SCHILY.devminor", rustix::fs::minor(device).into()),
        ] {
            if !header.set_number(field.clone(), value) {
                // BusyBox ignores these records, and would take a zero in the header for the truth.
                header.set_binary_number(field, value);
                // Python loses its place in the archive when a sparse file has this one.
                if key != "size" || map.is_empty() {
                    records.push(key, value.to_string());
                }
            }
        }
        header.set_number(header::MODE, metadata.mode.into());
        if !header.set_number(header::MTIME, metadata.modified.seconds as u64) || metadata.modified.nanoseconds != 0 {
            records.push_time("mtime", metadata.modified);
        }
        if metadata.accessed != metadata.modified {
            records.push_time("atime", metadata.accessed);
        }
        for (name, value) in &metadata.xattrs {
            records.push_xattr(name.as_bytes(), value);
        }
        self.records(&records)?;
        self.data(header.seal())?;
        self.data(&map)?;
        self.data_end_bytes = self.position_bytes + stored_bytes;
        Ok(())
    }

    pub(crate) fn data(&mut self, mut data: &[u8]) -> io::Result<()> {
        while !data.is_empty() {
            let space = self.space()?;
            let (now, later) = data.split_at(data.len().min(space.len()));
            space[..now.len()].copy_from_slice(now);
            self.advance(now.len());
            data = later;
        }
        Ok(())
    }

    /// Room to read data straight into, never empty. [`Writer::advance`] then says how much of it was used.
    pub(crate) fn space(&mut self) -> io::Result<&mut [u8]> {
        if self.filled_bytes == self.buffer.len() {
            self.sink.write_all(&self.buffer)?;
            self.filled_bytes = 0;
        }
        Ok(&mut self.buffer[self.filled_bytes..])
    }

    pub(crate) fn advance(&mut self, length_bytes: usize) {
        self.filled_bytes += length_bytes;
        self.position_bytes += length_bytes as u64;
    }

    /// Writes the end marker, without which the archive reads as cut.
    pub(crate) fn finish(mut self) -> io::Result<W> {
        self.end_entry()?;
        self.data(&[0; 2 * BLOCK_BYTES])?;
        self.sink.write_all(&self.buffer[..self.filled_bytes])?;
        Ok(self.sink)
    }

    fn records(&mut self, Records(records): &Records) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut header = Header::new(flag::PAX_LOCAL);
        header.set_text(header::NAME, b"PaxHeader");
        let length_bytes = records.len() as u64;
        for (field, value) in [
            (header::MODE, 0o644),
            (header::UID, 0),
            (header::GID, 0),
            (header::SIZE, length_bytes),
            (header::MTIME, 0),
        ] {
            header.set_number(field, value);
        }
        self.data(header.seal())?;
        self.data(records)?;
        self.pad()
    }

    fn end_entry(&mut self) -> io::Result<()> {
        if self.position_bytes != self.data_end_bytes {
            return Err(io::Error::other("a file's data does not match its size"));
        }
        self.pad()
    }

    fn pad(&mut self) -> io::Result<()> {
        self.data(&[0; BLOCK_BYTES][..padding_bytes(self.position_bytes)])
    }
}

fn flag_of(body: &Body) -> u8 {
    match body {
        // Tar has no type for a socket. A record marks it, and other readers see an empty file.
        Body::File { .. } | Body::Socket => flag::FILE,
        Body::Directory => flag::DIRECTORY,
        Body::Symlink(_) => flag::SYMLINK,
        Body::HardLink(_) => flag::HARD_LINK,
        Body::CharDevice(_) => flag::CHARACTER_DEVICE,
        Body::BlockDevice(_) => flag::BLOCK_DEVICE,
        Body::Fifo => flag::FIFO,
    }
}
