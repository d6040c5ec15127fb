//! Archives that are cut, damaged or too large, and streams that try to leave their directory.

use std::fs;
use std::io::Read;

use pandofs_archive::{Error, Target};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Error as VolumeError, Metadata, New, Options, StoreError, Volume};
use tar::EntryType;

use crate::common::*;

/// An export that has pax records, a sparse map and a link.
fn varied_archive(volume: &Volume) -> Vec<u8> {
    let metadata = Metadata { xattrs: vec![("user.a".into(), b"b".to_vec())], ..Metadata::default() };
    let mut stage = volume.stage().unwrap();
    stage.put("n".repeat(200), New::Directory, &metadata).unwrap();
    stage.put("sparse", New::File, &metadata).unwrap();
    stage.write("sparse", 1 << 20, b"data").unwrap();
    stage.link("sparse", "too").unwrap();
    let mut archive = Vec::new();
    pandofs_archive::export(&stage.tree().unwrap(), "".as_ref(), &mut archive, &|_| {}).unwrap();
    archive
}

#[test]
fn an_archive_cut_anywhere_is_refused() {
    let volume = volume();
    let whole = varied_archive(&volume);
    // One zero block is enough of an end marker.
    for length_bytes in (0..whole.len() - 512).step_by(128) {
        let error = import(&whole[..length_bytes], &volume, "/tree").unwrap_err();
        assert!(matches!(error, Error::Cut { .. } | Error::NotAnArchive), "{length_bytes}: {error}");
    }
    assert!(listing(&volume, "/").is_empty());
    import(&whole[..whole.len() - 512], &volume, "/tree").unwrap();
}

#[test]
fn every_compression_is_checked_to_its_last_byte() {
    let (volume, plain) = (volume(), archive(&["a=1", &format!("b={}", noise(1, 3000))]));
    let (front, back) = plain.split_at(1500);
    let xz = |data: &[u8]| {
        let mut compressed = Vec::new();
        liblzma::read::XzEncoder::new(data, 0).read_to_end(&mut compressed).unwrap();
        compressed
    };
    let zstd = |data: &[u8]| zstd::encode_all(data, 1).unwrap();
    for (name, members) in
        [("gz", [front, back].map(gzip)), ("xz", [front, back].map(xz)), ("zst", [front, back].map(zstd))]
    {
        let whole = members.concat();
        for length_bytes in [20, members[0].len(), members[0].len() + 1, whole.len() - 1] {
            let error = import(&whole[..length_bytes], &volume, name).unwrap_err();
            assert!(error.to_string().contains("cut short"), "{name} at {length_bytes}: {error}");
        }
        import(&whole, &volume, name).unwrap();
        assert_eq!(listing(&volume, name), ["a=1", &format!("b={}", noise(1, 3000))]);
    }

    let mut wrong_checksum = gzip(&plain);
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    assert!(import(&wrong_checksum, &volume, "/tree").unwrap_err().to_string().contains("damaged"));
    import(&[gzip(&plain), vec![0; 700]].concat(), &volume, "/tree").unwrap();
}

#[test]
fn a_wiped_header_is_not_the_end() {
    let mut wiped = archive(&["a/", "b/", "c/"]);
    wiped[512..1024].fill(0);
    assert!(matches!(import(&wiped, &volume(), "/tree"), Err(Error::Malformed { position_bytes: 512, .. })));
}

#[test]
fn a_second_archive_after_the_end_is_reported() {
    let volume = volume();
    let summary = import(&[archive(&["a=1"]), archive(&["b=2"])].concat(), &volume, "/tree").unwrap();
    assert_eq!((listing(&volume, "/tree"), summary.warnings.len()), (vec!["a=1".to_owned()], 1));
}

#[test]
fn a_claimed_length_is_not_believed() {
    for kind in [EntryType::GNULongName, EntryType::XHeader, EntryType::XGlobalHeader, EntryType::Regular] {
        let error = import(header(kind, "a", "", i64::MAX as u64).as_bytes(), &volume(), "/tree").unwrap_err();
        assert!(matches!(error, Error::Malformed { .. } | Error::Cut { .. }), "{error}");
    }
}

fn import_mutations(rounds: u64) {
    let volume = volume();
    let (whole, mut accepted) = (varied_archive(&volume), 0);
    let filled: Vec<_> = (0..whole.len()).filter(|&index| whole[index] != 0).collect();
    for seed in 0..rounds {
        let (mut random, mut mutant) = (fastrand::Rng::with_seed(seed), whole.clone());
        for _ in 0..random.usize(1..4) {
            mutant[*random.choice(&filled).unwrap()] = *random.choice(b"\0\n /.-=0157SLKgx\x80\xff").unwrap();
        }
        // With their checksums mended, changed headers reach the rest of the reader.
        for block in mutant.chunks_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
        if import(&mutant, &volume, "/tree").is_ok() {
            accepted += 1;
            import(&export(&volume, "/tree"), &volume, "/again").unwrap_or_else(|error| panic!("{seed}: {error}"));
            volume.remove_tree("/tree").unwrap();
            volume.remove_tree("/again").unwrap();
        }
        assert!(listing(&volume, "/").is_empty(), "seed {seed}");
    }
    assert!(0 < accepted && accepted < rounds, "{accepted} of {rounds} were accepted");
    assert!(volume.check().unwrap().is_clean());
}

#[test]
fn a_mutated_archive_imports_whole_or_not_at_all() {
    import_mutations(500);
}

#[test]
#[ignore = "takes minutes"]
fn soak_mutated_archives() {
    import_mutations(50_000);
}

#[test]
fn a_full_volume_keeps_no_half_tree_and_loses_no_space() {
    let volume = Volume::create_on(SimDevice::new(64 << 20, 1), Options::default()).unwrap();
    let before_bytes = used_bytes(&volume);
    let mut data = vec![0; 70 << 20];
    fastrand::Rng::with_seed(1).fill(&mut data);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append(&header(EntryType::Regular, "large", "", data.len() as u64), &data[..]).unwrap();

    let error = import(&builder.into_inner().unwrap(), &volume, "/tree").unwrap_err();
    assert!(matches!(error, Error::Volume { source: VolumeError::Store(StoreError::Full), .. }), "{error}");
    assert!(listing(&volume, "/").is_empty());
    assert!(used_bytes(&volume) < before_bytes + (1 << 20));
    import(&archive(&["a=1"]), &volume, "/tree").unwrap();
}

#[test]
fn no_stream_leaves_the_directory_that_it_is_exported_to() {
    let scratch = tempfile::tempdir().unwrap();
    let secret = scratch.path().join("secret");
    fs::write(&secret, "kept").unwrap();
    for entries in [
        &["../secret=x"][..],
        &["out -> ..", "out/secret=x"],
        &["out -> ..", "out/", "out/secret=x"],
        &["out -> ../secret", "out=x"],
        &["link => ../secret"],
        &["out -> ..", "link => out/secret"],
    ] {
        let target = Target::directory(&scratch.path().join("tree")).unwrap();
        let stream = tempfile::NamedTempFile::new().unwrap();
        fs::write(&stream, archive(entries)).unwrap();
        assert!(target.receive(stream.as_file()).is_err(), "{entries:?}");
        assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1, "{entries:?}");
        assert_eq!(fs::read(&secret).unwrap(), b"kept");
    }
}
