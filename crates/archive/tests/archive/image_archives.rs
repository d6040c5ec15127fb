//! Images in tar files, and the choice among several.

use std::io::{Seek, Write};
use std::path::Path;

use pandofs_archive::{Error, ImageArchive, Import, Result, Source};
use serde_json::json;
use tar::EntryType;

use crate::common::*;
use crate::images::{Layout, digest};

/// What `docker save` writes for images with these tags and layers. A layer that repeats is a symlink.
fn docker_archive(images: &[(&[&str], &[&[u8]])]) -> Vec<u8> {
    let (mut builder, mut stored, mut manifests) = (tar::Builder::new(Vec::new()), Vec::new(), Vec::new());
    let mut add = |kind, name: &str, link: &str, data: &[u8]| {
        builder.append(&header(kind, name, link, data.len() as u64), data).unwrap();
        name.to_owned()
    };
    for (tags, layers) in images {
        let names = Vec::from_iter(layers.iter().map(|layer| {
            let (name, earlier) = (format!("{}/layer.tar", stored.len()), stored.iter().position(|it| it == layer));
            stored.push(*layer);
            match earlier {
                Some(earlier) => add(EntryType::Symlink, &name, &format!("../{earlier}/layer.tar"), b""),
                None => add(EntryType::Regular, &name, "", layer),
            }
        }));
        let diff_ids = Vec::from_iter(layers.iter().map(|layer| digest(layer)));
        let config = json!({ "rootfs": { "type": "layers", "diff_ids": diff_ids } }).to_string().into_bytes();
        let config = add(EntryType::Regular, &format!("{}.json", &digest(&config)["sha256:".len()..]), "", &config);
        manifests.push(json!({ "Config": config, "RepoTags": tags, "Layers": names }));
    }
    add(EntryType::Regular, "manifest.json", "", json!(manifests).to_string().as_bytes());
    builder.into_inner().unwrap()
}

fn oci_archive(layout: &Layout) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_dir_all(".", &layout.directory).unwrap();
    builder.into_inner().unwrap()
}

fn open(kind: ImageArchive, bytes: &[u8], tag: Option<&str>) -> Result<Source> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    Source::image_archive(kind, (file, Path::new("archive")), tag, &|_| {})
}

/// The files of the image, or the error.
fn unpacked(kind: ImageArchive, bytes: &[u8], tag: Option<&str>) -> String {
    let volume = volume();
    let imported = open(kind, bytes, tag).and_then(|source| import_with(Import::default(), source, &volume, "image"));
    imported.map_or_else(|error| error.to_string(), |_| listing(&volume, "image").join(" "))
}

#[test]
fn both_kinds_unpack_compressed_or_not() {
    let (base, upper) = (archive(&["a=1", "b => a", "c=2"]), archive(&[".wh.c=", "d=3"]));
    let (layers, mut layout): ([&[u8]; 4], _) = ([&base, &upper, &base, &upper], Layout::new());
    layout.tag("one", layout.manifest(&layers));
    for (kind, bytes) in
        [(ImageArchive::Docker, docker_archive(&[(&[], &layers)])), (ImageArchive::Oci, oci_archive(&layout))]
    {
        assert_eq!([unpacked(kind, &bytes, None), unpacked(kind, &gzip(&bytes), None)], ["a=1 b=1 d=3"; 2]);
    }
}

#[test]
fn a_tag_is_completed_as_docker_and_podman_do() {
    let layers = ["n=0", "n=1", "n=2", "n=3"].map(|entry| archive(&[entry]));
    let bytes = docker_archive(&[
        (&["debian:latest", "debian:12"], &[&layers[0]]),
        (&["localhost/web:latest"], &[&layers[1]]),
        (&["example.org:5000/team/web:2", "docker.io/team/db:latest"], &[&layers[2]]),
        (&[], &[&layers[3]]),
    ]);
    let chosen = |tag| unpacked(ImageArchive::Docker, &bytes, Some(tag));
    assert_eq!(["debian", "debian:12", "12", "docker.io/library/debian", "@0"].map(chosen), ["n=0"; 5]);
    assert_eq!(["web", "web:latest", "localhost/web"].map(chosen), ["n=1"; 3]);
    assert_eq!(["example.org:5000/team/web:2", "team/db", "@3"].map(chosen), ["n=2", "n=2", "n=3"]);
    for tag in ["web:2", "db", "@4", "latest"] {
        assert!(matches!(open(ImageArchive::Docker, &bytes, Some(tag)), Err(Error::Choice(_))), "{tag}");
    }
    let tags =
        "@3, debian:12, debian:latest, docker.io/team/db:latest, example.org:5000/team/web:2, localhost/web:latest";
    assert!(unpacked(ImageArchive::Docker, &bytes, None).ends_with(tags));
}

