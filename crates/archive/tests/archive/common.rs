//! Both halves of an import or export, joined by a socket, and a small way to write archives and read trees.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use pandofs_archive::{Error, Import, Result, Source, Summary};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Kind, Options, Volume};
use tar::{EntryType, Header};

pub(crate) fn volume() -> Volume {
    Volume::create_on(SimDevice::new(256 << 20, 1), Options::default()).unwrap()
}

/// Ends cleanly only if the sender succeeded, as the crate asks of its stream.
struct Input<'a>(&'a UnixStream, &'a AtomicBool);

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !self.1.load(Ordering::SeqCst) => Err(io::ErrorKind::ConnectionAborted.into()),
            read_bytes => Ok(read_bytes),
        }
    }
}

pub(crate) fn import_with(settings: Import, source: Source, volume: &Volume, tree: &str) -> Result<Summary> {
    let (near, far) = UnixStream::pair().unwrap();
    let (plan, is_whole) = (source.plan(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let receiver = scope.spawn(|| {
            let received = settings.receive(
                &plan,
                Input(&far, &is_whole),
                &far,
                volume,
                &pandofs_volume::NodePath::from_root(tree),
            );
            far.shutdown(Shutdown::Both).unwrap();
            received
        });
        let sent = source.send(&near, &near, &|_| {});
        is_whole.store(sent.is_ok(), Ordering::SeqCst);
        near.shutdown(Shutdown::Write).unwrap();
        match (sent, receiver.join().unwrap()) {
            (Ok(()) | Err(Error::Stream(_)), received) => received.map(|(summary, _)| summary),
            (Err(error), received) => {
                assert!(received.is_err(), "the tree was published although the sender failed");
                Err(error)
            }
        }
    })
}

pub(crate) fn source(archive: &[u8]) -> Source {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, archive).unwrap();
    Source::open_tar(File::open(&file).unwrap(), Path::new("archive"))
}

pub(crate) fn import(archive: &[u8], volume: &Volume, tree: &str) -> Result<Summary> {
    import_with(Import::default(), source(archive), volume, tree)
}

pub(crate) fn export(volume: &Volume, tree: &str) -> Vec<u8> {
    let mut archive = Vec::new();
    pandofs_archive::export(&volume.view().tree(tree).unwrap(), Path::new(tree), &mut archive, &|_| {}).unwrap();
    archive
}

/// A header whose names are stored as given, however unwise.
pub(crate) fn header(kind: EntryType, name: &str, link: &str, size_bytes: u64) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size_bytes);
    header.set_mode(0o755);
    header.set_mtime(1_000_000_000);
    header.set_cksum();
    header
}

/// An archive of `directory/`, `file=contents`, `symlink -> target` and `link => earlier` entries.
pub(crate) fn archive(entries: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for entry in entries {
        let (header, data) = if let Some((name, target)) = entry.split_once(" -> ") {
            (header(EntryType::Symlink, name, target, 0), "")
        } else if let Some((name, earlier)) = entry.split_once(" => ") {
            (header(EntryType::Link, name, earlier, 0), "")
        } else if let Some((name, data)) = entry.split_once('=') {
            (header(EntryType::Regular, name, "", data.len() as u64), data)
        } else {
            (header(EntryType::Directory, entry, "", 0), "")
        };
        builder.append(&header, data.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

/// What is below `tree`, in the notation of [`archive`]. Hard links show as files.
pub(crate) fn listing(volume: &Volume, tree: &str) -> Vec<String> {
    let describe = |entry: pandofs_volume::Entry| {
        let path = entry.path.display();
        match entry.attributes.kind {
            Kind::Directory => format!("{path}/"),
            Kind::Symlink => format!("{path} -> {}", entry.target.unwrap().display()),
            _ => format!("{path}={}", volume.read_file(Path::new(tree).join(&entry.path)).unwrap().escape_ascii()),
        }
    };
    volume.view().tree(tree).unwrap().walk().skip(1).map(|entry| describe(entry.unwrap())).collect()
}

pub(crate) fn gzip(data: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    flate2::read::GzEncoder::new(data, flate2::Compression::fast()).read_to_end(&mut compressed).unwrap();
    compressed
}

pub(crate) fn used_bytes(volume: &Volume) -> u64 {
    volume.reclaim().unwrap();
    volume.space().used_bytes
}

/// Text that compresses little.
pub(crate) fn noise(seed: u64, length_bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length_bytes).map(|_| random.alphanumeric()).collect()
}
