//! Branches, and resets and merges compared with a model that knows only paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use pandofs_volume::sim;
use pandofs_volume::{
    BranchTerms, Error, Kind, MergeOptions, Merged, NodeId, NodePath, Occupants, SetAttributes, Timestamp, Volume,
};

use crate::support::*;

#[derive(Clone, Debug, PartialEq)]
struct State {
    contents: (Kind, u16, Vec<u8>),
    modified: Timestamp,
    /// All its names in the tree.
    names: BTreeSet<PathBuf>,
}

type States = BTreeMap<PathBuf, State>;

fn states(volume: &Volume, root: &str) -> States {
    let tree = volume.view().tree(root).unwrap();
    let entries = Vec::from_iter(tree.walk().map(Result::unwrap));
    let state = |entry: &pandofs_volume::Entry| {
        let stat = entry.attributes;
        let names = BTreeSet::from_iter(
            entries.iter().filter(|it| it.attributes.inode == stat.inode).map(|it| it.path.clone()),
        );
        let live = volume.metadata(Path::new(root).join(&entry.path)).unwrap();
        assert_eq!(
            (live.links, live.size_bytes, live.mode),
            (stat.links, stat.size_bytes, stat.mode),
            "{:?}",
            entry.path
        );
        let subdirectories =
            entries.iter().filter(|it| it.path.parent() == Some(&entry.path) && it.attributes.kind == Kind::Directory);
        assert_eq!(stat.links as usize, if stat.kind == Kind::File { names.len() } else { 2 + subdirectories.count() });
        let bytes = if stat.kind == Kind::File { contents(&tree, entry).unwrap() } else { Vec::new() };
        (entry.path.clone(), State { contents: (stat.kind, stat.mode, bytes), modified: stat.modified, names })
    };
    entries.iter().map(state).collect()
}

fn random_path(random: &mut Rng, root: &str) -> String {
    (0..random.usize(1..4)).fold(root.into(), |path, _| format!("{path}/{}", ["a", "a.b", "c", "d"][random.usize(..4)]))
}

/// Makes `count` changes that succeed. It keeps some nodes in use, as a kernel would.
fn change(volume: &Volume, random: &mut Rng, root: &str, count: usize, held: &mut Vec<NodeId>) {
    let mut left = count;
    while left > 0 {
        let (path, other) = (random_path(random, root), random_path(random, root));
        let bytes = noise(random.u64(..), [10, 5000, 200_000][random.usize(..7) / 3]);
        let mode = SetAttributes { mode: Some(random.u16(..0o1000)), ..SetAttributes::default() };
        let outcome = match random.u8(..12) {
            0 | 1 => volume.metadata(&path).map_or_else(|_| volume.create_directories(&path), |_| Err(Error::Exists)),
            2..=4 => volume.write_file(&path, &bytes),
            5 => with_node(volume, &path, |node| volume.write(node, 9000, &bytes[..10], KEEP)),
            6 => with_node(volume, &path, |node| volume.set_attributes(node, &mode).map(drop)),
            7..=9 => link(volume, &path, &other),
            10 if random.bool() => volume.remove_tree(&path).map(drop),
            _ => volume.rename_path(&path, &other),
        };
        assert!(!matches!(outcome, Err(Error::Store(_) | Error::Corrupt(_))), "{outcome:?}");
        left -= usize::from(outcome.is_ok());
        held.extend(volume.resolve(other).ok().map(|found| found.node()));
    }
}

fn branch(volume: &Volume, source: &str, name: &str, terms: &BranchTerms) {
    volume.branch(&[(NodePath::from_root(source), NodePath::from_root(name))], terms).unwrap();
}

fn merge(volume: &Volume, options: MergeOptions) -> Merged {
    let into_base = |branch| with_node(volume, "base", |base| volume.merge((branch, base), options, Occupants::NONE));
    with_node(volume, "branch", into_base).unwrap()
}

fn reset(volume: &Volume, tree: &str, model: Option<NodeId>) {
    with_node(volume, tree, |tree| volume.reset(tree, model, Occupants::NONE)).unwrap();
}