#[test]
fn images_that_share_a_tag_are_told_apart_by_their_names() {
    let mut layout = Layout::new();
    for name in ["web", "db"] {
        let mut manifest = layout.manifest(&[&archive(&[&format!("name={name}")])]);
        manifest["annotations"] = json!({ "io.containerd.image.name": format!("docker.io/library/{name}:latest") });
        manifest["platform"] = json!({ "os": "linux", "architecture": "amd64" });
        layout.tag("latest", manifest);
    }
    let chosen = |tag| unpacked(ImageArchive::Oci, &oci_archive(&layout), tag);
    assert_eq!([Some("web"), Some("db:latest")].map(chosen), ["name=web", "name=db"]);
    for message in [None, Some("latest")].map(chosen) {
        assert!(
            message.ends_with("its tags are docker.io/library/db:latest, docker.io/library/web:latest"),
            "{message}"
        );
    }
}

#[test]
fn a_damaged_archive_leaves_nothing_even_if_its_layers_are_kept() {
    let (volume, bytes) = (volume(), docker_archive(&[(&[], &[&archive(&["a=payload"])])]));
    let import =
        |bytes: &[u8], tree| import_with(Import::default(), open(ImageArchive::Docker, bytes, None)?, &volume, tree);
    for tree in ["first", "second"] {
        for word in [&b"payload"[..], b"layers"] {
            let mut damaged = bytes.clone();
            damaged[bytes.windows(word.len()).position(|found| found == word).unwrap()] ^= 1;
            assert!(matches!(import(&damaged, tree), Err(Error::Digest { .. })));
        }
        for length_bytes in (0..bytes.len() - 1024).step_by(256) {
            assert!(matches!(import(&bytes[..length_bytes], tree), Err(Error::Cut { .. } | Error::NotAnArchive)));
        }
        assert!(volume.metadata(tree).is_err());
        assert_eq!(import(&bytes, tree).unwrap().reused_layers, u64::from(tree == "second"));
    }
}

#[test]
fn a_link_in_an_archive_leads_only_to_its_members() {
    for target in ["/etc/passwd", "../../../../etc/passwd", "config"] {
        let bytes = archive(&[&format!("config -> {target}"), r#"manifest.json=[{"Config":"config"}]"#]);
        assert_eq!(unpacked(ImageArchive::Docker, &bytes, None), "the archive lacks the configuration, \"config\"");
    }
}

#[test]
fn the_names_in_an_archive_cannot_fill_the_memory() {
    let mut builder = tar::Builder::new(Vec::new());
    for letter in ["a", "b", "c"] {
        builder.append_data(&mut header(EntryType::Regular, "", "", 0), letter.repeat(6 << 20), &b""[..]).unwrap();
    }
    assert!(unpacked(ImageArchive::Docker, &builder.into_inner().unwrap(), None).contains("too many files"));
}

#[test]
fn an_image_that_is_imported_as_plain_files_gets_a_hint() {
    let (volume, bytes) = (volume(), docker_archive(&[(&[], &[&archive(&["a=1"])])]));
    assert!(import(&bytes, &volume, "image").unwrap().warnings[0].contains("docker-archive:"));
    assert!(volume.metadata("image/manifest.json").is_ok());
    assert!(import(&archive(&["manifest.json={}", "index.json={}"]), &volume, "site").unwrap().warnings.is_empty());
}
