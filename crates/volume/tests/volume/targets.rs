//! Merges into several trees, with exclusions and resets, compared with a model that notes when each file was merged.

use std::path::Path;

use fastrand::Rng;
use pandofs_volume::{BranchTerms, MergeOptions, Merged, NodePath, Occupants, Volume};

use crate::support::*;

const FILES: [&str; 6] = ["x", "y", "d/x", "d/y", "d/e/x", "e/z"];
/// The first is the branch's source.
const TARGETS: [&str; 3] = ["source", "one", "other"];

/// The step at which a file was written, if it exists.
type Version = Option<u32>;

/// One file in one target.
#[derive(Clone, Copy, Default)]
struct Received {
    held: Version,
    /// What the branch had at the last merge that included the file, and the step of that merge.
    start: Version,
    step: u32,
}

#[derive(Clone, Copy, Default)]
struct File {
    in_branch: Version,
    targets: [Received; TARGETS.len()],
}

impl File {
    fn merge(&mut self, target: usize, step: u32) {
        let old = self.targets[target];
        let held = if self.in_branch == old.start { old.held } else { self.in_branch };
        self.targets[target] = Received { held, start: self.in_branch, step };
    }

    fn reset(&mut self) {
        let source = self.targets[0];
        self.in_branch = source.start;
        self.targets.iter_mut().filter(|it| it.step > source.step).for_each(|it| it.start = source.start);
    }
}

fn version(volume: &Volume, tree: &str, file: &str) -> Version {
    volume.read_file(format!("{tree}/{file}")).ok().map(|bytes| u32::from_le_bytes(bytes.try_into().unwrap()))
}

fn write(volume: &Volume, path: &str, step: u32) -> Version {
    volume.create_directories(Path::new(path).parent().unwrap()).unwrap();
    volume.write_file(path, &step.to_le_bytes()).unwrap();
    Some(step)
}

fn merge(volume: &Volume, target: usize, is_excluded: Option<&dyn Fn(&Path) -> bool>) {
    let options = MergeOptions { force: true, is_excluded, is_into_other: target > 0, ..MergeOptions::default() };
    let merge = |branch| with_node(volume, TARGETS[target], |it| volume.merge((branch, it), options, Occupants::NONE));
    assert!(matches!(with_node(volume, "branch", merge), Ok(Merged::Done(_))));
}

fn run(seed: u64) {
    let (mut random, mut files, (_, volume)) = (Rng::with_seed(seed), [File::default(); 6], new_volume(64 * MIB));
    volume.create_directories("source").unwrap();
    for (name, file) in FILES.iter().zip(&mut files).filter(|_| random.u8(..3) == 0) {
        file.in_branch = write(&volume, &format!("source/{name}"), 0);
        file.targets.fill(Received { held: file.in_branch, start: file.in_branch, step: 0 });
    }
    TARGETS[1..].iter().for_each(|name| _ = volume.clone_tree("source", name, CLONE).unwrap());
    volume.branch(&[["source", "branch"].map(NodePath::from_root).into()], &BranchTerms::default()).unwrap();

    for step in 1..50 {
        let chosen = random.usize(..FILES.len());
        let path = format!("branch/{}", FILES[chosen]);
        match random.u8(..10) {
            0..=2 => files[chosen].in_branch = write(&volume, &path, step),
            3 => assert_eq!(unlink(&volume, &path).is_ok(), files[chosen].in_branch.take().is_some()),
            4 | 5 => {
                with_node(&volume, "branch", |branch| volume.reset(branch, None, Occupants::NONE)).unwrap();
                files.iter_mut().for_each(File::reset);
            }
            _ => {
                let (target, excluded) = (random.usize(..TARGETS.len()), ["x", "y", "d", "e"].get(random.usize(..7)));
                let is_excluded = |path: &Path| excluded.is_some_and(|name| path.ends_with(name));
                merge(&volume, target, excluded.map(|_| &is_excluded as _));
                let is_merged = |name: &str| !Path::new(name).ancestors().any(is_excluded);
                FILES.iter().zip(&mut files).filter(|it| is_merged(it.0)).for_each(|it| it.1.merge(target, step));
            }
        }
        for (name, file) in FILES.iter().zip(&files) {
            let found = (version(&volume, "branch", name), TARGETS.map(|target| version(&volume, target, name)));
            assert_eq!(found, (file.in_branch, file.targets.map(|it| it.held)), "{name} after step {step}");
        }
    }
    assert_clean(&volume);
    assert_space_returns(&volume, MIB);
}

#[test]
fn each_target_gets_what_it_is_due_and_a_reset_takes_nothing_back() {
    for_seeds(0..60, run);
}

#[test]
#[ignore = "takes minutes"]
fn soak_merges_into_several_targets() {
    for_seeds(60..5000, run);
}
