//! Where an export goes. A file or directory is built under a hidden name beside its own, and renamed when whole.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::pipe::{SpliceFlags, fcntl_getpipe_size, splice};

use crate::error::OnFile;
use crate::pump::pump;
use crate::{Compression, Result, directory};

const PIPE_BYTES: usize = 1 << 20;

/// The half of an export that writes the user's files.
pub struct Target {
    /// As the user gave it, for errors.
    shown: PathBuf,
    form: Form,
}

enum Form {
    Directory { path: PathBuf },
    File { path: PathBuf, compression: Compression, replace: bool },
    Open { file: File, compression: Compression },
}

impl Target {
    /// A directory that is missing or empty.
    ///
    /// # Errors
    ///
    /// [`File`](crate::Error::File), of the kind `AlreadyExists` if what is there cannot be replaced.
    pub fn directory(path: &Path) -> Result<Target> {
        let resolved = match fs::read_dir(path).map(|mut names| names.next()) {
            Err(error) if error.kind() == ErrorKind::NotFound => path.components().collect(),
            Ok(None) => replaceable(path).on(path)?,
            Ok(Some(_)) => return Err(exists("it exists and is not empty")).on(path),
            Err(error) if error.kind() == ErrorKind::NotADirectory && path.exists() => {
                return Err(exists("it exists and is not a directory")).on(path);
            }
            Err(error) => return Err(error).on(path),
        };
        Ok(Target { shown: path.into(), form: Form::Directory { path: resolved } })
    }

    /// A tar file that is missing, unless `replace`. A FIFO or a character device is written as it stands.
    ///
    /// # Errors
    ///
    /// [`File`](crate::Error::File), of the kind `AlreadyExists` if `replace` would help.
    pub fn tar(path: &Path, compression: Compression, replace: bool) -> Result<Target> {
        let resolved = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => path.into(),
            Err(error) => return Err(error).on(path),
            Ok(status) if Target::is_stream(&status) => {
                return Ok(Target::open_tar(File::options().write(true).open(path).on(path)?, path, compression));
            }
            Ok(status) if !status.is_file() => return Err(io::Error::other("it exists and is not a file")).on(path),
            Ok(_) if replace => path.canonicalize().on(path)?,
            Ok(_) => return Err(exists("it already exists")).on(path),
        };
        Ok(Target { shown: path.into(), form: Form::File { path: resolved, compression, replace } })
    }

    /// A tar stream into something open, which errors call `shown`. A failure leaves what was written so far.
    pub fn open_tar(file: File, shown: &Path, compression: Compression) -> Target {
        Target { shown: shown.into(), form: Form::Open { file, compression } }
    }

    /// Whether this is a FIFO or a character device, which can take a tar stream and nothing else.
    pub fn is_stream(status: &fs::Metadata) -> bool {
        status.file_type().is_fifo() || status.file_type().is_char_device()
    }

    /// Takes all that [`export`](crate::export) writes, and returns warnings of what could not be kept. The descriptor
    /// of `source` may be read directly, so it must not buffer.
    ///
    /// Like `tar` and `cp`, it leaves writing back to the system, except that a file is durable before it replaces one.
    ///
    /// # Errors
    ///
    /// [`File`](crate::Error::File) if the target cannot be written, or [`Stream`](crate::Error::Stream) if the other half
    /// failed. A file or directory is then as it was.
    pub fn receive(self, source: impl Read + AsFd) -> Result<Vec<String>> {
        let shown = &self.shown;
        let mut hidden = tempfile::Builder::new();
        hidden.prefix(".pandofs-export-");
        match self.form {
            Form::Open { file, compression } => copy(source, &file, compression, shown)?,
            Form::File { path, compression, replace } => {
                let mode = fs::metadata(&path).map_or(0o666, |old| old.permissions().mode() & 0o777);
                let parent = parent(&path).on(shown)?;
                let file = hidden.permissions(Permissions::from_mode(mode)).tempfile_in(parent).on(shown)?;
                copy(source, file.as_file(), compression, shown)?;
                if replace {
                    file.as_file().sync_data().on(shown)?;
                    file.persist(&path).on(shown)?;
                } else {
                    file.persist_noclobber(&path).on(shown)?;
                }
            }
            Form::Directory { path } => {
                let parent = parent(&path).on(shown)?;
                let root = hidden.permissions(Permissions::from_mode(0o700)).tempdir_in(parent).on(shown)?.keep();
                let unpacked = directory::unpack(source, &root, shown);
                let renamed = unpacked.and_then(|omissions| fs::rename(&root, &path).on(shown).map(|()| omissions));
                return Ok(renamed.inspect_err(|_| discard(&root))?.into_warnings().collect());
            }
        }
        Ok(Vec::new())
    }
}

fn exists(message: &str) -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, message)
}

/// The real path of an empty directory, if a rename can take its place without stranding anyone.
fn replaceable(directory: &Path) -> io::Result<PathBuf> {
    let path = directory.canonicalize()?;
    if path.metadata()?.dev() != parent(&path)?.metadata()?.dev() {
        Err(exists("it is a mount point, which cannot be replaced in one step"))
    } else if std::env::current_dir().is_ok_and(|current| current == path) {
        Err(exists("it is the current directory, which cannot be replaced in one step"))
    } else {
        Ok(path)
    }
}

fn parent(path: &Path) -> io::Result<PathBuf> {
    path.parent().map_or(Path::new("/").into(), |parent| Path::new(".").join(parent)).canonicalize()
}

fn copy(source: impl Read + AsFd, file: &File, compression: Compression, shown: &Path) -> Result<()> {
    if compression == Compression::None && fcntl_getpipe_size(file).is_ok() {
        // Whatever stops the splicing, the plain loop meets it again.
        while let Ok(1..) = splice(&source, None, file, None, PIPE_BYTES, SpliceFlags::empty()) {}
    }
    let mut encoder = compression.encoder(file).on(shown)?;
    pump(source, None, |piece| encoder.write_all(piece).on(shown))?;
    encoder.finish().map(drop).on(shown)
}

/// Removes a half-made tree as far as it can. The error that led here is the one to report.
fn discard(root: &Path) {
    if fs::remove_dir_all(root).is_ok() {
        return;
    }
    // Some directories already have a mode that keeps even their owner from emptying them.
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        let _ = fs::set_permissions(&directory, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        directories.extend(below.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(root);
}
