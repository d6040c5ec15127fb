//! `prune` in buckets, and what a push means for `prune` in a volume.

use super::server::Store;
use super::*;
use crate::operating::timer_script;

/// Gives `work` new contents, and takes a snapshot that it renames to `name`.
fn take(image: &Image, name: &str, seed: u64) {
    let open = || Volume::open(&image.path, Options::default()).unwrap();
    open().create_directories("work").unwrap();
    open().write_file("work/large", &random_bytes(seed, 300_000)).unwrap();
    let path = pandofs!("snapshot", image.tree("work"), image.tree("")).succeeds();
    open().rename_path(path.trim_end().rsplit_once(':').unwrap().1, name).unwrap();
}

fn snapshots(image: &Image) -> Vec<String> {
    let volume = Volume::open(&image.path, Options::default().read_only(true)).unwrap();
    volume.view().clones("/").unwrap().iter().map(|clone| clone.path.display().to_string()).collect()
}

fn prune(store: &Store, folder: &str) -> std::process::Command {
    store.reach(pandofs!("prune", "--keep-last=1", store.url(folder)))
}

#[test]
fn each_machine_keeps_its_newest_and_other_snapshots_stay() {
    let Some(store) = Store::new() else { return };
    let (first, second, there) = (image_of(1000), Image::new(), Image::new());
    store.push(&first, "one").succeeds();
    for (image, folder) in [(&first, "web1"), (&second, "web10")] {
        ["a", "b", "c"]
            .into_iter()
            .for_each(|name| take(image, name, (name.as_bytes()[0] as usize * folder.len()) as u64));
        for name in ["c", "a", "b"] {
            store
                .reach(pandofs!("push", "--whole", image.tree(name), store.url(&format!("{folder}/{name}"))))
                .succeeds();
        }
    }
    let report = prune(&store, "").args(["--json", "--dry-run"]).json();
    assert!((1_200_000..1_210_000).contains(&report["freed_bytes"].as_u64().unwrap()), "{report}");
    assert_eq!(store.names().len(), 7);

    assert_eq!(prune(&store, "web1").succeeds(), "");
    assert_eq!(store.names(), ["one", "web1/c", "web10/a", "web10/b", "web10/c"]);
    assert_mentions(&prune(&store, "").arg("--verbose").succeeds(), &[&store.url("web10/a"), "Removed 2 snapshots"]);
    assert_eq!(
        (store.names(), store.keys("objects").len()),
        (["one", "web1/c", "web10/c"].map(String::from).into(), 3)
    );
    store.bucket("verify", "").succeeds();

    // The second pull moves no stream.
    let provenance = &store.bucket("list", "web10").arg("--json").json()["snapshots"][0]["provenance"];
    for (at, name) in ["c", "d"].into_iter().enumerate() {
        store.reach(pandofs!("pull", store.url("web10/c"), there.tree(name))).succeeds();
        assert_eq!(&pandofs!("list", "--json", there.path).json()["clones"][at]["provenance"], provenance);
    }
    assert_eq!(provenance["source"], "/work");
    assert_same(&second, &there, "c");
}

#[test]
fn the_base_of_the_next_push_outlasts_the_rules() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (Image::new(), Image::new());
    let prune_here = || pandofs!("prune", "--keep-last=1", here.tree("")).succeeds();
    ["a", "b", "c", "d"].into_iter().for_each(|name| take(&here, name, 1));
    ["b", "a"].into_iter().for_each(|name| _ = store.push(&here, name).succeeds());
    prune_here();
    prune(&store, "").succeeds();
    assert_eq!((snapshots(&here), store.names()), (vec!["/b".into(), "/d".into()], vec!["b".into()]));

    assert!(store.proxy.traffic_of(|| store.push(&here, "d").succeeds()).up_bytes < 20_000);
    prune_here();
    prune(&store, "").succeeds();
    assert_eq!((snapshots(&here), store.names()), (vec!["/d".into()], vec!["d".into()]));
    store.pull(&there, "d").succeeds();
    assert_same(&here, &there, "d");

    let _reader = Volume::open(&here.path, Options::default().read_only(true)).unwrap();
    assert_mentions(&store.push(&here, "d").fails(0), &["pushed, but"]);
}

#[test]
fn a_damaged_manifest_stops_a_prune_and_a_running_push_only_its_sweep() {
    let Some(store) = Store::new() else { return };
    let here = Image::new();
    for (seed, name) in (0..).zip(["a", "b", "c"]) {
        take(&here, name, seed);
        store.push(&here, name).arg("--whole").succeeds();
    }
    let (key, manifest) = ("pandofs/snapshots/c.snapshot", store.get("pandofs/snapshots/c.snapshot"));
    store.put(key, &manifest[1..]);
    assert_mentions(&prune(&store, "").fails(1), &["nothing is removed", key]);
    store.put(key, &manifest);
    assert_eq!(store.names(), ["a", "b", "c"]);

    let lease = format!("pandofs/leases/push-{:032x}", 1);
    store.put(&lease, b"");
    assert_mentions(&prune(&store, "").fails(0), &["a push is running"]);
    assert_eq!((store.names().len(), store.keys("objects").len()), (1, 3));
    store.delete(&lease);
    prune(&store, "").succeeds();
    assert_eq!(store.keys("objects").len(), 1);
}

#[test]
fn the_timer_pushes_and_prunes_and_rides_out_a_bucket_that_fails() {
    let (Some(store), Some(mount)) = (Store::new(), Mounted::new()) else { return };
    let timer = || {
        let mut command = store.reach(shell_command("/", &format!("{} work", timer_script("snapshot"))));
        command.env("PATH", format!("{}:/usr/bin:/bin", std::path::Path::new(PROGRAM).parent().unwrap().display()));
        command.env("DIRECTORY", &mount.directory).env("PUSH", store.url(""));
        command.env("KEEP", "--keep-last 1").env("PUSH_KEEP", "--keep-last 2");
        command
    };
    let counts = || (std::fs::read_dir(mount.path(".snapshots/work")).unwrap().count(), store.names().len());
    (0..3).for_each(|_| _ = timer().succeeds());
    assert_eq!(counts(), (1, 2));
    (0..2).for_each(|_| _ = timer().env("AWS_SECRET_ACCESS_KEY", "wrong").fails(1));
    assert_eq!(counts(), (2, 2));
    timer().succeeds();
    assert_eq!(counts(), (1, 2));
    store.bucket("verify", shell("/", "echo -n $(uname -n)/work/").as_str()).succeeds();
}
