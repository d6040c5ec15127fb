//! `push` and `pull` through a network that fails, and beside each other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use super::proxy::Fate;
use super::server::{KEY, Store};
use super::*;

#[test]
fn every_kind_of_passing_fault_is_retried() {
    let Some(store) = Store::new() else { return };
    let here = image_of(5 << 20);
    let faults = [Fate::Refuse(503, "SlowDown"), Fate::Refuse(500, "InternalError"), Fate::LoseAnswer, Fate::CutAnswer];
    for (index, fault) in faults.into_iter().chain([Fate::GarbleRequest, Fate::GarbleAnswer]).enumerate() {
        // Every other attempt at each request fails.
        let attempts = Mutex::new(HashMap::<String, u32>::new());
        store.proxy.decide(move |request| {
            let mut attempts = attempts.lock().unwrap();
            let count = attempts.entry(request.split('?').next().unwrap().into()).or_default();
            *count += 1;
            let spared =
                matches!(fault, Fate::GarbleAnswer) && !(request.starts_with("GET") && request.contains("/objects/"));
            if *count % 2 == 1 && !spared { fault } else { Fate::Pass }
        });
        let (there, prefix) = (Image::new(), format!("--prefix={index}"));
        store.push(&here, "one").arg(&prefix).succeeds();
        store.pull(&there, "one").arg(&prefix).succeeds();
        assert_same(&here, &there, "one");
    }
}

/// Lets `count` requests of `method` for objects through, and fails the rest of them.
fn fail_after(store: &Store, method: &'static str, count: usize) {
    let seen = AtomicUsize::new(0);
    store.proxy.decide(move |request| {
        let fails = request.starts_with(method) && request.contains("/objects/") && seen.fetch_add(1, Relaxed) >= count;
        if fails { Fate::Refuse(503, "ServiceUnavailable") } else { Fate::Pass }
    });
}

#[test]
fn an_interrupted_push_or_pull_shows_nothing_and_resumes() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(24 << 20), Image::new());
    fail_after(&store, "PUT", 4);
    let mut message = String::new();
    let first = store.proxy.traffic_of(|| message = store.push(&here, "one").env("AWS_MAX_ATTEMPTS", "2").fails(1));
    assert_mentions(&message, &["2 attempts", "503 ServiceUnavailable", "again"]);
    assert!(!message.contains(KEY));
    assert_eq!(store.names(), [""; 0]);
    store.proxy.decide(|_| Fate::Pass);
    let second = store.proxy.traffic_of(|| store.push(&here, "one").succeeds());
    assert!(first.up_bytes > 1 << 20 && first.up_bytes + second.up_bytes < (24 << 20) + 50_000, "{first:?} {second:?}");

    fail_after(&store, "GET", 4);
    let first = store.proxy.traffic_of(|| store.pull(&there, "one").env("AWS_MAX_ATTEMPTS", "2").fails(1));
    assert_empty(&there);
    store.proxy.decide(|_| Fate::Pass);
    let second = store.proxy.traffic_of(|| store.pull(&there, "one").succeeds());
    assert!(first.down_bytes > 1 << 20 && first.down_bytes + second.down_bytes < (24 << 20) + 50_000, "{second:?}");
    assert_same(&here, &there, "one");
    assert_eq!(std::fs::read_dir(store.home.path().join(".cache/pandofs")).unwrap().count(), 0);
}

/// Holds each of the first `count` puts of a manifest at `gate` twice: once it has arrived, and before it goes on.
fn hold_manifests(store: &Store, count: usize) -> Arc<Barrier> {
    let (gate, seen) = (Arc::new(Barrier::new(count + 1)), AtomicUsize::new(0));
    let held = Arc::clone(&gate);
    store.proxy.decide(move |request| {
        if request.starts_with("PUT") && request.contains("/snapshots/") && seen.fetch_add(1, Relaxed) < count {
            held.wait();
            held.wait();
        }
        Fate::Pass
    });
    gate
}

#[test]
fn of_two_pushes_to_one_name_one_wins_whole() {
    let Some(store) = Store::new() else { return };
    let images = [image_of(5 << 20), image_of(6 << 20)];
    let gate = hold_manifests(&store, 2);
    let pushes =
        images.each_ref().map(|image| store.push(image, "one")).map(|mut push| thread::spawn(move || push.output()));
    gate.wait();
    gate.wait();
    let won = pushes.map(|push| push.join().unwrap().unwrap().status.success());
    assert!(won[0] != won[1], "{won:?}");
    let there = Image::new();
    store.bucket("sweep", "").succeeds();
    store.pull(&there, "one").succeeds();
    assert_same(&images[usize::from(won[1])], &there, "one");
}

