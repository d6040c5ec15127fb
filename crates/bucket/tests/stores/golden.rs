//! The sample of a bucket in format 2 stays readable. It holds the samples of that version's streams.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use pandofs_bucket::{Bucket, Outgoing, PushOptions};
use pandofs_stream::{ReceiveOptions, Snapshot};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{NodePath, Options, Volume};

use crate::describe::{describe, provenance};
use crate::machine::{KEYS, Machine};
use crate::mock::{Answer, Mock, Request, error, ok};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-2");
/// Each comes after its base.
const NAMES: [&str; 3] = ["whole", "incremental", "file"];

type Objects = BTreeMap<String, Vec<u8>>;

fn answer(objects: &mut Objects, request: &Request) -> Answer {
    let key = request.path().split('?').next().unwrap().trim_start_matches("/bucket/");
    match request.head.split(' ').next().unwrap() {
        "GET" if key.is_empty() => return list(objects, &request.parameter("prefix")),
        "GET" => {
            return objects.get(key).map_or(error(404, "NoSuchKey", ""), |body| (200, String::new(), body.clone()));
        }
        "PUT" => objects.insert(key.into(), request.body.clone()),
        "DELETE" => objects.remove(key),
        method => panic!("no object of the sample is large enough for {method}"),
    };
    ok("")
}

fn list(objects: &Objects, prefix: &str) -> Answer {
    let keys = objects.keys().filter(|key| key.starts_with(prefix));
    let time = "<LastModified>2030-01-01T00:00:00Z</LastModified>";
    let contents = String::from_iter(keys.map(|key| format!("<Contents><Key>{key}</Key>{time}</Contents>")));
    ok(&format!("<ListBucketResult>{contents}</ListBucketResult>"))
}

/// A bucket that starts with `objects`, and what it holds at any time.
fn bucket_of(objects: Objects) -> (Bucket, Arc<Mutex<Objects>>) {
    let (machine, objects) = (Machine::new(), Arc::new(Mutex::new(objects)));
    let served = Arc::clone(&objects);
    let store = Mock::new(move |request| answer(&mut served.lock().unwrap(), request));
    (machine.set(&KEYS).set(&[("AWS_ENDPOINT_URL", &store.url)]).open().unwrap(), objects)
}

fn stored_sample() -> Objects {
    let folders = ["identities", "objects", "snapshots"].map(|name| fs::read_dir(format!("{SAMPLE}/pandofs/{name}")));
    let paths = folders.into_iter().flat_map(Result::unwrap).map(|entry| entry.unwrap().path());
    paths.map(|path| (path.strip_prefix(SAMPLE).unwrap().to_str().unwrap().into(), fs::read(&path).unwrap())).collect()
}

fn volume() -> Volume {
    Volume::create_on(SimDevice::new(1 << 30, 0), Options::default()).unwrap()
}

fn receive(volume: &Volume, stream: &[u8], name: &str) -> Snapshot {
    pandofs_stream::receive(volume, stream, &NodePath::from_root(name), ReceiveOptions::default()).unwrap();
    Snapshot::open(&volume.view(), Path::new(name)).unwrap()
}

/// What the bucket says of each snapshot, and the tree of that name in `volume`.
fn catalogue(bucket: &Bucket, volume: &Volume) -> String {
    let snapshots = bucket.list("").unwrap().into_iter().map(|stored| {
        let (name, summary) = (stored.name, stored.summary.unwrap());
        let copy = Snapshot::open(&volume.view(), Path::new(&name)).unwrap();
        assert_eq!((copy.identity(), copy.provenance()), (summary.identity, summary.provenance.as_ref()));
        let (identity, weight_bytes, pull_bytes) = (summary.identity, summary.weight_bytes, summary.pull_bytes);
        let (provenance, entries) = (provenance(copy.provenance()), describe(volume, &name).join("\n"));
        format!("{name}: identity {identity:032x}{provenance}, weight {weight_bytes}, pull {pull_bytes}\n{entries}\n")
    });
    snapshots.collect()
}

#[test]
fn the_sample_of_format_2_outlasts_a_sweep_and_is_pulled_in_full() {
    let sample = stored_sample();
    assert_eq!(NAMES.map(|name| sample[&format!("pandofs/snapshots/{name}.snapshot")][8]), [2, 2, 1]);
    let (bucket, objects) = bucket_of(sample.clone());
    assert!(bucket.sweep().unwrap().is_some() && *objects.lock().unwrap() == sample);

    // One volume gets each snapshot afresh, and the other builds on what it holds.
    for builds_on_bases in [false, true] {
        let (there, mut held) = (volume(), HashSet::new());
        for name in NAMES {
            let mut stream = Vec::new();
            bucket.pull(name, &held, None).unwrap().write_to(&mut stream, |_| {}).unwrap();
            let identity = receive(&there, &stream, name).identity();
            held.extend(builds_on_bases.then_some(identity));
        }
        assert_eq!(catalogue(&bucket, &there), fs::read_to_string(format!("{SAMPLE}.txt")).unwrap());
    }
}

#[test]
#[ignore = "makes the sample if it is missing; that of a released format must never change"]
fn make_the_sample_of_format_2() {
    if fs::exists(SAMPLE).unwrap() {
        return;
    }
    let ((bucket, objects), here) = (bucket_of(Objects::new()), volume());
    let mut bases = Vec::new();
    for name in NAMES {
        let streams = concat!(env!("CARGO_MANIFEST_DIR"), "/../stream/tests/samples/format-2");
        let stream = fs::read(format!("{streams}/{name}.stream")).unwrap();
        let snapshot = receive(&here, &stream, name);
        let outgoing = Outgoing {
            identity: snapshot.identity(),
            provenance: snapshot.provenance().cloned(),
            weight_bytes: snapshot.weight_bytes().unwrap(),
            bases: if name == "incremental" { bases } else { Vec::new() },
        };
        let pushed = bucket.push(name, &outgoing, PushOptions::default(), |base, upload| {
            if base == outgoing.bases.first().copied() {
                return upload.read_from(&stream[..], |_| {});
            }
            // The incremental snapshot has shrunk so much that it is stored whole as well.
            let mut whole = Vec::new();
            pandofs_stream::send(&snapshot, None, &mut whole)?;
            upload.read_from(&whole[..], |_| {})
        });
        pushed.unwrap();
        bases = vec![snapshot.identity()];
    }

    fs::create_dir_all(SAMPLE).unwrap();
    fs::write(format!("{SAMPLE}.txt"), catalogue(&bucket, &here)).unwrap();
    for (key, body) in objects.lock().unwrap().iter() {
        let path = Path::new(SAMPLE).join(key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, body).unwrap();
    }
}
