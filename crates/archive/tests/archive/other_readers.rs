//! Other programs get the right bytes from an export, or fail.

use std::fs;
use std::process::Command;

use pandofs_volume::{Metadata, New, Publish, Volume};
use tempfile::TempDir;

use crate::common::*;

const READERS_OF_HOLES: [&str; 3] = ["tar -xf ../archive", "bsdtar -xf ../archive", "python3 -m tarfile -e ../archive"];

/// Runs `command` in an empty directory `out`, beside the archive. Returns whether it succeeded.
fn unpack(command: &str, archive: &[u8]) -> (bool, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("archive"), archive).unwrap();
    fs::create_dir(scratch.path().join("out")).unwrap();
    let (program, arguments) = command.split_once(' ').unwrap();
    let output = Command::new(program).args(arguments.split(' ')).current_dir(scratch.path().join("out")).output();
    (output.unwrap_or_else(|error| panic!("this test needs {program}: {error}")).status.success(), scratch)
}

fn export_alone(volume: &Volume, name: &str) -> Vec<u8> {
    let (file, mut archive) = (volume.view().tree(format!("/tree/{name}")).unwrap(), Vec::new());
    pandofs_archive::export(&file, name.as_ref(), &mut archive, &|_| {}).unwrap();
    archive
}

#[test]
fn a_sparse_file_comes_out_right_or_not_at_all() {
    let long_name = "n".repeat(200);
    for (name, pieces) in [("empty", 0), ("one", 1), (&long_name[..], 60)] {
        let (volume, mut expected) = (volume(), vec![0; (pieces + 1) << 18]);
        let mut stage = volume.stage().unwrap();
        stage.put(name, New::File, &Metadata { mode: 0o644, ..Metadata::default() }).unwrap();
        for piece in 1..=pieces {
            let data = noise(piece as u64, 5000);
            stage.write(name, (piece as u64) << 18, data.as_bytes()).unwrap();
            expected[piece << 18..][..data.len()].copy_from_slice(data.as_bytes());
        }
        stage.set_size(name, expected.len() as u64).unwrap();
        stage.publish("/tree", Publish::default()).unwrap();
        let (tree, alone) = (export(&volume, "/tree"), export_alone(&volume, name));
        for archive in [&tree, &alone] {
            assert!(archive.len() < expected.len(), "the holes are not stored");
            for command in READERS_OF_HOLES {
                let (succeeded, scratch) = unpack(command, archive);
                assert!(succeeded && fs::read(scratch.path().join("out").join(name)).unwrap() == expected, "{command}");
            }
            assert!(!unpack("busybox tar -xf ../archive", archive).0, "{name}");
        }
        assert!(!unpack("busybox tar -xOf ../archive", &alone).0, "{name}");
        assert!(!unpack(&format!("busybox tar -xOf ../archive {name}"), &tree).0, "{name}");
        // This library reads records, but no map.
        assert!(tar::Archive::new(&tree[..]).unpack(tempfile::tempdir().unwrap()).is_err(), "{name}");
    }
}

#[test]
fn a_reader_that_ignores_records_does_not_give_a_file_to_root() {
    let volume = volume();
    let mut stage = volume.stage().unwrap();
    stage.put("program", New::File, &Metadata { mode: 0o4755, uid: 3_000_000, ..Metadata::default() }).unwrap();
    stage.publish("/tree", Publish::default()).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("archive"), export(&volume, "/tree")).unwrap();
    let listed = Command::new("busybox").args(["tar", "-tvf", "archive"]).current_dir(&scratch).output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    assert!(listed.contains(" 3000000/0 "), "{listed}");
}
