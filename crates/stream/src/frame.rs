//! The outer layer of a stream: a preamble, then compressed and checksummed frames, then a digest of their order.
//!
//! A frame says nothing of its place in the stream, so equal contents make equal bytes and a bucket stores them once.

use std::io::{self, Read};

use twox_hash::XxHash3_64;

use crate::{Error, Result};

const MAGIC: [u8; 8] = *b"pandostr";
/// Version 2 only adds records, so one reader serves both.
const VERSION: u16 = 2;
const PREAMBLE_BYTES: usize = 16;
const HEADER_BYTES: usize = 24;
const DIGEST_BYTES: usize = 8;
const COMPRESSED: u32 = 1;
const LAST: u32 = 2;

/// Higher levels save a tenth of the bytes on source code and take half as long again.
const ZSTD_LEVEL: i32 = 1;

/// The most that a frame holds before compression. This bounds the memory of a receiver.
const CONTENTS_BYTES_MAX: usize = 16 << 20;

/// One frame as it travels, with the preamble before it if it is the first and the digest after it if it is the last.
#[derive(Debug)]
pub(crate) struct Frame {
    bytes: Vec<u8>,
    header: Header,
    payload_at: usize,
    offset: u64,
}

#[derive(Debug, Clone, Copy)]
struct Header {
    payload_bytes: u32,
    contents_bytes: u32,
    flags: u32,
    checksum: u64,
}

impl Header {
    fn encode(self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[0..4].copy_from_slice(&self.payload_bytes.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.contents_bytes.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.flags.to_le_bytes());
        bytes[12..20].copy_from_slice(&self.checksum.to_le_bytes());
        add_check(&mut bytes);
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Header, &'static str> {
        if !check_holds(bytes) {
            return Err("a frame header fails its checksum");
        }
        let header = Header {
            payload_bytes: u32::from_le_bytes(field(bytes, 0)),
            contents_bytes: u32::from_le_bytes(field(bytes, 4)),
            flags: u32::from_le_bytes(field(bytes, 8)),
            checksum: u64::from_le_bytes(field(bytes, 12)),
        };
        if header.flags & !(COMPRESSED | LAST) != 0 {
            return Err("a frame has unknown flags");
        }
        if header.contents_bytes as usize > CONTENTS_BYTES_MAX || header.payload_bytes > header.contents_bytes {
            return Err("a frame is too long");
        }
        Ok(header)
    }

    /// Extends the digest of the frames before this one.
    fn chain(self, digest: u64) -> u64 {
        XxHash3_64::oneshot_with_seed(digest, &self.encode())
    }
}

impl Frame {
    /// Compresses `contents`, or keeps them as they are if that is no smaller.
    pub(crate) fn pack(contents: &[u8], first: bool, last: bool) -> Frame {
        assert!(contents.len() <= CONTENTS_BYTES_MAX);
        let compressed = zstd::bulk::compress(contents, ZSTD_LEVEL).ok().filter(|bytes| bytes.len() < contents.len());
        let flags = if compressed.is_some() { COMPRESSED } else { 0 } | if last { LAST } else { 0 };
        Frame::new(compressed.as_deref().unwrap_or(contents), contents.len(), flags, first)
    }

    /// The only frame of a stream, which claims that `payload` is the compressed form of `contents_bytes`.
    #[cfg(any(fuzzing, test))]
    pub(crate) fn forge(payload: &[u8], contents_bytes: usize) -> Frame {
        Frame::new(payload, contents_bytes, COMPRESSED | LAST, true)
    }

    fn new(payload: &[u8], contents_bytes: usize, flags: u32, first: bool) -> Frame {
        let header = Header {
            payload_bytes: payload.len() as u32,
            contents_bytes: contents_bytes as u32,
            flags,
            checksum: XxHash3_64::oneshot(payload),
        };
        let mut bytes = Vec::with_capacity(PREAMBLE_BYTES + HEADER_BYTES + payload.len() + DIGEST_BYTES);
        if first {
            bytes.extend_from_slice(&preamble(VERSION, 0));
        }
        bytes.extend_from_slice(&header.encode());
        let payload_at = bytes.len();
        bytes.extend_from_slice(payload);
        Frame { bytes, header, payload_at, offset: 0 }
    }

