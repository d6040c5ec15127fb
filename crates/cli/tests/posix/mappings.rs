//! What commands see of stores through shared mappings, and what those programs see of commands.

use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::support::{Mapping, open_both_ways};
use crate::common::*;

const PAGES: u64 = 300;

/// Where each number goes: into every file in turn, at a page that jumps about.
fn offset_of(number: u64) -> u64 {
    number * 37 % PAGES * 4096
}

#[test]
fn a_clone_holds_one_instant_of_a_program_that_stores_to_several_files() {
    let Some(volume) = Mounted::new() else { return };
    fs::create_dir(volume.path("tree")).unwrap();
    let (names, done) = (["c", "a", "d", "b"], AtomicBool::new(false));
    let files = names.map(|name| open_both_ways(volume.path("tree").join(name)));
    files.iter().for_each(|file| file.set_len(PAGES * 4096).unwrap());
    let store = || {
        let mappings = files.each_ref().map(|file| Mapping::new(file, PAGES as usize * 4096).unwrap());
        for number in (1u64..).take_while(|_| !done.load(Ordering::Relaxed)) {
            mappings.iter().for_each(|mapping| mapping.store(offset_of(number) as usize, &number.to_ne_bytes()));
        }
    };
    let cloned = thread::scope(|scope| {
        scope.spawn(store);
        let clone = |round| pandofs!("clone", volume.path("tree"), volume.path(format!("{round}"))).status();
        let cloned = (0..20).all(|round| clone(round).is_ok_and(|status| status.success()));
        done.store(true, Ordering::Relaxed);
        cloned
    });
    assert!(cloned);

    let newest = (0..20).map(|round| {
        let newest = names.map(|name| {
            let bytes = fs::read(volume.path(format!("{round}/{name}"))).unwrap();
            let numbers: Vec<_> =
                bytes.chunks(4096).map(|page| u64::from_ne_bytes(*page.first_chunk().unwrap())).collect();
            let newest = *numbers.iter().max().unwrap();
            assert!(numbers.iter().all(|number| number + PAGES > newest), "{name} of clone {round} lacks a store");
            newest
        });
        assert!(newest.is_sorted_by(|a, b| a >= b) && newest[0] <= newest[3] + 1, "clone {round} has {newest:?}");
        newest[0]
    });
    let newest: Vec<_> = newest.collect();
    assert!(newest[19] > newest[0], "the program never went on");
}

#[test]
fn clones_of_a_busy_sqlite_database_in_wal_mode_are_sound() {
    let Some(volume) = Mounted::new() else { return };
    let script = r#"
        mkdir live; sqlite3 live/db 'pragma journal_mode=wal; create table t(n); insert into t values (0), (0)' > /dev/null
        { echo 'pragma synchronous=off; pragma mmap_size=100000000;'
          while [[ ! -e ../stop ]]; do echo 'begin; insert into t values (7); insert into t values (-7); commit;'; done
        } | sqlite3 live/db > /dev/null &
        for round in $(seq 15); do pandofs clone live $round || break; done
        touch ../stop; wait
        for round in $(seq 15); do sqlite3 $round/db 'pragma integrity_check; select sum(n) from t'; done | sort -u"#;
    assert_eq!(shell(&volume.directory, script), "0\nok\n");
}

#[test]
fn stores_that_a_full_volume_refuses_stay_in_their_mapping_and_fail_a_sync() {
    let Some(volume) = Mounted::with(&["--size", "64M"], &[]) else { return };
    let (file, body) = (open_both_ways(volume.path("mapped")), random_bytes(1, 8 << 20));
    file.set_len(body.len() as u64).unwrap();
    shell(&volume.directory, "! head -c 100M /dev/urandom > filler");
    let mapping = Mapping::new(&file, body.len()).unwrap();
    mapping.store(0, &body);

    pandofs!("du", volume.directory).succeeds();
    assert_mentions(&pandofs!("sync", volume.directory).fails(1), &["mapped", "No space left"]);
    let mut seen = vec![0; body.len()];
    file.read_exact_at(&mut seen, 0).unwrap();
    assert!(seen == body && file.sync_all().is_err());
}

#[test]
fn commands_leave_the_cached_pages_of_an_open_database() {
    let Some(volume) = Mounted::new() else { return };
    let script = "
        mkdir other; head -c 4M /dev/urandom > database; exec 3<> database; cat database > /dev/null
        pandofs clone other copy; pandofs du . > /dev/null; pandofs sync .; pandofs clone database fixture
        fincore --bytes --noheadings --output RES database";
    assert_eq!(shell(&volume.directory, script).trim(), (4 << 20).to_string());
}