#[test]
fn removing_the_base_of_a_running_push_does_not_break_it() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(3 << 20), Image::new());
    snapshot(&here, "two", |volume| overwrite(volume, 0, b"two"));
    store.push(&here, "one").succeeds();
    let gate = hold_manifests(&store, 1);
    let mut push = store.push(&here, "two");
    let push = thread::spawn(move || push.succeeds());
    gate.wait();
    assert_mentions(&String::from_utf8_lossy(&store.bucket("rm", "one").exits(0).stderr), &["a push is running"]);
    gate.wait();
    push.join().unwrap();
    store.bucket("sweep", "").succeeds();
    store.pull(&there, "two").succeeds();
    assert_same(&here, &there, "two");
}

#[test]
fn a_push_waits_for_a_sweep() {
    let Some(store) = Store::new() else { return };
    let here = image_of(10);
    store.put("pandofs/leases/sweep-0", b"");
    let (polled, polls) = std::sync::mpsc::channel();
    store.proxy.decide(move |request| {
        if request.starts_with("GET") && request.contains("leases") {
            let _ = polled.send(());
        }
        Fate::Pass
    });
    let mut push = store.push(&here, "one");
    let push = thread::spawn(move || push.succeeds());
    (0..2).for_each(|_| polls.recv_timeout(std::time::Duration::from_secs(60)).unwrap());
    assert_eq!(store.keys("objects/"), [""; 0]);
    store.delete("pandofs/leases/sweep-0");
    push.join().unwrap();
    assert_eq!(store.names(), ["one"]);
}

#[test]
fn a_sweep_deletes_nothing_on_a_false_word_that_a_snapshot_is_missing() {
    let Some(store) = Store::new() else { return };
    let (here, there, name) = (image_of(1 << 20), Image::new(), "a+b c%");
    store.reach(pandofs!("push", here.tree("one"), store.url(name))).succeeds();
    store.proxy.decide(|request| {
        let is_manifest = request.starts_with("GET") && request.split('?').next().unwrap().contains("/snapshots/");
        if is_manifest { Fate::Refuse(404, "NotFound") } else { Fate::Pass }
    });
    assert_mentions(&store.bucket("sweep", "").fails(1), &[name, "nothing was swept"]);
    store.proxy.decide(|_| Fate::Pass);
    store.bucket("sweep", "").succeeds();
    store.reach(pandofs!("pull", store.url(name), there.tree("one"))).succeeds();
    assert_same(&here, &there, "one");
}

#[test]
#[ignore = "takes about 20 seconds"]
fn soak_a_pull_whose_snapshot_is_removed_meanwhile_says_so() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(1 << 10), Image::new());
    store.push(&here, "one").succeeds();
    let (gate, seen) = (Arc::new(Barrier::new(2)), AtomicUsize::new(0));
    let held = Arc::clone(&gate);
    store.proxy.decide(move |request| {
        let is_object = request.starts_with("GET") && request.split('?').next().unwrap().contains("/objects/");
        if is_object && seen.fetch_add(1, Relaxed) == 0 {
            held.wait();
            held.wait();
        }
        Fate::Pass
    });
    let mut pull = store.pull(&there, "one");
    let pull = thread::spawn(move || pull.fails(1));
    gate.wait();
    store.bucket("rm", "one").succeeds();
    gate.wait();
    assert_mentions(&pull.join().unwrap(), &["replaced or removed"]);
    assert_empty(&there);
}

#[test]
fn progress_is_drawn_on_a_terminal() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(1 << 20), Image::new());
    store.proxy.decide(|request| {
        thread::sleep(std::time::Duration::from_millis(if request.contains("/objects/") { 800 } else { 0 }));
        Fate::Pass
    });
    for (command, label) in [(store.push(&here, "one"), "Pushing"), (store.pull(&there, "one"), "Pulling")] {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line: Vec<_> = words.map(|word| word.to_str().unwrap()).collect();
        let mut script = store.reach(std::process::Command::new("/usr/bin/script"));
        assert_mentions(&script.env("TERM", "xterm").args(["-qec", &line.join(" "), "/dev/null"]).succeeds(), &[label]);
    }
}