    /// Adds this frame to `digest`, and returns the bytes to write.
    pub(crate) fn seal(mut self, digest: &mut u64) -> Vec<u8> {
        *digest = self.header.chain(*digest);
        if self.is_last() {
            self.bytes.extend_from_slice(&digest.to_le_bytes());
        }
        self.bytes
    }

    pub(crate) fn is_last(&self) -> bool {
        self.header.flags & LAST != 0
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.header.flags & COMPRESSED != 0
    }

    /// Where the frame began in the input.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn unpack(&self) -> Result<Vec<u8>> {
        let contents_bytes = self.header.contents_bytes as usize;
        let contents = match self.is_compressed() {
            false => Some(self.payload().to_vec()),
            true => zstd::bulk::decompress(self.payload(), contents_bytes).ok(),
        };
        contents
            .filter(|contents| contents.len() == contents_bytes)
            .ok_or(Error::Damaged { offset: self.offset, what: "a frame does not decompress" })
    }

    fn payload(&self) -> &[u8] {
        &self.bytes[self.payload_at..][..self.header.payload_bytes as usize]
    }
}

/// Cuts one or more streams into frames and checks them, without looking inside.
///
/// The frames, joined, are the input again. A run of unchanged files makes the same frames in every stream that holds
/// it, so frames are the unit to store by content.
#[derive(Debug)]
pub struct Frames<R> {
    input: R,
    offset: u64,
    /// The digest of the current stream so far, or `None` between streams.
    digest: Option<u64>,
}

impl<R: Read> Frames<R> {
    /// Reads from the start of a stream.
    pub fn new(input: R) -> Self {
        Frames { input, offset: 0, digest: None }
    }

    /// Returns the next frame as it travels, or `None` if the input ended just after a whole stream.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if a read fails; [`Error::Empty`], [`Error::NotAStream`], [`Error::Unsupported`], [`Error::Cut`]
    /// or [`Error::Damaged`] if the input is not whole streams. Make no call after an error.
    pub fn next_bytes(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.next_frame()?.map(|frame| frame.bytes))
    }

    pub(crate) fn next_frame(&mut self) -> Result<Option<Frame>> {
        let offset = self.offset;
        let damaged = |what| Error::Damaged { offset, what };
        let mut bytes = Vec::new();
        if self.digest.is_none() && !self.read_preamble(&mut bytes)? {
            return Ok(None);
        }
        let header = Header::decode(self.read(&mut bytes, HEADER_BYTES)?).map_err(damaged)?;
        let payload_at = bytes.len();
        bytes.reserve_exact(header.payload_bytes as usize + DIGEST_BYTES);
        if XxHash3_64::oneshot(self.read(&mut bytes, header.payload_bytes as usize)?) != header.checksum {
            return Err(damaged("a frame fails its checksum"));
        }
        let digest = header.chain(self.digest.take().unwrap_or(0));
        if header.flags & LAST == 0 {
            self.digest = Some(digest);
        } else if self.read(&mut bytes, DIGEST_BYTES)? != digest.to_le_bytes() {
            return Err(damaged("frames are missing, repeated or out of order"));
        }
        Ok(Some(Frame { bytes, header, payload_at, offset }))
    }

    /// Returns false if the input ends here, after at least one stream.
    fn read_preamble(&mut self, bytes: &mut Vec<u8>) -> Result<bool> {
        let offset = self.offset;
        let whole = self.read_up_to(bytes, PREAMBLE_BYTES).map_err(Error::Input)?;
        if bytes.is_empty() {
            return if offset == 0 { Err(Error::Empty) } else { Ok(false) };
        }
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            let trailing = Error::Damaged { offset, what: "other bytes follow the end of the stream" };
            return Err(if offset == 0 { Error::NotAStream } else { trailing });
        }
        if !whole {
            return Err(Error::Cut { offset: self.offset });
        }
        if !check_holds(bytes) {
            return Err(Error::Damaged { offset, what: "the preamble fails its checksum" });
        }
        match (u16::from_le_bytes(field(bytes, 8)), u16::from_le_bytes(field(bytes, 10))) {
            (1..=VERSION, 0) => Ok(true),
            (1..=VERSION, features) => Err(Error::Unsupported(format!("feature {}", features.trailing_zeros()))),
            (version, _) => Err(Error::Unsupported(format!("format version {version}"))),
        }
    }

    fn read<'a>(&mut self, bytes: &'a mut Vec<u8>, count: usize) -> Result<&'a [u8]> {
        match self.read_up_to(bytes, count).map_err(Error::Input)? {
            true => Ok(&bytes[bytes.len() - count..]),
            false => Err(Error::Cut { offset: self.offset }),
        }
    }

    fn read_up_to(&mut self, bytes: &mut Vec<u8>, count: usize) -> io::Result<bool> {
        let got = self.input.by_ref().take(count as u64).read_to_end(bytes)?;
        self.offset += got as u64;
        Ok(got == count)
    }
}

