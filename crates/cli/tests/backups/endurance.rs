//! A busy machine for an hour: jobs, merges, snapshots, pushes, prunes and restarts, all at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::server::Store;
use crate::common::*;

/// A data file starts with the checksum of its rest, so that any copy of the base can be checked by itself.
const FUNCTIONS: &str = r#"
    seal() { head -c $((RANDOM * 8)) /dev/urandom > "$1.body"; (md5sum < "$1.body"; cat "$1.body") > "$1"; rm "$1.body"; }
    sound() {
        diff -r /usr/include/linux headers
        test "$(ls data | wc -l)" = 32
        for file in data/*; do test "$(head -n 1 $file)" = "$(tail -n +2 $file | md5sum)"; done
        test ! -e litter
    }
    export -f seal sound
"#;

const PREPARE: &str =
    "mkdir -p base/data; cp -a /usr/include/linux base/headers; for n in {0..31}; do seal base/data/$n; done";

const JOB: &str = "cd base; pandofs run . -- bash -euo pipefail -c '
    sound
    cp -a headers litter; ln data/1 litter/link; echo spoilt | tee -a headers/f*.h data/$((RANDOM % 32)) > /dev/null
    rm -r headers/netfilter; mv headers/usb litter/moved; sleep 100 > /dev/null 2>&1 &'";

const CHANGE: &str = "seal next; mv next base/data/$((RANDOM % 16))";

const MERGE: &str = "
    pandofs run --keep attempt base -- bash -euc 'cd base; seal data/$((16 + RANDOM % 16))'
    pandofs merge attempt; pandofs rm attempt";

const BACKUP: &str = r#"
    snapshot=$(pandofs snapshot base snapshots); name=${snapshot##*/}
    pandofs push "$snapshot" "$BUCKET$name"
    pandofs prune --keep-last 5 snapshots; pandofs prune --keep-last 5 "$BUCKET"
    if ((RANDOM % 8 == 0)); then
        pandofs pull "$BUCKET$name" restored
        diff -r "$snapshot" restored; (cd restored; sound); pandofs rm restored
    fi"#;

/// Each worker's script, and the milliseconds for which it rests after a round.
const WORKERS: [(&str, u64); 6] = [(JOB, 500), (JOB, 700), (JOB, 1100), (CHANGE, 200), (MERGE, 1500), (BACKUP, 3000)];

/// What must stay level, and by how much it may exceed a quarter more than before.
const GAUGES: [(&str, u64); 4] =
    [("memory bytes", 32 << 20), ("used bytes", 64 << 20), ("descriptors", 32), ("threads", 16)];

fn gauges(mount: &Mounted) -> [u64; 4] {
    let server = mount.server().as_raw_nonzero();
    let count = |directory| std::fs::read_dir(format!("/proc/{server}/{directory}")).unwrap().count() as u64;
    let memory_bytes = pandofs!("stats", "--json", mount.directory).json()["memory_bytes"].as_u64().unwrap();
    let used_bytes = pandofs!("info", "--json", mount.directory).json()["space"]["used_bytes"].as_u64().unwrap();
    [memory_bytes, used_bytes, count("fd"), count("task")]
}

/// Returns the highest reading of each gauge.
fn watch(mount: &Mounted, span: Duration, restarts: bool, is_over: &AtomicBool) -> [u64; 4] {
    let (began, mut peaks) = (Instant::now(), [0; 4]);
    while began.elapsed() < span && !is_over.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_secs(5));
        peaks.iter_mut().zip(gauges(mount)).for_each(|(peak, reading)| *peak = reading.max(*peak));
        if restarts {
            mount.restart();
        }
    }
    println!("{:?}", GAUGES.iter().map(|(name, _)| name).zip(peaks).collect::<Vec<_>>());
    peaks
}

/// Stops every thread when one ends, as it does by failing.
struct EndsAll<'a>(&'a AtomicBool);

impl Drop for EndsAll<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "takes an hour"]
fn soak_an_hour_of_jobs_leaves_memory_and_space_level() {
    let (Some(mount), Some(store)) = (Mounted::new(), Store::new()) else { return };
    let minutes = std::env::var("PANDOFS_MINUTES").map_or(60, |text| text.parse().unwrap());
    let run = |script: &str| {
        let command = shell_command(&mount.directory, &format!("{FUNCTIONS}{script}"));
        let path = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH")).unwrap().to_owned();
        store.reach(command).env("PATH", path).env("BUCKET", store.url("")).succeeds();
    };
    let empty_bytes = mount.used_bytes();
    run(PREPARE);

    let is_over = AtomicBool::new(false);
    let work = |script, rest_milliseconds| {
        let (_ending, mut rounds) = (EndsAll(&is_over), 0);
        while !is_over.load(Ordering::Relaxed) {
            run(script);
            rounds += 1;
            std::thread::sleep(Duration::from_millis(rest_milliseconds));
        }
        rounds
    };
    // A restart would hide a leak, so one server lives through the middle of the hour.
    let peaks = std::thread::scope(|scope| {
        let workers = WORKERS.map(|(script, rest_milliseconds)| scope.spawn(move || work(script, rest_milliseconds)));
        let ending = EndsAll(&is_over);
        let fifth = Duration::from_secs(60 * minutes / 5);
        let peaks = [true, false, false, false, true].map(|restarts| watch(&mount, fifth, restarts, &is_over));
        drop(ending);
        println!("rounds: {:?}", workers.map(|worker| worker.join().unwrap()));
        peaks
    });
    println!("restarts: {}", mount.log().matches("handed to process").count());
    for (index, (name, slack)) in GAUGES.into_iter().enumerate() {
        let [_, _, earlier, later, last] = peaks.map(|fifth| fifth[index]);
        assert!(later.max(last) <= earlier + earlier / 4 + slack, "{name} grew from {earlier} to {later} and {last}");
    }

    run(r#"(cd base; sound); pandofs bucket verify "$BUCKET"; pandofs rm base; pandofs rm snapshots"#);
    assert_eq!(store.names().len(), 5);
    let used_bytes = mount.used_bytes();
    assert!(used_bytes <= empty_bytes + (1 << 20), "{used_bytes} bytes are left, and there were {empty_bytes}");
    mount.check();
}
