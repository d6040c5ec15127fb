//! The compression around a tar file.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use flate2::bufread::GzDecoder;

use crate::tar;

const BUFFER_BYTES: usize = 128 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Lets through what `zstd --long=31` makes. The memory is taken only if a frame asks for it.
const ZSTD_WINDOW_LOG_MAX: u32 = 31;
const XZ_PRESET: u32 = 6;

/// How a tar file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// A plain tar file.
    None,
    /// gzip.
    Gzip,
    /// Zstandard.
    Zstd,
    /// xz.
    Xz,
}

impl Compression {
    /// What a file's name calls for, in any letter case, or `None` if it is not the name of a tar file.
    pub fn from_name(path: &Path) -> Option<Compression> {
        let name = path.as_os_str().as_bytes().to_ascii_lowercase();
        let suffixes: [(&[&str], _); 4] = [
            (&[".tar"], Compression::None),
            (&[".tar.gz", ".tgz"], Compression::Gzip),
            (&[".tar.zst", ".tar.zstd", ".tzst"], Compression::Zstd),
            (&[".tar.xz", ".txz"], Compression::Xz),
        ];
        let matches = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix.as_bytes()));
        suffixes.into_iter().find(|(suffixes, _)| matches(suffixes)).map(|(_, compression)| compression)
    }

    /// Reads the first block of a source and tells the compression from it. The block is returned too.
    pub(crate) fn detect(source: impl Read) -> io::Result<(Compression, Vec<u8>)> {
        let mut head = Vec::with_capacity(tar::BLOCK_BYTES);
        source.take(tar::BLOCK_BYTES as u64).read_to_end(&mut head)?;
        let compression = match head[..] {
            // A plain archive starts with a file's name, which may look like anything.
            _ if tar::is_header(&head) => Compression::None,
            _ if head.starts_with(&GZIP_MAGIC) => Compression::Gzip,
            // The second form is a skippable frame, which parallel compressors start with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Compression::Xz,
            _ => Compression::None,
        };
        Ok((compression, head))
    }

    /// Reads all members of `source` as one stream, and checks their checksums.
    pub(crate) fn decoder<'a>(self, source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let source = BufReader::with_capacity(BUFFER_BYTES, source);
        Ok(match self {
            Compression::None => Box::new(source),
            Compression::Gzip => Box::new(Explained(GzipMembers(Some(GzDecoder::new(source))))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(source)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG_MAX)?;
                Box::new(Explained(decoder))
            }
            Compression::Xz => Box::new(Explained(liblzma::bufread::XzDecoder::new_multi_decoder(source))),
        })
    }

    pub(crate) fn encoder<W: Write>(self, sink: W) -> io::Result<Encoder<W>> {
        Ok(match self {
            Compression::None => Encoder::None(sink),
            Compression::Gzip => Encoder::Gzip(flate2::write::GzEncoder::new(sink, flate2::Compression::default())),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
            Compression::Xz => Encoder::Xz(liblzma::write::XzEncoder::new(sink, XZ_PRESET)),
        })
    }
}

pub(crate) enum Encoder<W: Write> {
    None(W),
    Gzip(flate2::write::GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
    Xz(liblzma::write::XzEncoder<W>),
}

impl<W: Write> Encoder<W> {
    pub(crate) fn write_all(&mut self, data: &[u8]) -> io::Result<()> {
        match self {
            Encoder::None(sink) => sink.write_all(data),
            Encoder::Gzip(encoder) => encoder.write_all(data),
            Encoder::Zstd(encoder) => encoder.write_all(data),
            Encoder::Xz(encoder) => encoder.write_all(data),
        }
    }

    pub(crate) fn finish(self) -> io::Result<W> {
        match self {
            Encoder::None(sink) => Ok(sink),
            Encoder::Gzip(encoder) => encoder.finish(),
            Encoder::Zstd(encoder) => encoder.finish(),
            Encoder::Xz(encoder) => encoder.finish(),
        }
    }
}

/// Like gzip itself, stops at what is not another member: tar pads a compressed archive with zeros on a tape or pipe.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read_bytes = member.read(buffer)?;
            if read_bytes > 0 || buffer.is_empty() {
                return Ok(read_bytes);
            }
            if member.get_mut().fill_buf()?.first() != GZIP_MAGIC.first() {
                // Leaving the rest unread would break the pipe of whoever writes it.
                io::copy(member.get_mut(), &mut io::sink())?;
                break;
            }
            self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Words a decompressor's errors, such as "incomplete frame", for someone who did not know that one was at work.
struct Explained<R>(R);

impl<R: Read> Read for Explained<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            _ if error.raw_os_error().is_some() => error,
            ErrorKind::UnexpectedEof => io::Error::new(ErrorKind::InvalidData, "the compressed archive is cut short"),
            _ => io::Error::new(ErrorKind::InvalidData, format!("the compressed archive is damaged: {error}")),
        })
    }
}