fn preamble(version: u16, features: u16) -> [u8; PREAMBLE_BYTES] {
    let mut bytes = [0; PREAMBLE_BYTES];
    bytes[0..8].copy_from_slice(&MAGIC);
    bytes[8..10].copy_from_slice(&version.to_le_bytes());
    bytes[10..12].copy_from_slice(&features.to_le_bytes());
    add_check(&mut bytes);
    bytes
}

/// The preamble and each header end in four bytes that check the rest, so that no damaged length is ever followed.
fn add_check(bytes: &mut [u8]) {
    let (checked, check) = bytes.split_at_mut(bytes.len() - 4);
    check.copy_from_slice(&XxHash3_64::oneshot(checked).to_le_bytes()[..4]);
}

fn check_holds(bytes: &[u8]) -> bool {
    let (checked, check) = bytes.split_at(bytes.len() - 4);
    check == &XxHash3_64::oneshot(checked).to_le_bytes()[..4]
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three_frames() -> Vec<Vec<u8>> {
        let mut digest = 0;
        (0..3).map(|index| Frame::pack(&[index; 100], index == 0, index == 2).seal(&mut digest)).collect()
    }

    fn read_all(bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut frames = Frames::new(bytes);
        std::iter::from_fn(|| frames.next_frame().transpose()).map(|frame| frame?.unpack()).collect()
    }

    #[test]
    fn frames_give_back_their_contents() {
        assert_eq!(read_all(&three_frames().concat()).unwrap(), [[0; 100], [1; 100], [2; 100]]);
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_noticed() {
        let stream = three_frames().concat();
        for at in 1..stream.len() {
            assert!(matches!(read_all(&stream[..at]), Err(Error::Cut { offset }) if offset == at as u64));
        }
        for bit in 0..stream.len() * 8 {
            let mut damaged = stream.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(read_all(&damaged), Err(Error::Damaged { .. } | Error::NotAStream)), "bit {bit}");
        }
    }

    #[test]
    fn a_missing_or_repeated_frame_is_noticed() {
        let frames = three_frames();
        for order in [&[0, 2][..], &[0, 1, 1, 2]] {
            let stream: Vec<u8> = order.iter().flat_map(|&index| frames[index].clone()).collect();
            assert!(matches!(read_all(&stream), Err(Error::Damaged { .. })));
        }
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        assert!(matches!(read_all(&preamble(3, 0)), Err(Error::Unsupported(what)) if what == "format version 3"));
        assert!(matches!(read_all(&preamble(1, 8)), Err(Error::Unsupported(what)) if what == "feature 3"));
    }
}
