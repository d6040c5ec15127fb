//! Where an import comes from.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::pipe::{SpliceFlags, splice};

use super::Plan;
use crate::error::OnFile;
use crate::pump::{Counted, pump};
use crate::{Compression, Error, Progress, Result, directory, oci, tar};

const SPLICE_BYTES: usize = 4 << 20;

/// The half of an import that reads the user's files.
pub struct Source {
    /// As the user gave it, for errors.
    shown: PathBuf,
    form: Form,
}

/// How a tar file holds images.
#[derive(Clone, Copy, Debug)]
pub enum ImageArchive {
    /// As `docker save` and `podman save` write them, listed in `manifest.json`.
    Docker,
    /// As an OCI layout.
    Oci,
}

enum Form {
    Directory,
    Tar(File),
    Image(oci::Image),
}

impl Source {
    /// A directory, or else a tar file with any compression.
    ///
    /// # Errors
    ///
    /// [`Error::File`] if it cannot be opened.
    pub fn open(path: &Path) -> Result<Source> {
        let file = File::open(path).on(path)?;
        let form = if file.metadata().on(path)?.is_dir() { Form::Directory } else { Form::Tar(file) };
        Ok(Source { shown: path.into(), form })
    }

    /// A tar stream with any compression from something open, which errors call `shown`.
    pub fn open_tar(file: File, shown: &Path) -> Source {
        Source { shown: shown.into(), form: Form::Tar(file) }
    }

    /// The image called `tag` in an OCI layout, or its only one. Of several platforms, this machine's is taken.
    ///
    /// # Errors
    ///
    /// [`Error::File`], [`Error::NotAnImage`], [`Error::Choice`], [`Error::Layout`] or [`Error::Digest`]. The layers
    /// are not looked at yet.
    pub fn image(layout: &Path, tag: Option<&str>) -> Result<Source> {
        if !layout.metadata().on(layout)?.is_dir() {
            return Err(Error::NotAnImage {
                expected: "an OCI layout, which is a directory",
                instead: Some("oci-archive:"),
            });
        }
        let image = oci::Image::in_layout(oci::Files::Directory(layout.into()), tag)?;
        Ok(Source { shown: layout.into(), form: Form::Image(image) })
    }

    /// The same in an archive with any compression, which errors call `shown`. One that is compressed or is no regular
    /// file is first copied to a nameless file in `$TMPDIR` or `/var/tmp`, and `progress` follows that.
    ///
    /// # Errors
    ///
    /// Those of [`Source::image`] and of a tar file, or [`Error::Spool`].
    pub fn image_archive(
        kind: ImageArchive,
        (file, shown): (File, &Path),
        tag: Option<&str>,
        progress: Progress,
    ) -> Result<Source> {
        if file.metadata().on(shown)?.is_dir() {
            return Err(Error::NotAnImage { expected: "an archive but a directory", instead: Some("oci:") });
        }
        let files = oci::Files::Archive(oci::Archive::open(file, shown, progress)?);
        let image = match kind {
            ImageArchive::Docker => oci::Image::in_docker_archive(files, tag),
            ImageArchive::Oci => oci::Image::in_layout(files, tag),
        };
        Ok(Source { shown: shown.into(), form: Form::Image(image?) })
    }

    /// What the receiving half must know beforehand.
    pub fn plan(&self) -> Plan {
        Plan { layers: if let Form::Image(image) = &self.form { Some(image.chain()) } else { None } }
    }

    /// What the progress of [`Source::send`] will add up to, if that is known.
    pub fn size_bytes(&self) -> Option<u64> {
        match &self.form {
            Form::Directory => None,
            Form::Tar(file) => file.metadata().ok().filter(|status| status.is_file()).map(|status| status.len()),
            Form::Image(image) => Some(image.size_bytes()),
        }
    }

    /// Sends everything to [`Import::receive`](crate::Import::receive). The descriptor of `sink` may be written
    /// directly, so it must not buffer.
    ///
    /// # Errors
    ///
    /// [`Error::File`] if the source cannot be read or decompressed, [`Error::Stream`] if the other half has gone, and
    /// [`Error::NotAnArchive`], [`Error::Digest`] or another error of an archive if this half is the first to see it.
    pub fn send(self, sink: impl Write + AsFd, replies: impl Read, progress: Progress) -> Result<()> {
        match self.form {
            Form::Directory => directory::pack(&self.shown, sink, progress),
            Form::Tar(file) => send_tar(&file, &self.shown, sink, progress),
            Form::Image(image) => oci::send(&image, sink, replies, progress),
        }
    }
}

fn send_tar(file: &File, shown: &Path, mut sink: impl Write + AsFd, progress: Progress) -> Result<()> {
    let mut source = Counted { source: file, progress };
    let (compression, head) = Compression::detect(&mut source).on(shown)?;
    if compression != Compression::None {
        let decoder = compression.decoder(head.chain(source)).on(shown)?;
        return pump(decoder, Some(shown), |piece| Ok(sink.write_all(piece)?));
    }
    if head.len() < tar::BLOCK_BYTES {
        return Err(Error::NotAnArchive);
    }
    sink.write_all(&head)?;
    // The kernel passes on the pages of a file or a pipe without copying them. Whatever stops that, be it the end, an
    // error on either side or a source of another kind, the plain loop meets it again and knows what it means.
    while let Ok(sent_bytes @ 1..) = rustix::fs::sendfile(&sink, file, None, SPLICE_BYTES)
        .or_else(|_| splice(file, None, &sink, None, SPLICE_BYTES, SpliceFlags::empty()))
    {
        progress(sent_bytes as u64);
    }
    pump(source, Some(shown), |piece| Ok(sink.write_all(piece)?))
}
