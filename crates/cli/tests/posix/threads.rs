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
        for step in 0..steps {
            let operation = Operation::random(&mut random);
            // A store would raise SIGBUS if another thread truncated the file.
            if !matches!(operation, Operation::Store { .. })
                && let Err(errno) = worker.apply(&operation, step)
            {
                assert!(RACE_ERRORS.contains(&errno), "{operation:?} gave errno {errno}");
            }
        }
    };
    let run_commands = || {
        let mut random = Rng::with_seed(seed);
        while !done.load(Ordering::Relaxed) {
            // A snapshot holds one instant, so its link counts add up whatever was going on.
            pandofs!("clone", "--read-only", "--replace", tree, volume.path("snapshot")).succeeds();
            describe(&volume.path("snapshot"));
            let [source, destination, removed] = [(); 3].map(|()| tree.join(random_path(&mut random)));
            for mut command in [pandofs!("clone", "--replace", source, destination), pandofs!("rm", removed)] {
                let output = command.output().unwrap();
                assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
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
