//! What each call does.

use std::path::{Path, PathBuf};

use pandofs_snapshotter::messages::*;
use tonic::Code;

use super::client::*;
use crate::common::*;

#[test]
fn containers_start_from_their_layers_and_leave_them_alone() {
    let Some(mount) = Mounted::new() else { return };
    let (snapshotter, empty_bytes) = (Snapshotter::start(&mount, &[]), mount.used_bytes());
    snapshotter.layer("base", "", "head -c 8M /dev/urandom > large; mkdir d; echo 1 | tee a > d/gone; ln a d/b");
    snapshotter.layer("top", "base", "rm d/gone; mv d e; ln a c");
    let (one, two) = (snapshotter.prepare("one", "top").unwrap(), snapshotter.prepare("two", "top").unwrap());
    assert_eq!(shell(&one, "echo 2 >> a; cat e/b; ls e; stat -c '%h %a' c ."), "1\n2\nb\n3 644\n3 755\n");
    assert_eq!(shell(&two, "cat c"), "1\n");
    assert_eq!(Path::new(&snapshotter.about::<MountsResponse>("Mounts", "one").unwrap().mounts[0].source), one);

    let view = snapshotter.create("View", "view", "base", &[]).unwrap();
    assert_eq!(view.options, ["rbind", "ro"]);
    assert_eq!(shell(&view.source, "ls d; ! touch new 2> /dev/null"), "b\ngone\n");

    let usage = |key| snapshotter.about::<UsageResponse>("Usage", key).unwrap();
    shell(&two, "echo x | dd of=large conv=notrunc status=none");
    assert_eq!([usage("two"), usage("view")].map(|it| (it.size_bytes, it.inodes)), [(4096, 1), (0, 0)]);
    assert_eq!([usage("base").size_bytes >> 20, usage("top").size_bytes >> 20], [8, 0]);

    ["one", "two", "view", "top", "base"].into_iter().for_each(|key| snapshotter.remove(key).unwrap());
    snapshotter.call::<()>("Cleanup", ()).unwrap();
    assert_eq!(shell(mount.path("containerd/trees"), "ls"), "empty\n");
    once_forgotten(|| mount.used_bytes() < empty_bytes + (1 << 20));
    let socket = snapshotter.socket.clone();
    assert!(snapshotter.stop().success() && !socket.exists());
    mount.check();
}

#[test]
fn a_wrong_call_gets_the_code_that_containerd_expects() {
    let Some(mount) = Mounted::new() else { return };
    let snapshotter = Snapshotter::start(&mount, &[]);
    snapshotter.layer("base", "", "");
    snapshotter.prepare("active", "base").unwrap();
    let labelled = |labels| refusal(snapshotter.create("Prepare", "new", "base", labels));
    let rebase = CommitRequest { name: "new".into(), key: "active".into(), parent: "other".into(), labels: owned(&[]) };

    let missing = [refusal(snapshotter.prepare("new", "none")), refusal(snapshotter.commit("new", "none"))];
    assert_eq!(missing, [Code::NotFound; 2]);
    for method in ["Mounts", "Remove", "Stat", "Usage"] {
        assert_eq!(refusal(snapshotter.about::<()>(method, "none")), Code::NotFound);
    }
    let taken = [refusal(snapshotter.prepare("base", "")), refusal(snapshotter.commit("base", "active"))];
    assert_eq!(taken, [Code::AlreadyExists; 2]);
    let untimely = [snapshotter.remove("base"), snapshotter.commit("new", "base"), snapshotter.about("Mounts", "base")];
    assert_eq!(untimely.map(refusal), [Code::FailedPrecondition; 3]);
    let invalid = [
        refusal(snapshotter.prepare("new", "active")),
        refusal(snapshotter.prepare("", "base")),
        refusal(snapshotter.update("base", &[], &["parent"])),
        refusal(snapshotter.list(&["name=base"])),
        refusal(snapshotter.call::<()>("Commit", rebase)),
        labelled(&[(MAX_SIZE, "lots")]),
        labelled(&[("containerd.io/snapshot/uidmapping", "0:1000:1")]),
        labelled(&[("containerd.io/snapshot/uidmapping", "0:1:1"), ("containerd.io/snapshot/gidmapping", "0:1,rw")]),
    ];
    assert_eq!(invalid, [Code::InvalidArgument; 8]);
    assert_eq!(refusal(snapshotter.call::<()>("Other", ())), Code::Unimplemented);
    assert_mentions(&snapshotter.update("base", &[("long", &"x".repeat(70_000))], &[]).unwrap_err().1, &["64 KiB"]);
    assert_eq!(snapshotter.names(&[]), ["active", "base"]);
}

