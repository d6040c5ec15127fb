//! OCI layouts.

use std::fs;
use std::path::PathBuf;

use pandofs_archive::{Error, Import, Result, Source, Summary};
use pandofs_volume::{SetAttributes, Volume};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::common::*;

pub(crate) struct Layout {
    pub(crate) directory: tempfile::TempDir,
    manifests: Vec<Value>,
}

const LAYERS_DIRECTORY: &str = "/.oci-layers";

pub(crate) fn digest(data: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(data))
}

impl Layout {
    pub(crate) fn new() -> Layout {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir_all(directory.path().join("blobs/sha256")).unwrap();
        Layout { directory, manifests: Vec::new() }
    }

    fn blob_path(&self, digest: &str) -> PathBuf {
        self.directory.path().join("blobs").join(digest.replace(':', "/"))
    }

    fn blob(&self, kind: &str, data: &[u8]) -> Value {
        fs::write(self.blob_path(&digest(data)), data).unwrap();
        json!({ "mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(data), "size": data.len() })
    }

    fn json(&self, kind: &str, value: Value) -> Value {
        self.blob(&format!("{kind}.v1+json"), value.to_string().as_bytes())
    }

    fn manifest_claiming(&self, layers: &[&[u8]], diff_ids: Vec<String>) -> Value {
        let config = self.json("config", json!({ "rootfs": { "type": "layers", "diff_ids": diff_ids } }));
        let layers: Vec<_> = layers.iter().map(|layer| self.blob("layer.v1.tar+gzip", &gzip(layer))).collect();
        self.json("manifest", json!({ "schemaVersion": 2, "config": config, "layers": layers }))
    }

    pub(crate) fn manifest(&self, layers: &[&[u8]]) -> Value {
        self.manifest_claiming(layers, layers.iter().map(|layer| digest(layer)).collect())
    }

    pub(crate) fn tag(&mut self, tag: &str, mut descriptor: Value) {
        descriptor["annotations"]["org.opencontainers.image.ref.name"] = tag.into();
        self.manifests.push(descriptor);
        let index = json!({ "schemaVersion": 2, "manifests": self.manifests });
        fs::write(self.directory.path().join("index.json"), index.to_string()).unwrap();
    }

    fn add(&mut self, tag: &str, layers: &[&[u8]]) {
        self.tag(tag, self.manifest(layers));
    }

    /// Imports the image `tag` as the tree of that name.
    fn import(&self, tag: &str, volume: &Volume) -> Result<Summary> {
        import_with(Import::default(), Source::image(self.directory.path(), Some(tag))?, volume, tag)
    }
}

#[track_caller]
fn stacks_as(layers: &[&[&str]], expected: &[&str]) {
    let (volume, mut layout) = (volume(), Layout::new());
    let layers: Vec<_> = layers.iter().map(|entries| archive(entries)).collect();
    layout.add("image", &layers.iter().map(Vec::as_slice).collect::<Vec<_>>());
    layout.import("image", &volume).unwrap();
    assert_eq!(listing(&volume, "image"), expected);
    assert!(volume.check().unwrap().is_clean());
}

#[test]
fn a_whiteout_removes_what_is_below() {
    stacks_as(&[&["a=1", "d/e/f=2", "k=3"], &[".wh.a=", ".wh.d=", "no/.wh.such=", "k/.wh.x="]], &["k=3"]);
    stacks_as(&[&["a=1"], &[".wh.a="], &["a=3"]], &["a=3"]);
    stacks_as(&[&["a=1", ".wh.a=", ".wh..wh.plnk/", ".wh..wh.plnk/7=x"]], &["a=1"]);
    stacks_as(&[], &[]);
}

#[test]
fn a_whiteout_spares_its_own_layer_wherever_it_stands() {
    let lower: &[&str] = &["d/old=1", "d/sub/old=2", "other=3"];
    let expected = ["d/", "d/sub/", "d/sub/new=4", "other=3"];
    for marker in ["d/.wh..wh..opq=", ".wh.d="] {
        stacks_as(&[lower, &[marker, "d/", "d/sub/", "d/sub/new=4"]], &expected);
        stacks_as(&[lower, &["d/", "d/sub/", "d/sub/new=4", marker]], &expected);
    }
    stacks_as(&[lower, &["a=5", "./.wh..wh..opq="]], &["a=5"]);
}

#[test]
fn an_entry_replaces_any_kind_below() {
    stacks_as(&[&["a/x=1", "b=2", "c/x=3"], &["a=4", "b/", "b/y=5", "c/"]], &["a=4", "b/", "b/y=5", "c/", "c/x=3"]);
    stacks_as(
        &[&["real/x=1", "d -> real"], &["d/", "d/.wh..wh..opq=", "d/y=2"]],
        &["d/", "d/y=2", "real/", "real/x=1"],
    );
}

#[test]
fn symlinks_resolve_as_inside_the_container() {
    stacks_as(
        &[&["run/old=0", "var/run -> /run", "up -> ../../.."], &["var/run/pid=1", "var/run/.wh.old=", "up/top=2"]],
        &["run/", "run/pid=1", "top=2", "up -> ../../..", "var/", "var/run -> /run"],
    );
}

#[test]
fn hard_links_cross_layers_and_leave_the_base_alone() {
    let (volume, mut layout) = (volume(), Layout::new());
    let base = archive(&["a=1", "b => a"]);
    layout.add("upper", &[&base, &archive(&["c => a", "a=2"])]);
    layout.add("base", &[&base]);
    layout.import("upper", &volume).unwrap();
    assert_eq!(layout.import("base", &volume).unwrap().reused_layers, 1);
    assert_eq!(listing(&volume, "upper"), ["a=2", "b=1", "c=1"]);
    assert_eq!(listing(&volume, "base"), ["a=1", "b=1"]);
    let links = |path| volume.metadata(path).unwrap().links;
    assert_eq!(["upper/a", "upper/b", "base/a"].map(links), [1, 2, 2]);
}

#[test]
fn a_layer_needs_no_end_marker() {
    let (volume, mut layout) = (volume(), Layout::new());
    layout.add("image", &[&archive(&["a=1"])[..513], &[], &archive(&["b=2"])[..1024]]);
    layout.import("image", &volume).unwrap();
    assert_eq!(listing(&volume, "image"), ["a=1", "b=2"]);
}

#[test]
fn images_that_share_a_base_share_its_space() {
    let (volume, mut layout) = (volume(), Layout::new());
    let base = archive(&[&format!("large={}", noise(1, 8 << 20))]);
    layout.add("one", &[&base, &archive(&["one=1"])]);
    layout.add("two", &[&base, &archive(&["two=2"])]);
    let empty_bytes = used_bytes(&volume);
    layout.import("one", &volume).unwrap();
    let one_bytes = used_bytes(&volume);
    assert!((5 << 20..10 << 20).contains(&(one_bytes - empty_bytes)), "{one_bytes} after {empty_bytes}");

    // What happens to one image's tree must not reach the next through the base.
    volume.write_file("one/changed", b"later").unwrap();
    assert_eq!(layout.import("two", &volume).unwrap().reused_layers, 1);
    assert!(used_bytes(&volume) < one_bytes + (1 << 20));
    assert_eq!(volume.read_directory(LAYERS_DIRECTORY).unwrap().len(), 3);

    volume.remove_tree(LAYERS_DIRECTORY).unwrap();
    volume.remove_tree("one").unwrap();
    assert!(listing(&volume, "two") == [format!("large={}", noise(1, 8 << 20)), "two=2".into()]);
}

#[test]
fn layers_that_others_could_have_forged_are_not_used() {
    let (volume, mut layout) = (volume(), Layout::new());
    layout.add("one", &[&archive(&["a=1"])]);
    layout.add("two", &[&archive(&["a=1"])]);
    layout.import("one", &volume).unwrap();
    let open_to_all = SetAttributes { mode: Some(0o777), ..SetAttributes::default() };
    volume.set_attributes(volume.resolve(LAYERS_DIRECTORY).unwrap().node(), &open_to_all).unwrap();
    let summary = layout.import("two", &volume).unwrap();
    assert_eq!((summary.reused_layers, summary.warnings.len()), (0, 1));
}

#[test]
fn a_wrong_digest_anywhere_leaves_nothing() {
    let (volume, mut layout) = (volume(), Layout::new());
    let layers = [archive(&[&format!("a={}", noise(1, 2 << 20))]), archive(&["b=2"])];
    layout.add("image", &[&layers[0], &layers[1]]);
    let before_bytes = used_bytes(&volume);
    for blob in fs::read_dir(layout.blob_path("sha256:")).unwrap().map(|blob| blob.unwrap().path()) {
        let whole = fs::read(&blob).unwrap();
        fs::write(&blob, [&whole[..], b" "].concat()).unwrap();
        assert!(matches!(layout.import("image", &volume), Err(Error::Digest { .. })), "{blob:?}");
        fs::write(&blob, whole).unwrap();
    }
    layout.tag("liar", layout.manifest_claiming(&[&layers[0], &layers[1]], vec![digest(&layers[0]), digest(b"")]));
    assert!(matches!(layout.import("liar", &volume), Err(Error::Digest { .. })));
    assert!(listing(&volume, "/").is_empty());
    assert!(used_bytes(&volume) < before_bytes + (1 << 20));

    // Nor does a layer pass unchecked because the volume has it already.
    layout.import("image", &volume).unwrap();
    volume.remove_tree("image").unwrap();
    fs::write(layout.blob_path(&digest(&gzip(&layers[1]))), "damaged").unwrap();
    assert!(matches!(layout.import("image", &volume), Err(Error::Digest { .. })));
    assert!(volume.metadata("image").is_err());
}

#[test]
fn unsafe_names_are_refused() {
    let (volume, mut layout) = (volume(), Layout::new());
    for entry in ["d/.wh...=", "d/.wh.=", "../.wh.x=", "../x=1"] {
        layout.add(entry, &[&archive(&["d/x=1"]), &archive(&[entry])]);
        let source = Source::image(layout.directory.path(), Some(entry)).unwrap();
        let error = import_with(Import::default(), source, &volume, "image").unwrap_err();
        assert!(matches!(error, Error::Entry { .. }), "{entry}: {error}");
    }
    layout.tag("escape", json!({ "digest": "sha256:../../index.json", "size": 1 }));
    assert!(matches!(layout.import("escape", &volume), Err(Error::Layout(_))));
    assert!(listing(&volume, "/").is_empty());
}

#[test]
fn an_image_is_chosen_by_tag_and_then_by_platform() {
    let (volume, mut layout) = (volume(), Layout::new());
    let for_platform = |(os, architecture): (&str, &str)| {
        let mut manifest = layout.manifest(&[&archive(&[&format!("os={os}")])]);
        manifest["platform"] = json!({ "os": os, "architecture": architecture });
        manifest
    };
    let platforms = [("unknown", "unknown"), ("windows", "amd64"), ("linux", "amd64"), ("linux", "arm64")];
    let index = layout.json("index", json!({ "manifests": platforms.map(for_platform) }));
    layout.tag("many", index);
    import_with(Import::default(), Source::image(layout.directory.path(), None).unwrap(), &volume, "only").unwrap();
    assert_eq!(listing(&volume, "only"), ["os=linux"]);

    layout.add("other", &[]);
    for tag in [None, Some("missing")] {
        let error = Source::image(layout.directory.path(), tag).err().unwrap();
        assert!(error.to_string().ends_with("its tags are many, other"), "{error}");
    }
}
