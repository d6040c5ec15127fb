//! `send`, `receive`, `push`, `pull` and `bucket`.

#[path = "../../../stream/tests/stream/describe.rs"]
mod describe;
mod endurance;
mod faults;
mod golden;
mod pipes;
mod proxy;
mod retention;
mod server;
mod store;

use pandofs_volume::{CloneOptions, Options, Privileges, Volume};

use crate::common::*;

/// Changes the tree `work` in an image, and takes a snapshot of it.
fn snapshot(image: &Image, name: &str, change: impl FnOnce(&Volume)) {
    let volume = Volume::open(&image.path, Options::default()).unwrap();
    volume.create_directories("work").unwrap();
    change(&volume);
    volume.clone_tree("work", name, CloneOptions::new().read_only(true)).unwrap();
    volume.close().unwrap();
}

/// An image with the snapshot `one`, which holds `work/large` and does not compress.
fn image_of(size_bytes: usize) -> Image {
    let image = Image::new();
    snapshot(&image, "one", |volume| volume.write_file("work/large", &random_bytes(1, size_bytes)).unwrap());
    image
}

fn overwrite(volume: &Volume, offset: usize, data: &[u8]) {
    volume.write(volume.resolve("work/large").unwrap().node(), offset as u64, data, Privileges::Keep).unwrap();
}

/// All that travels of a tree, a line to an entry.
fn listing(image: &Image, name: &str) -> Vec<String> {
    describe::describe(&Volume::open(&image.path, Options::default().read_only(true)).unwrap(), name)
}

#[track_caller]
fn assert_same(first: &Image, second: &Image, name: &str) {
    assert_eq!(listing(first, name), listing(second, name));
}

#[track_caller]
fn assert_empty(image: &Image) {
    assert_eq!(pandofs!("list", "--json", &image.path).json()["clones"], serde_json::json!([]));
    assert!(image.used_bytes() < Image::new().used_bytes() + (2 << 20));
    image.check();
}
