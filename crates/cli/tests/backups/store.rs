//! `push`, `pull` and `bucket`, against a store that works.

use serde_json::json;

use super::server::{KEY, SECRET, Store};
use super::*;

#[test]
fn only_what_the_other_side_lacks_moves() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(16 << 20), Image::new());
    snapshot(&here, "two", |volume| overwrite(volume, 9_000_000, &[7; 16]));
    assert!(store.proxy.traffic_of(|| store.push(&here, "one").succeeds()).up_bytes > 16 << 20);
    let change = store.proxy.traffic_of(|| store.push(&here, "two").succeeds());
    assert!(change.up_bytes < 2048 && change.requests == 9, "{change:?}");
    assert_eq!(store.proxy.traffic_of(|| store.push(&here, "two").succeeds()).up_bytes, 0);
    let odd = "two/a b+c%é&?";
    let renamed = || store.reach(pandofs!("push", here.tree("two"), store.url(odd))).succeeds();
    assert!(store.proxy.traffic_of(renamed).up_bytes < 2048);
    assert_eq!(store.names(), ["one", "two", odd]);

    store.pull(&there, "one").succeeds();
    assert!(store.proxy.traffic_of(|| store.pull(&there, "two").succeeds()).down_bytes < 4096);
    let again = || store.reach(pandofs!("pull", store.url(odd), there.tree("again"))).succeeds();
    assert_eq!(store.proxy.traffic_of(again).requests, 1);
    assert_same(&here, &there, "one");
    assert_same(&here, &there, "two");
    assert_eq!(pandofs!("diff", there.tree("two"), there.tree("again")).succeeds(), "");
    assert!(there.used_bytes() < 24 << 20);
}

#[test]
fn https_works_with_a_trusted_certificate_and_with_no_other() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(3 << 20), Image::new());
    shell(
        here.outside(""),
        "new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key -out $1.pem \
            -subj /CN=$1 \"${@:2}\" 2> /dev/null; }
        new authority
        new store -CA authority.pem -CAkey authority.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let port = store.proxy.secured(&here.outside("store.pem"), &here.outside("store.key"));
    let (endpoint, authority) = (format!("--endpoint-url=https://127.0.0.1:{port}"), here.outside("authority.pem"));
    assert_mentions(&store.push(&here, "one").arg(&endpoint).env("AWS_MAX_ATTEMPTS", "1").fails(1), &["certificate"]);
    assert_eq!(store.names(), [""; 0]);
    store.push(&here, "one").arg(&endpoint).env("AWS_CA_BUNDLE", &authority).succeeds();
    store.pull(&there, "one").arg(&endpoint).env("AWS_CA_BUNDLE", &authority).succeeds();
    assert_same(&here, &there, "one");
}

#[test]
fn mounts_push_and_pull() {
    let (Some(store), Some(here), Some(there)) = (Store::new(), Mounted::new(), Mounted::new()) else { return };
    for change in ["mkdir -p work/a; seq 900000 > work/a/b", "mv work/a work/c; ln -s c work/d"] {
        shell(&here.directory, &format!("{change}; pandofs clone --read-only --replace work latest"));
        store.reach(pandofs!("push", "--replace", here.path("latest"), store.url("latest"))).succeeds();
        store.reach(pandofs!("pull", "--replace", store.url("latest"), there.path("latest"))).succeeds();
        assert_eq!(fingerprint(there.path("latest")), fingerprint(here.path("latest")));
    }
}

#[test]
#[ignore = "takes about 20 seconds"]
fn soak_the_hundredth_snapshot_costs_about_what_the_first_did() {
    let Some(store) = Store::new() else { return };
    let here = image_of(4 << 20);
    store.push(&here, "one").succeeds();
    let pull_afresh = |name: &str| {
        let there = Image::new();
        let traffic = store.proxy.traffic_of(|| store.pull(&there, name).succeeds());
        assert_same(&here, &there, name);
        traffic
    };
    let (first, follower) = (pull_afresh("one"), Image::new());
    store.pull(&follower, "one").succeeds();
    // The days rewrite three quarters as much as the snapshot holds.
    for day in 2..=100 {
        let name = day.to_string();
        snapshot(&here, &name, |volume| {
            overwrite(volume, day * 1_000_003 % 4_000_000, &random_bytes(day as u64, 30_000))
        });
        store.push(&here, &name).succeeds();
        if day % 10 == 0 {
            let fresh = pull_afresh(&name);
            assert!(
                fresh.down_bytes < first.down_bytes * 7 / 5 && fresh.requests < first.requests + 20,
                "{day}: {fresh:?}"
            );
            assert!(store.proxy.traffic_of(|| store.pull(&follower, &name).succeeds()).down_bytes < 900_000);
        }
    }
    assert_same(&here, &follower, "100");
}

#[test]
fn removing_a_snapshot_breaks_no_other_and_the_last_takes_everything() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(3 << 20), Image::new());
    snapshot(&here, "two", |volume| overwrite(volume, 0, b"two"));
    snapshot(&here, "three", |volume| overwrite(volume, 9, b"three"));
    for name in ["one", "two", "three"] {
        store.push(&here, name).succeeds();
    }
    assert_mentions(&store.bucket("rm", "one").arg(store.url("absent")).fails(1), &["no snapshot `absent`"]);
    store.bucket("rm", "one").arg(store.url("two")).succeeds();
    assert_eq!(store.names(), ["three"]);
    store.pull(&there, "three").succeeds();
    assert_same(&here, &there, "three");

    store.put("pandofs/objects/not-ours", b"kept");
    store.bucket("rm", "three").succeeds();
    assert_eq!(store.keys(""), ["pandofs/objects/not-ours"]);
}

