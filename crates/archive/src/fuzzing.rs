//! The fuzz target `container`: imports an archive of images, which it makes from text so that the digests are right.
//!
//! The first line has the kind of archive and a tag. Each member then starts with a line of `--` and its name. In a
//! name or in contents, `$3` stands for the digest of member 3, and `#3` for its size. Contents that start with a line
//! of `tar` are a layer, with an entry on each line.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Metadata, NodePath, Options, Volume};
use sha2::{Digest, Sha256};

use crate::entry::{Body, Entry};
use crate::{ImageArchive, Import, Result, Source, tar};

/// Both kinds at once, as `docker save` writes them.
const MEMBERS: &str = r#"
--blobs/sha256/$0
tar
d/
d/a=1
b => d/a
s -> /d
t -> d
--blobs/sha256/$1
tar
.wh.b=
s/.wh..wh..opq=
s/c=2
t/
--blobs/sha256/$2
{"rootfs":{"diff_ids":["sha256:$0","sha256:$1"]}}
--blobs/sha256/$3
{"config":{"digest":"sha256:$2","size":#2},"layers":[{"mediaType":"a.tar","digest":"sha256:$0","size":#0},
{"mediaType":"a.tar+gzip","digest":"sha256:$1","size":#1}]}
--blobs/sha256/$4
{"manifests":[{"digest":"sha256:$3","size":#3,"platform":{"os":"linux","architecture":"amd64"}},
{"digest":"sha256:$2","size":#2,"platform":{"os":"unknown","architecture":"arm","variant":"v7"}}]}
--index.json
{"manifests":[{"digest":"sha256:$4","size":#4,"annotations":{"org.opencontainers.image.ref.name":"1",
"io.containerd.image.name":"docker.io/library/web:1"}},{"digest":"sha256:$3","size":#3}]}
--manifest.json
[{"Config":"blobs/sha256/$2","RepoTags":["localhost/web:1"],"Layers":["0/layer.tar","1.tar"]},{"Config":"a.json"}]
--0/layer.tar -> ../blobs/sha256/$0
--1.tar => blobs/sha256/$1"#;

/// Inputs that are accepted.
pub fn samples() -> Vec<Vec<u8>> {
    ["oci web:1", "oci @1", "docker web:1"].map(|first_line| format!("{first_line}{MEMBERS}").into()).into()
}

/// Says whether the input was accepted. If not, it must leave nothing behind.
pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.split("\n--");
    let mut words = parts.next().unwrap_or_default().split(' ');
    let kind = if words.next() == Some("oci") { ImageArchive::Oci } else { ImageArchive::Docker };
    let archive = file_of(&archive_of(members(parts)));
    let Ok(source) = Source::image_archive(kind, (archive, Path::new("archive")), words.next(), &|_| {}) else {
        return false;
    };

    let volume = Volume::create_on(SimDevice::new(8 << 20, 0), Options::tiny().background(false)).expect("a volume");
    let is_accepted = import(source, &volume).is_ok();
    assert_eq!(volume.read_directory("/").expect("a root").is_empty(), !is_accepted);
    assert_eq!(volume.check().expect("a check").problems, []);
    is_accepted
}

/// The halves can take turns, since the reply of an empty volume is known.
fn import(source: Source, volume: &Volume) -> Result<()> {
    let (plan, mut stream) = (source.plan(), file_of(b""));
    source.send(&stream, &0u32.to_le_bytes()[..], &|_| {})?;
    stream.rewind()?;
    Import::default().receive(&plan, stream, io::sink(), volume, &NodePath::from_root("image")).map(drop)
}

/// The name and the contents of each member.
fn members<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<(String, Vec<u8>)> {
    let (mut members, mut meanings) = (Vec::new(), Vec::new());
    let fill = |text: &str, meanings: &[(String, String)]| {
        meanings.iter().fold(text.to_owned(), |text, (sign, meaning)| text.replace(sign, meaning))
    };
    for (index, text) in texts.enumerate() {
        let (name, contents) = text.split_once('\n').unwrap_or((text, ""));
        let contents = match contents.strip_prefix("tar\n") {
            Some(layer) => archive_of(layer.lines().map(|line| match line.split_once('=') {
                Some((name, contents)) if !contents.starts_with('>') => (name.into(), contents.into()),
                _ => (line.into(), Vec::new()),
            })),
            None => fill(contents, &meanings).into_bytes(),
        };
        meanings.push((format!("${index}"), format!("{:x}", Sha256::digest(&contents))));
        meanings.push((format!("#{index}"), contents.len().to_string()));
        members.push((fill(name, &meanings), contents));
    }
    members
}

/// Each name is that of a file, a `directory/`, a `symlink -> target` or a `link => earlier`.
fn archive_of(entries: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut writer = tar::Writer::new(Vec::new());
    for (name, contents) in entries {
        let (path, body, data) = match (name.split_once(" -> "), name.split_once(" => ")) {
            (Some((path, target)), _) => (path, Body::Symlink(target.into()), &[][..]),
            (_, Some((path, earlier))) => (path, Body::HardLink(earlier.into()), &[][..]),
            _ if name.ends_with('/') => (&name[..], Body::Directory, &[][..]),
            _ => (&name[..], Body::dense_file(contents.len() as u64), &contents[..]),
        };
        let entry = Entry { path: path.into(), body, metadata: Metadata::default() };
        writer.entry(&entry).and_then(|()| writer.data(data)).expect("writing to a vector cannot fail");
    }
    writer.finish().expect("writing to a vector cannot fail")
}

fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(bytes).and_then(|()| file.rewind()).expect("room for a temporary file");
    file
}

#[test]
fn the_samples_are_accepted_and_no_missing_byte_causes_a_panic() {
    for sample in samples() {
        assert!(run(&sample) && sample.len() < 4096);
        (0..sample.len()).step_by(3).for_each(|at| _ = run(&[&sample[..at], &sample[at + 1..]].concat()));
    }
}