fn check_merged([start, ours, theirs, merged]: [&States; 4], is_forced: bool) {
    for path in BTreeSet::from_iter([start, ours, theirs, merged].into_iter().flat_map(States::keys)) {
        let [was, our, their, now] =
            [start, ours, theirs, merged].map(|all| all.get(path).map(|state| &state.contents));
        assert!(our == was || now == our, "{path:?} has lost the branch's change");
        assert!(is_forced || (our != was && their == was) || now == their, "{path:?} has lost the base's change");
        for other in merged.keys().filter(|_| now.is_some() && !is_forced) {
            let [was, our, their, now] =
                [start, ours, theirs, merged].map(|all| all.get(path).is_some_and(|state| state.names.contains(other)));
            assert_eq!(now, if our == was { their } else { our }, "whether {path:?} and {other:?} are linked");
        }
    }
}

/// Whether a side has changed anything at, above or below a path, or a file that is linked to one there.
fn is_involved(start: &States, side: &States, path: &Path) -> bool {
    let essence = |all: &States, name| all.get(name).map(|state| (state.contents.clone(), state.names.clone()));
    let near = start.iter().chain(side).filter(|(name, _)| name.starts_with(path) || path.starts_with(name));
    near.flat_map(|(_, state)| &state.names).any(|name: &PathBuf| essence(start, name) != essence(side, name))
}

/// Returns how many merges had no conflict, and how many had.
fn run(seed: u64) -> [u32; 2] {
    let (mut random, mut held, mut counts) = (Rng::with_seed(seed), Vec::new(), [0; 2]);
    let (device, mut volume) = new_volume(256 * MIB);
    volume.create_directories("base").unwrap();
    change(&volume, &mut random, "base", 30, &mut held);
    branch(&volume, "base", "branch", &BranchTerms::default());
    let mut start = states(&volume, "branch");
    for _ in 0..8 {
        let (our_changes, their_changes) = (random.usize(1..8), random.usize(..3));
        change(&volume, &mut random, "branch", our_changes, &mut held);
        change(&volume, &mut random, "base", their_changes, &mut held);
        let (ours, theirs) = (states(&volume, "branch"), states(&volume, "base"));
        match random.u8(..6) {
            0 => {
                reset(&volume, "branch", None);
                assert_eq!(states(&volume, "branch"), start);
            }
            1 => {
                held.push(volume.resolve("base").unwrap().node());
                reset(&volume, "branch", held.last().copied());
                assert_eq!(states(&volume, "branch"), theirs);
                start = theirs;
            }
            _ => {
                let options = MergeOptions::default();
                let outcome = merge(&volume, options);
                if let Merged::Conflicts(paths) = &outcome {
                    assert!(paths.iter().all(|path| is_involved(&start, &ours, path)), "{paths:?}");
                    assert_eq!(states(&volume, "base"), theirs);
                    assert!(matches!(merge(&volume, MergeOptions { force: true, ..options }), Merged::Done(_)));
                }
                let is_forced = !matches!(outcome, Merged::Done(_));
                counts[usize::from(is_forced)] += 1;
                check_merged([&start, &ours, &theirs, &states(&volume, "base")], is_forced);
                assert_eq!(states(&volume, "branch"), ours);
                start = ours;
            }
        }
        if random.u8(..4) == 0 {
            let before = ["base", "branch"].map(|tree| states(&volume, tree));
            settle(&volume);
            (volume, held) = (sim::open(device.crash(), stepped()).unwrap(), Vec::new());
            assert_eq!(["base", "branch"].map(|tree| states(&volume, tree)), before);
            break;
        }
    }
    assert_clean(&volume);
    held.into_iter().for_each(|node| volume.forget(node, 1));
    assert_space_returns(&volume, MIB);
    counts
}

#[test]
fn random_resets_and_merges_agree_with_the_model() {
    let counts = std::cell::Cell::new([0; 2]);
    for_seeds(0..150, |seed| {
        let more = run(seed);
        counts.update(|[clean, conflicted]| [clean + more[0], conflicted + more[1]]);
    });
    assert!(counts.get().iter().all(|count| *count > 20), "{counts:?}");
}

#[test]
#[ignore = "takes minutes"]
fn soak_random_resets_and_merges() {
    for_seeds(150..20_000, |seed| _ = run(seed));
}