#[test]
fn labels_are_updated_selected_by_and_kept() {
    let Some(mount) = Mounted::new() else { return };
    let snapshotter = Snapshotter::start(&mount, &[]);
    let odd = "../é \"\n/";
    snapshotter.layer(odd, "", "");
    for number in 0..120 {
        snapshotter.create("Prepare", &format!("{number:03}"), odd, &[("team", ["web", "db"][number % 2])]).unwrap();
    }
    snapshotter.update(odd, &[("a", "1"), ("b", "2"), ("c", "3")], &[]).unwrap();
    let updated = snapshotter.update(odd, &[("a", "4"), ("c", "5")], &["labels.a", "labels.b"]).unwrap();
    assert_eq!(updated.labels, owned(&[("a", "4"), ("c", "3")]));
    assert_eq!(snapshotter.names(&["labels.team==db,name~=^11[0-4]", "kind==committed"]), [odd, "111", "113"]);

    let before = snapshotter.list(&[]).unwrap();
    drop(snapshotter);
    mount.remount();
    assert_eq!((before.len(), Snapshotter::start(&mount, &[]).list(&[]).unwrap()), (121, before));
}

#[test]
fn a_limit_comes_from_the_label_or_else_from_the_option() {
    let Some(mount) = Mounted::new() else { return };
    let snapshotter = Snapshotter::start(&mount, &["--limit", "2M"]);
    let unpacked = snapshotter.prepare("default/1/extract-7 sha256:0", "").unwrap();
    shell(unpacked, "head -c 3M /dev/urandom > large");
    snapshotter.commit("base", "default/1/extract-7 sha256:0").unwrap();
    let limited = |key, size| snapshotter.create("Prepare", key, "base", &[(MAX_SIZE, size)]).unwrap().source;
    let (usual, small, free) = (limited("usual", ""), limited("small", "524288"), limited("free", "0"));
    assert_eq!([fits(&usual, "1M"), fits(&usual, "3M")], [true, false]);
    assert_eq!([fits(&small, "256K"), fits(&small, "1M"), fits(&free, "3M")], [true, false, true]);

    snapshotter.update("small", &[(MAX_SIZE, "4M")], &[]).unwrap();
    assert_eq!([fits(&small, "3M"), fits(&small, "5M")], [true, false]);
}

#[test]
fn id_maps_become_options_of_the_mount() {
    let Some(mount) = Mounted::new() else { return };
    let maps =
        [("containerd.io/snapshot/uidmapping", "0:1000:1,1:5000:9"), ("containerd.io/snapshot/gidmapping", "0:7:1")];
    let options = Snapshotter::start(&mount, &[]).create("Prepare", "mapped", "", &maps).unwrap().options;
    assert_eq!(options, ["rbind", "rw", "uidmap=0:1000:1,1:5000:9", "gidmap=0:7:1"]);
}

#[test]
fn the_host_can_give_commands_through_a_root_and_its_container_cannot() {
    if !is_root() {
        return skip("a mount namespace takes root");
    }
    let Some(mount) = Mounted::new() else { return };
    let snapshotter = Snapshotter::start(&mount, &[]);
    snapshotter.layer("base", "", "mkdir etc");
    let root = snapshotter.prepare("one", "base").unwrap();
    let view = PathBuf::from(snapshotter.create("View", "view", "base", &[]).unwrap().source);
    for directory in [&root, &root.join("etc"), &view] {
        let refusal = shell_command(directory, "unshare --mount pandofs stats .").fails(1);
        assert_mentions(&refusal, &["only from the host"]);
    }
    shell(&mount.directory, "unshare --mount pandofs stats .");
    assert_eq!(shell(&root, "touch new; pandofs diff . || true"), "A new\n");
}

#[test]
fn commands_can_read_a_layer_and_cannot_change_it() {
    let Some(mount) = Mounted::new() else { return };
    let snapshotter = Snapshotter::start(&mount, &[]);
    snapshotter.layer("base", "", "echo 1 > a; ln a b");
    let (layer, root) =
        (snapshotter.create("View", "view", "base", &[]).unwrap().source, snapshotter.prepare("one", "base").unwrap());
    shell(&root, "echo 2 >> b");
    pandofs!("reset", layer).fails(1);
    pandofs!("merge", root).fails(1);
    pandofs!("clone", "--read-only", mount.path("containerd"), mount.path("saved")).succeeds();
    pandofs!("reset", root).succeeds();
    assert_eq!([shell(&layer, "cat a b"), shell(&root, "cat a b")], ["1\n1\n"; 2]);

    let names = snapshotter.names(&[]);
    drop(snapshotter);
    let snapshotter = Snapshotter::start(&mount, &[]);
    assert_eq!(snapshotter.names(&[]), names);
    ["one", "view", "base"].into_iter().for_each(|key| snapshotter.remove(key).unwrap());
    assert_eq!(shell(mount.path("saved/trees"), "cat */a | sort"), "1\n1\n2\n");
    drop(snapshotter);
    mount.check();
}
