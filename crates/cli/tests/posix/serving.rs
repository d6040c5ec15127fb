//! What the mount costs, counted in requests and wake-ups, and how its server ends.

use std::fs;
use std::time::Duration;

use crate::common::{Mounted, Run, has_linux, pandofs, shell};

/// How many requests of one kind the mount has served.
pub(super) fn requests(volume: &Mounted, kind: &str) -> u64 {
    let statistics = pandofs!("stats", "--json", volume.directory).json();
    let entry = statistics["requests"].as_array().unwrap().iter().find(|entry| entry["kind"] == kind).cloned();
    entry.map_or(0, |entry| entry["count"].as_u64().unwrap())
}

#[test]
fn an_idle_mount_never_wakes() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "seq 1000 > file; pandofs sync .");
    let tasks = format!("/proc/{}/task", volume.server().as_raw_nonzero());
    let activity = || -> Vec<String> {
        let tasks = fs::read_dir(&tasks).unwrap().map(|task| task.unwrap().path());
        let statuses: String = tasks.filter_map(|task| fs::read_to_string(task.join("status")).ok()).collect();
        statuses
            .lines()
            .filter(|line| line.contains("ctxt_switches") || line.starts_with("State"))
            .map(Into::into)
            .collect()
    };
    // Background work may take a while to finish, but after it comes a whole second of nothing.
    let is_still = || {
        let before = activity();
        std::thread::sleep(Duration::from_millis(1100));
        before == activity() && !before.iter().any(|line| line.contains("running"))
    };
    assert!((0..10).any(|_| is_still()), "{:?}", activity());
}

#[test]
fn a_walk_needs_no_lookups_and_a_second_one_no_listings() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "mkdir tree; cd tree; touch $(seq 500)");
    volume.remount();
    shell(&volume.directory, "du -s tree");
    assert!(requests(&volume, "lookup") + requests(&volume, "getattr") < 30);
    let listings = requests(&volume, "readdirplus");
    shell(&volume.directory, "du -s tree");
    assert_eq!(requests(&volume, "readdirplus"), listings);
}

#[test]
fn a_walk_for_names_alone_gets_no_attributes_and_spoils_no_later_walk() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "for d in $(seq 100); do mkdir -p tree/$d; (cd tree/$d; touch $(seq 20)); done");
    volume.remount();
    // More lookups than these in one directory would have the server list it.
    shell(&volume.directory, "find tree -name none; stat tree/{97,98,99}/{1..7} > /dev/null");
    let lookups = requests(&volume, "lookup");
    assert!(lookups >= 20, "{lookups}");
    shell(&volume.directory, "test $(du -a tree | wc -l) = 2101");
    assert!(requests(&volume, "lookup") < lookups + 40);
}

#[test]
fn small_files_that_are_read_in_order_need_no_read_requests() {
    let Some(volume) = Mounted::new() else { return };
    let sums = "find tree -type f -size +0 -exec cksum {} +";
    shell(&volume.directory, "mkdir tree; for n in $(seq 200); do head -c $((n * 301)) /dev/urandom > tree/$n; done");
    shell(&volume.directory, &format!("{sums} > sums"));
    volume.remount();
    shell(&volume.directory, &format!("{sums} | cmp - sums"));
    assert!(!has_linux(6, 11) || requests(&volume, "read") < 20, "{}", requests(&volume, "read"));
}

#[test]
fn a_file_that_is_changed_just_ahead_of_a_reader_shows_the_change() {
    let Some(volume) = Mounted::new() else { return };
    let path = |number: usize| volume.path(format!("{number:04}"));
    (0..900).for_each(|number| fs::write(path(number), [b'o'; 9000]).unwrap());
    volume.remount();
    assert_eq!(fs::read_dir(&volume.directory).unwrap().count(), 900);
    let mut expected = vec![vec![b'o'; 9000]; 900];
    for number in 0..900 {
        assert!(fs::read(path(number)).unwrap() == expected[number], "{number}");
        let ahead = number + 1 + number / 20 % 8;
        if number % 20 == 19 && ahead < 900 {
            let length = [10, 5000, 20_000][number % 3];
            // By name, so that the file is not opened.
            let name = std::ffi::CString::new(path(ahead).into_os_string().into_encoded_bytes()).unwrap();
            // SAFETY: the name is a string that outlives the call.
            assert_eq!(unsafe { libc::truncate(name.as_ptr(), length as i64) }, 0);
            expected[ahead].resize(length, 0);
        }
    }
}

#[test]
fn a_large_write_arrives_in_large_requests() {
    let Some(volume) = Mounted::new() else { return };
    fs::write(volume.path("file"), vec![1; 16 << 20]).unwrap();
    assert!(requests(&volume, "write") <= 17);
}

/// A directory is locked for as long as its `fsync` takes, and a clone into it must wait for that lock in the kernel.
#[test]
fn a_server_killed_while_it_waits_on_the_kernel_still_dies() {
    let Some(volume) = Mounted::new() else { return };
    let script = "mkdir -p source
        for job in 1 2 3; do
            while head -c 4M /dev/urandom > file$job && sync .; do :; done &
            while pandofs clone --replace source clone$job; do :; done &
        done 2>/dev/null
        sleep 0.3; kill -9 $SERVER; wait";
    for _ in 0..4 {
        let server = volume.server().as_raw_nonzero();
        shell(&volume.directory, &format!("SERVER={server}; {script}"));
        volume.unmount();
        volume.mount();
    }
    volume.check();
}
