//! Many threads at work in one tree, with renames, clones and removals going on around them.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use fastrand::Rng;

use super::operations::{Operation, Worker, describe, random_path};
use crate::common::{Mounted, Run, pandofs};

/// What a call may fail with when others change the tree under it.
const RACE_ERRORS: [i32; 11] = {
    use libc::*;
    [ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY, EINVAL, EPERM, EBADF, ENODATA, ENXIO, EOPNOTSUPP]
};

/// And a command.
const RACE_MESSAGES: [&str; 4] = ["no such file", "no directory", "not a directory", "too many levels"];

#[test]
fn many_threads_leave_a_sound_tree() {
    hammer(1, 2500);
}

#[test]
#[ignore = "long"]
fn soak_many_threads_leave_a_sound_tree() {
    (10..20).for_each(|seed| hammer(seed, 20_000));
}

fn hammer(seed: u64, steps: u64) {
    let Some(volume) = Mounted::new() else { return };
    let (tree, done) = (volume.path("tree"), AtomicBool::new(false));
    fs::create_dir(&tree).unwrap();
    let work = |thread: u64| {
        let (mut worker, mut random) = (Worker::new(&tree), Rng::with_seed(seed << 8 | thread));
        let mut successes = 0;
        for step in 0..steps {
            let operation = Operation::random(&mut random);
            // A store would raise SIGBUS if another thread truncated the file.
            if !matches!(operation, Operation::Store { .. }) {
                match worker.apply(&operation, step) {
                    Ok(_) => successes += 1,
                    Err(errno) => assert!(RACE_ERRORS.contains(&errno), "{operation:?} gave errno {errno}"),
                }
            }
        }
        assert!(successes > steps / 10, "only {successes} of {steps} calls succeeded");
    };
    let run_commands = || {
        let (mut random, mut successes) = (Rng::with_seed(seed), [0; 2]);
        for round in 0.. {
            if done.load(Ordering::Relaxed) && !successes.contains(&0) {
                break;
            }
            assert!(round < 1000 || !successes.contains(&0), "clone and rm succeeded {successes:?} times");
            // A snapshot holds one instant, so its link counts add up whatever was going on.
            pandofs!("clone", "--read-only", "--replace", tree, volume.path("snapshot")).succeeds();
            describe(&volume.path("snapshot"));
            let [source, destination, removed] = [(); 3].map(|()| tree.join(random_path(&mut random)));
            let commands = [pandofs!("clone", "--replace", source, destination), pandofs!("rm", removed)];
            for (mut command, successes) in commands.into_iter().zip(&mut successes) {
                let output = command.output().unwrap();
                let message = String::from_utf8_lossy(&output.stderr).to_lowercase();
                let lost_a_race =
                    output.status.code() == Some(1) && RACE_MESSAGES.iter().any(|cause| message.contains(cause));
                assert!(output.status.success() || lost_a_race, "{output:?}");
                *successes += u32::from(output.status.success());
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(run_commands);
        let workers: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
        let failures = workers.into_iter().filter_map(|worker| worker.join().err()).count();
        done.store(true, Ordering::Relaxed);
        assert_eq!(failures, 0);
    });

    let cached = describe(&tree);
    volume.remount();
    assert_eq!(cached, describe(&tree), "the kernel's caches disagreed with the volume");
    volume.check();
}
