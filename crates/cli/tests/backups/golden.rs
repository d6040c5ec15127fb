//! The sample of a bucket in format 1 stays readable. A test beside the decoder checks that it uses every feature.

use std::fs;
use std::path::Path;

use super::server::Store;
use super::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bucket/tests/samples/format-1");
const NAMES: [&str; 2] = ["daily/last", "first"];

/// What the bucket says of each snapshot, and the tree of that name in `image`.
fn catalogue(store: &Store, image: &Image) -> String {
    let rows = store.bucket("list", "").arg("--json").json();
    let snapshots = rows["snapshots"].as_array().unwrap().iter().map(|row| {
        let [name, identity] = ["name", "identity"].map(|field| row[field].as_str().unwrap());
        let entries = listing(image, name.trim_start_matches("daily/")).join("\n");
        format!("{name}: identity {identity}, weight {}, pull {}\n{entries}\n", row["size_bytes"], row["pull_bytes"])
    });
    snapshots.collect()
}

fn pull(store: &Store, image: &Image, name: &str) {
    store.reach(pandofs!("pull", store.url(name), image.tree(name.trim_start_matches("daily/")))).succeeds();
}

/// Returns its keys, a line each.
fn put_sample(store: &Store, sample: &str) -> String {
    let keys = shell(sample, "find pandofs -type f | LC_ALL=C sort");
    keys.lines().for_each(|key| store.put(key, &fs::read(Path::new(sample).join(key)).unwrap()));
    keys
}

/// The first release could not restore these increments, in which a directory of a whole volume was cloned.
#[test]
fn backups_of_a_volumes_root_in_format_1_are_restored() {
    let Some(store) = Store::new() else { return };
    put_sample(&store, &format!("{SAMPLE}-root"));
    assert_eq!(store.bucket("verify", "").succeeds(), "monday: ok\ntuesday: ok\nwednesday: ok\n");
    let image = Image::new();
    pull(&store, &image, "wednesday");
    let streams = concat!(env!("CARGO_MANIFEST_DIR"), "/../stream/tests/samples/format-1-root");
    shell(streams, &format!("cat {{mon,tues,wednes}}day.stream | pandofs receive {:?}", image.tree("streamed")));
    for tree in ["wednesday", "streamed"] {
        let differences =
            pandofs!("diff", image.tree(format!("{tree}/project")), image.tree(format!("{tree}/experiment"))).exits(1);
        assert_eq!(String::from_utf8_lossy(&differences.stdout), "A notes\nM src/numbers\n");
    }
}

#[test]
fn verify_names_the_snapshots_that_a_damaged_object_spoils() {
    let Some(store) = Store::new() else { return };
    let keys = put_sample(&store, SAMPLE);
    assert_eq!(store.bucket("verify", "").succeeds(), "daily/last: ok\nfirst: ok\n");
    assert_mentions(&store.bucket("verify", "absent").fails(1), &["no snapshot"]);
    for key in keys.lines().filter(|key| key.contains("/objects/")) {
        let sound = store.get(key);
        store.put(key, &sound[1..]);
        assert_mentions(&store.bucket("verify", "").fails(1), &[key, "not restored"]);
        store.put(key, &sound);
    }
}

#[test]
fn the_sample_of_format_1_is_pulled_in_full_and_can_be_built_on() {
    let Some(store) = Store::new() else { return };
    let keys = put_sample(&store, SAMPLE);
    store.bucket("sweep", "").succeeds();
    let mut kept = store.keys("");
    kept.sort();
    assert_eq!(kept, keys.lines().collect::<Vec<_>>());

    // The last snapshot comes from its whole stream to one volume, and from all its increments to the other.
    let (afresh, follower) = (Image::new(), Image::new());
    NAMES.iter().for_each(|name| pull(&store, &afresh, name));
    NAMES.iter().rev().for_each(|name| pull(&store, &follower, name));
    for image in [&afresh, &follower] {
        assert_eq!(catalogue(&store, image), fs::read_to_string(format!("{SAMPLE}.txt")).unwrap());
    }

    pandofs!("clone", afresh.tree("last"), afresh.tree("work")).succeeds();
    snapshot(&afresh, "next", |volume| overwrite(volume, 0, b"next"));
    store.push(&afresh, "next").succeeds();
    assert!(store.proxy.traffic_of(|| store.pull(&follower, "next").succeeds()).down_bytes < 4096);
    assert_same(&afresh, &follower, "next");
}

#[test]
fn a_prune_leaves_the_sample_of_format_1_whole() {
    let Some(store) = Store::new() else { return };
    put_sample(&store, SAMPLE);
    let (here, there) = (Image::new(), Image::new());
    pull(&store, &here, "daily/last");
    pandofs!("clone", here.tree("last"), here.tree("work")).succeeds();
    for name in ["older", "newer"] {
        let path = pandofs!("snapshot", here.tree("work"), here.tree("")).succeeds();
        store.reach(pandofs!("push", path.trim_end(), store.url(name))).succeeds();
    }
    store.reach(pandofs!("prune", "--keep-last=1", store.url(""))).succeeds();
    assert_eq!(store.bucket("verify", "").succeeds(), "daily/last: ok\nfirst: ok\nnewer: ok\n");
    pandofs!("prune", "--keep-last=1", here.tree("")).succeeds();
    pull(&store, &there, "daily/last");
    assert_same(&here, &there, "last");
}

#[test]
#[ignore = "makes the sample if it is missing; that of a released format must never change"]
fn make_the_sample() {
    if fs::exists(SAMPLE).unwrap() {
        return;
    }
    let (store, here) = (Store::new().unwrap(), Image::new());
    snapshot(&here, "first", |volume| {
        // These make several frames, of which only the first and the last change. The noise pays for a long history.
        volume.write_file("work/large", &b"changes a little ".repeat(1000)).unwrap();
        volume.write_file("work/middle", &b"the same in every snapshot ".repeat(400_000)).unwrap();
        volume.write_file("work/noise", &random_bytes(1, 8000)).unwrap();
    });
    store.push(&here, "first").succeeds();
    for day in 1..=18 {
        let name = if day < 18 { day.to_string() } else { "last".into() };
        snapshot(&here, &name, |volume| overwrite(volume, day * 100, name.as_bytes()));
        store.reach(pandofs!("push", "--replace", here.tree(&name), store.url("daily/last"))).succeeds();
    }
    store.bucket("sweep", "").succeeds();

    for key in store.keys("") {
        let path = Path::new(SAMPLE).join(&key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, store.get(&key)).unwrap();
    }
    fs::write(format!("{SAMPLE}.txt"), catalogue(&store, &here)).unwrap();
}