#[test]
fn a_branch_follows_renames_and_its_clone_is_no_branch() {
    let (device, volume) = new_volume(64 * MIB);
    volume.create_directories("a/base").unwrap();
    let terms = BranchTerms { limit_bytes: Some(7), expires: None, labels: [("job".into(), "é".into())].into() };
    branch(&volume, "a/base", "a/branch", &terms);
    volume.rename_path("a/base", "moved").unwrap();
    volume.rename_path("a", "b").unwrap();
    volume.clone_tree("b", "copy", CLONE).unwrap();
    let volume = reopen(&device, volume);
    let found = Vec::from_iter(volume.branches().unwrap().into_iter().map(|it| (it.path, it.source, it.terms)));
    assert_eq!(found, [("/b/branch".into(), "/moved".into(), terms)]);
}

#[test]
fn resets_and_merges_cost_what_changed_and_keep_the_nodes_of_files() {
    let (device, volume) = new_volume(512 * MIB);
    for index in 0..10_000 {
        volume.create_directories(format!("base/{}", index / 100)).unwrap();
        volume.write_file(format!("base/{}/{index}", index / 100), &noise(index, 4000)).unwrap();
    }
    volume.reclaim().unwrap();
    branch(&volume, "base", "branch", &BranchTerms::default());
    let volume = reopen(&device, volume);
    let [theirs, ours] = ["base/7/700", "branch/7/700"].map(|path| volume.resolve(path).unwrap().node());
    let before = device.counts();

    volume.write(ours, 0, b"merged", KEEP).unwrap();
    assert!(matches!(merge(&volume, MergeOptions::default()), Merged::Done(_)));
    volume.write(ours, 0, b"undone", KEEP).unwrap();
    reset(&volume, "branch", None);
    volume.sync().unwrap();
    for node in [theirs, ours] {
        let mut bytes = [0; 6];
        assert_eq!((volume.read(node, 0, &mut bytes).unwrap(), &bytes), (6, b"merged"));
    }
    let after = device.counts();
    assert!(
        after.read_bytes - before.read_bytes < 4 * MIB && after.written_bytes - before.written_bytes < MIB,
        "{before:?} {after:?}"
    );
}

#[test]
fn a_clone_out_of_sight_and_its_start_go_with_the_process() {
    let (device, volume) = new_volume(64 * MIB);
    volume.create_directories("base").unwrap();
    volume.write_file("base/file", &noise(1, 4 * MIB)).unwrap();
    let terms = BranchTerms { limit_bytes: Some(MIB), ..BranchTerms::default() };
    let job = with_node(&volume, "base", |base| volume.clone_out_of_sight(&[base], Some(&terms))).unwrap()[0];
    let file = volume.lookup(job, "file").unwrap().node();
    volume.write(file, 4096, &noise(2, 8192), KEEP).unwrap();
    assert_eq!((volume.limits_above(job).unwrap(), volume.added_bytes(job).unwrap()), (vec![(job, MIB)], 8192));
    volume.sync().unwrap();
    assert_space_returns(&sim::open(device.crash(), stepped()).unwrap(), MIB);
}

#[test]
fn what_a_merge_leaves_out_comes_with_a_later_one() {
    for_seeds(560..620, |seed| {
        let (mut random, mut held, (_, volume)) = (Rng::with_seed(seed), Vec::new(), new_volume(256 * MIB));
        volume.create_directories("base").unwrap();
        change(&volume, &mut random, "base", 20, &mut held);
        branch(&volume, "base", "branch", &BranchTerms::default());
        let is_excluded = |path: &Path| path.file_name().is_some_and(|name| name == "c");
        for _ in 0..3 {
            change(&volume, &mut random, "branch", 5, &mut held);
            let options = MergeOptions { is_excluded: Some(&is_excluded), force: true, ..MergeOptions::default() };
            let excluded = || states(&volume, "base").into_keys().filter(|path| is_excluded(path));
            let before = BTreeSet::from_iter(excluded());
            if let Merged::Conflicts(paths) = merge(&volume, options) {
                for path in paths {
                    assert_eq!(states(&volume, "branch")[&path].contents.0, Kind::File);
                    assert!(before.iter().any(|kept| kept.starts_with(&path)), "{path:?} holds nothing excluded");
                }
            }
            assert_eq!(BTreeSet::from_iter(excluded()), before);
        }
        assert!(matches!(merge(&volume, MergeOptions { force: true, ..MergeOptions::default() }), Merged::Done(_)));
        let contents =
            |tree| Vec::from_iter(states(&volume, tree).into_iter().map(|(path, state)| (path, state.contents)));
        let (base, branch) = (contents("base"), contents("branch"));
        let differing = base.iter().chain(&branch).filter(|it| !base.contains(it) || !branch.contains(it));
        assert_eq!(Vec::from_iter(differing.map(|(path, _)| path)), Vec::<&PathBuf>::new());
        assert_clean(&volume);
        held.into_iter().for_each(|node| volume.forget(node, 1));
        assert_space_returns(&volume, MIB);
    });
}

