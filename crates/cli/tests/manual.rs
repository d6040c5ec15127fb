//! The manual tells the truth: its examples are run.

use std::fs;

use crate::common::*;

fn page(name: &str) -> String {
    fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// All the `console` blocks of the page form one session. Lines that start with `$` are typed, and the others must be
/// what they print.
fn replay(name: &str) {
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    let page = page(name);
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let transcript: String = blocks.collect();
    let mut script =
        "exec 2>&1; set +e; trap 'cd \"$START\"; pandofs unmount work 2> /dev/null || true' EXIT\n".to_owned();
    for command in transcript.lines().filter_map(|line| line.strip_prefix("$ ")) {
        script += &format!("cat <<'TYPED'\n$ {command}\nTYPED\n{command}\n");
    }
    let mut session = shell_command(mount.outside(""), &script);
    session.env("START", mount.outside("")).env("LC_ALL", "C").env("GIT_CONFIG_GLOBAL", "/dev/null");
    assert_eq!(session.succeeds(), transcript);
}

#[test]
fn the_examples_of_a_first_session_work() {
    replay("start.md");
}

#[test]
fn the_examples_of_clones_and_snapshots_work() {
    replay("clones.md");
}

#[test]
fn the_examples_of_jobs_and_branches_work() {
    replay("jobs.md");
}

#[test]
fn the_examples_of_running_unattended_work() {
    replay("operating.md");
}

#[test]
fn every_command_and_option_is_in_the_reference() {
    let (reference, help) = (page("commands.md"), pandofs!("--help").succeeds());
    let listing = help.split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
    for command in listing.lines().filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help") {
        let row = reference.lines().find(|line| line.starts_with(&format!("| `{command}")));
        let row = row.unwrap_or_else(|| panic!("`{command}` has no row"));
        let help = pandofs!(command, "-h").succeeds();
        let options = help.split_once("\nOptions:\n").unwrap().1.split("\n\n").next().unwrap();
        let names = options.lines().filter_map(|line| line.split_whitespace().take(2).find(|it| it.starts_with("--")));
        for name in names.filter(|&name| name != "--help") {
            // A command with a page of its own has its options there.
            assert!(reference.contains(name) || row.contains(".md"), "{command} {name}");
        }
    }
}