#[test]
fn listings_go_past_the_first_page() {
    let Some(store) = Store::new() else { return };
    (0..1010).for_each(|index| store.put(&format!("pandofs/objects/{index:064x}"), b""));
    store.bucket("sweep", "").succeeds();
    assert_eq!(store.keys("objects/"), [""; 0]);
}

#[test]
fn the_listing_has_a_fixed_form() {
    let Some(store) = Store::new() else { return };
    store.push(&image_of(100_000), "one").succeeds();
    let listing = store.bucket("list", "o").arg("--json").json();
    let row = json!({
        "name": "string", "pushed_unix_seconds": "integer", "identity": "string", "size_bytes": "integer",
        "pull_bytes": "integer", "provenance": null,
    });
    assert_form(&listing, &json!({ "snapshots": [row] }));
    assert_eq!(listing["snapshots"][0]["size_bytes"], 100_080);
    assert_mentions(&store.bucket("list", "").succeeds(), &["NAME", "one", "97.7 KiB"]);
    assert_eq!(store.bucket("list", "x").arg("--json").json()["snapshots"], json!([]));

    store.put("pandofs/snapshots/one.snapshot", b"garbage");
    let row = json!({
        "name": "string", "pushed_unix_seconds": "integer", "identity": null, "size_bytes": null, "pull_bytes": null,
        "provenance": null,
    });
    assert_form(&store.bucket("list", "").arg("--json").json_with_status(1), &json!({ "snapshots": [row] }));
}

#[test]
fn credentials_come_from_a_profile_too() {
    let Some(store) = Store::new() else { return };
    let without_keys = || {
        let mut command = store.bucket("list", "");
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        command
    };
    let refused = store.proxy.traffic_of(|| assert_mentions(&without_keys().fails(1), &["no credentials"]));
    assert_eq!(refused.requests, 0);
    let keys = format!("[ci]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n");
    std::fs::create_dir(store.home.path().join(".aws")).unwrap();
    std::fs::write(store.home.path().join(".aws/credentials"), keys).unwrap();
    without_keys().env("AWS_PROFILE", "ci").succeeds();
    store.bucket("list", "").env("AWS_SECRET_ACCESS_KEY", "wrong").args(["--profile", "ci"]).succeeds();
}

#[test]
fn each_refusal_names_its_cause_and_no_credential() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(10), Image::new());
    snapshot(&here, "two", |_| {});
    store.push(&here, "one").succeeds();
    let cases = [
        (store.push(&here, "two").env("AWS_SECRET_ACCESS_KEY", "test-wrong").fails(1), "rejects the credentials"),
        (store.pull(&there, "one").env("AWS_ACCESS_KEY_ID", "test-wrong").fails(1), "rejects the credentials"),
        (store.pull(&there, "one").arg("--no-sign-request").fails(1), "denied"),
        (store.reach(pandofs!("push", here.tree("one"), "s3://absent/one")).fails(1), "`absent` does not exist"),
        (store.reach(pandofs!("pull", "s3://absent/one", there.tree("one"))).fails(1), "`absent` does not exist"),
        (store.reach(pandofs!("bucket", "sweep", "s3://absent")).fails(1), "`absent` does not exist"),
        (store.pull(&there, "two").fails(1), "no snapshot `two`"),
        (store.reach(pandofs!("push", here.tree("two"), store.url("one"))).fails(1), "--replace"),
        (store.reach(pandofs!("push", here.tree("two"), store.url(""))).fails(1), "needs a name"),
        (store.push(&here, "work").fails(1), "not a snapshot"),
        (store.reach(pandofs!("push", here.tree("two"), "bucket/two")).fails(2), "s3://BUCKET/NAME"),
    ];
    for (message, cause) in cases {
        assert_mentions(&message, &[cause]);
        assert!(![KEY, SECRET, "test-wrong"].iter().any(|secret| message.contains(secret)), "{message}");
    }
    assert_empty(&there);
}

#[test]
fn damage_is_named_and_a_whole_push_mends_it() {
    let Some(store) = Store::new() else { return };
    let (here, there) = (image_of(6 << 20), Image::new());
    store.push(&here, "one").succeeds();
    let object = store.keys("objects/").remove(0);
    store.put(&object, b"garbage");
    assert_mentions(&store.pull(&there, "one").arg("--no-resume").fails(1), &[&object, "damaged", "checksum"]);
    store.delete(&object);
    assert_mentions(&store.pull(&there, "one").fails(1), &[&object, "missing"]);
    assert_empty(&there);

    let objects = store.keys("objects/");
    store.put("pandofs/snapshots/one.snapshot", b"garbage");
    for mut command in [store.pull(&there, "one"), store.bucket("list", ""), store.bucket("sweep", "")] {
        assert_mentions(&command.fails(1), &["one.snapshot", "damaged"]);
    }
    assert_eq!(store.keys("objects/"), objects);
    store.push(&here, "one").arg("--whole").succeeds();
    store.pull(&there, "one").succeeds();
    assert_same(&here, &there, "one");
}