#[test]
fn a_reset_works_on_a_full_volume_and_frees_what_the_branch_had_written_and_reserved() {
    let (_, volume) = new_volume(96 * MIB);
    volume.create_directories("base").unwrap();
    ["large", "small"].into_iter().for_each(|name| volume.write_file(format!("base/{name}"), b"start").unwrap());
    branch(&volume, "base", "branch", &BranchTerms::default());
    volume.write_file("branch/large", &noise(1, 8 * MIB)).unwrap();
    let reserve = pandofs_volume::Allocate::Reserve { keep_size: true };
    with_node(&volume, "branch/small", |file| volume.allocate(file, 0, 8 * MIB, reserve, KEEP)).unwrap();
    (0..200).for_each(|name| volume.write_file(format!("branch/{name}"), b"new").unwrap());
    cram(&volume, "filler");
    reset(&volume, "branch", None);
    volume.reclaim().unwrap();
    assert_eq!(states(&volume, "branch"), states(&volume, "base"));
    assert!(volume.space().free_bytes > 14 * MIB, "{:?}", volume.space());
    assert_clean(&volume);
}

#[test]
fn a_finished_branch_is_a_snapshot_that_keeps_its_start() {
    for_seeds(620..660, |seed| {
        let (mut random, mut held, (device, volume)) = (Rng::with_seed(seed), Vec::new(), new_volume(256 * MIB));
        volume.create_directories("0").unwrap();
        change(&volume, &mut random, "0", 20, &mut held);
        let terms = BranchTerms { labels: [("state".into(), "done".into())].into(), ..BranchTerms::default() };
        let added = |tree: &str| with_node(&volume, tree, |root| volume.added_bytes_and_files(root)).unwrap();
        for layer in 1..5 {
            let name = layer.to_string();
            branch(&volume, &(layer - 1).to_string(), "work", &BranchTerms::default());
            assert_eq!(added("work"), (0, 0));
            change(&volume, &mut random, "work", 8, &mut held);
            let before = (states(&volume, "work"), added("work"));
            volume.finish_branch(&NodePath::from_root("work"), &NodePath::from_root(&name), &terms).unwrap();
            held.drain(..).for_each(|node| volume.forget(node, 1));
            volume.reclaim().unwrap();
            assert_eq!((states(&volume, &name), added(&name)), before);
            assert!(matches!(volume.write_file(format!("{name}/new"), b""), Err(Error::Snapshot)));
            assert_clean(&volume);
        }
        volume.set_branch_terms(&NodePath::from_root("4"), &BranchTerms::default()).unwrap();
        volume.sync().unwrap();
        let volume = sim::open(device.crash(), stepped()).unwrap();
        let mut labels =
            Vec::from_iter(volume.branches().unwrap().into_iter().map(|it| (it.path, it.terms.labels.len())));
        labels.sort();
        assert_eq!(Vec::from_iter(labels.into_iter().map(|(_, count)| count)), [1, 1, 1, 0]);
        assert_space_returns(&volume, MIB);
    });
}

#[test]
fn a_renewal_takes_nothing_from_the_reserve() {
    let (_, volume) = new_volume(96 * MIB);
    volume.create_directories("base").unwrap();
    let terms = BranchTerms::default();
    let copy = || with_node(&volume, "base", |base| volume.clone_out_of_sight(&[base], Some(&terms))).unwrap()[0];
    let spare = copy();
    (0..100).for_each(|name| volume.write_file(format!("base/{name}"), &noise(name, 100 * KIB)).unwrap());
    let model = copy();
    cram(&volume, "filler");
    assert!(!fits(volume.renew(spare, model)));
    volume.remove_tree("filler").unwrap();
    volume.reclaim().unwrap();
    assert_eq!(volume.renew(spare, model).unwrap().unwrap().copied.len(), 100);
}
