//! Kills, a full volume, and starts that are refused.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pandofs_snapshotter::messages::*;
use rustix::process::Signal;
use tonic::Code;

use super::client::*;
use crate::common::*;

/// Adds layers that each hold a link named for themselves, and makes and removes a container on each, until a call fails.
/// Returns the highest layer whose commit was answered.
fn build_until_killed(snapshotter: &Snapshotter, mut top: usize, progress: &AtomicUsize) -> usize {
    let mut step = || {
        let (parent, name) = (format!("layer-{top}"), format!("layer-{}", top + 1));
        let root = snapshotter.prepare("work", &parent).ok()?;
        fs::hard_link(root.join("first"), root.join(&name)).ok()?;
        snapshotter.commit(&name, "work").ok()?;
        top += 1;
        progress.fetch_add(1, Ordering::Relaxed);
        snapshotter.prepare("container", &name).and_then(|_| snapshotter.remove("container")).ok()
    };
    while step().is_some() {}
    top
}

#[test]
fn a_kill_of_either_process_leaves_each_tree_with_its_record() {
    let Some(mount) = Mounted::new() else { return };
    let (mut snapshotter, mut random, mut top) = (Snapshotter::start(&mount, &[]), fastrand::Rng::with_seed(1), 0);
    snapshotter.layer("layer-0", "", "echo 1 > first");
    for round in 0..12 {
        let (kills_server, progress) = (round % 2 == 0, AtomicUsize::new(0));
        let answered = std::thread::scope(|scope| {
            let builder = scope.spawn(|| build_until_killed(&snapshotter, top, &progress));
            while progress.load(Ordering::Relaxed) == 0 && !builder.is_finished() {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            match kills_server {
                true => mount.end_server(Signal::KILL),
                false => rustix::process::kill_process(snapshotter.id(), Signal::KILL).unwrap(),
            }
            builder.join().unwrap()
        });
        assert!(answered > top);
        if kills_server {
            assert_eq!(refusal(snapshotter.list(&[])), Code::Unavailable);
            mount.check();
            mount.mount();
        } else {
            drop(snapshotter);
            snapshotter = Snapshotter::start(&mount, &[]);
        }

        let trees = fs::read_dir(mount.path("containerd/trees")).unwrap().count() - 1;
        assert_eq!(snapshotter.names(&[]).len(), trees);
        snapshotter.names(&["kind==active"]).iter().for_each(|key| snapshotter.remove(key).unwrap());
        top = snapshotter.names(&[]).len() - 1;
        assert!((answered..=answered + 1).contains(&top), "{answered} {top}");
        let view = snapshotter.create("View", "view", &format!("layer-{top}"), &[]).unwrap();
        assert_eq!(shell(view.source, "stat -c %h first"), format!("{}\n", top + 1));
        snapshotter.remove("view").unwrap();
    }
    drop(snapshotter);
    mount.check();
}

#[test]
fn a_full_volume_refuses_new_roots_and_lets_old_ones_go() {
    let Some(mount) = Mounted::with(&["--size", "128M"], &[]) else { return };
    let snapshotter = Snapshotter::start(&mount, &[]);
    snapshotter.layer("base", "", "echo 1 > file");
    shell(snapshotter.prepare("greedy", "base").unwrap(), "! cat /dev/urandom > filler 2> /dev/null");
    let mut expected = BTreeSet::from(["base".to_owned(), "greedy".into()]);
    let padding = String::from_iter(random_bytes(1, 60_000).into_iter().map(|byte| char::from(b' ' + byte % 90)));
    let (_, message) = loop {
        let key = expected.len().to_string();
        match snapshotter.create("Prepare", &key, "base", &[("padding", &padding)]) {
            Ok(_) => expected.insert(key),
            Err(refusal) => break refusal,
        };
    };
    assert_mentions(&message, &["pandofs grow"]);
    assert_eq!(BTreeSet::from_iter(snapshotter.names(&[])), expected);

    drop(snapshotter);
    let snapshotter = Snapshotter::start(&mount, &[]);
    snapshotter.remove("greedy").unwrap();
    once_forgotten(|| snapshotter.create("Prepare", "next", "base", &[("padding", &padding)]).is_ok());
    drop(snapshotter);
    mount.check();
}

#[test]
fn a_tree_that_was_removed_by_hand_is_forgotten() {
    let Some(mount) = Mounted::new() else { return };
    let snapshotter = Snapshotter::start(&mount, &[]);
    pandofs!("rm", snapshotter.prepare("one", "").unwrap(), snapshotter.prepare("two", "").unwrap()).succeeds();
    snapshotter.remove("one").unwrap();
    assert!(snapshotter.commit("layer", "two").is_err());
    assert_eq!(refusal(snapshotter.about::<InfoResponse>("Stat", "two")), Code::NotFound);
}

#[test]
fn a_start_is_refused_unless_the_socket_and_the_trees_can_be_its_own() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir -p open/trees; mkdir -p containerd; mkdir -m 700 containerd/trees{,/stray}");
    let snapshotter = Snapshotter::start(&mount, &[]);
    assert_eq!(shell(mount.outside(""), "stat -c %a run/socket"), "600\n");
    let warnings = shell(mount.outside(""), "cat snapshotter.log");
    assert_mentions(&warnings, &["-o allow_other", "-o suid", "trees/stray has no record"]);

    let refused = |socket: &Path, directory| pandofs!("snapshotter", "--socket", socket, directory).fails(1);
    let free = mount.outside("free");
    assert_mentions(&refused(&free, mount.path("containerd")), &["another snapshotter"]);
    assert_mentions(&refused(&free, mount.path("open")), &["mode 700"]);
    assert_mentions(&refused(&free, mount.outside("plain")), &["not in a pandofs mount"]);
    assert_mentions(&refused(&free, mount.offline("x")), &["not in a pandofs mount"]);
    assert_mentions(&refused(&snapshotter.socket, mount.path("other")), &["another process listens"]);
    assert_mentions(&refused(&mount.image, mount.path("other")), &["not a socket"]);
    assert!(!free.exists() && !mount.outside("plain").exists() && snapshotter.names(&[]).is_empty());
}
