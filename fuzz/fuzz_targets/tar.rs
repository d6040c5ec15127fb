//! Imports any bytes as a tar archive, with the checksums of its headers put right.

#![no_main]

use std::path::Path;

use pandofs_archive::{Import, Plan, Source, export};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Options, Volume};

const BLOCK_BYTES: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;

/// A byte of 255 and a count stand for that many zeros, which spares the fuzzer most of a header.
fn expand(mut input: &[u8]) -> Vec<u8> {
    let mut archive = Vec::new();
    while let Some(byte) = input.split_off_first() {
        match (byte, input.first()) {
            (255, Some(&count @ 1..)) => {
                archive.resize(archive.len() + usize::from(count), 0);
                input = &input[1..];
            }
            _ => archive.push(*byte),
        }
    }
    archive.resize(archive.len().next_multiple_of(BLOCK_BYTES) + 2 * BLOCK_BYTES, 0);
    for block in archive.chunks_mut(BLOCK_BYTES).filter(|block| block[CHECKSUM.start] != 0) {
        block[CHECKSUM].fill(b' ');
        let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
        block[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    archive
}

static PLAN: std::sync::LazyLock<Plan> = std::sync::LazyLock::new(|| Source::open(Path::new(".")).unwrap().plan());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let volume = Volume::create_on(SimDevice::new(4 << 20, 0), Options::tiny().background(false)).unwrap();
    let import = |archive: &[u8], tree| {
        Import::default().receive(&PLAN, archive, Vec::new(), &volume, &pandofs_volume::NodePath::from_root(tree))
    };
    let imported = import(&expand(input), "tree");
    assert_eq!(volume.read_directory("/").unwrap().len(), usize::from(imported.is_ok()));
    if imported.is_ok() {
        let mut archive = Vec::new();
        export(&volume.view().tree("tree").unwrap(), Path::new("tree"), &mut archive, &|_| {}).unwrap();
        import(&archive, "again").unwrap();
    }
    assert_eq!(volume.check().unwrap().problems, []);
});
