//! What the tests share: volumes that clean up after themselves, and ways to run commands and compare trees.

mod command;
mod fingerprint;
mod json;
mod namespace;
mod volumes;

pub(crate) use command::{PROGRAM, Run, pandofs, shell, shell_command};
pub(crate) use fingerprint::fingerprint;
pub(crate) use json::assert_form;
pub(crate) use namespace::{AS_USER, isolated};
pub(crate) use volumes::{Image, Mounted, can_mount};

/// Bytes that do not compress.
pub(crate) fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Asserts that a message holds each of `parts`.
#[track_caller]
pub(crate) fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether the kernel is at least this release. If not, it says that the test, or its rest, is skipped.
pub(crate) fn has_linux(major: u32, minor: u32) -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let numbers =
        release.split(|letter: char| !letter.is_ascii_digit()).take(2).map(|number| number.parse::<u32>().unwrap());
    let is_new_enough = numbers.ge([major, minor]);
    if !is_new_enough {
        skip(&format!("it needs Linux {major}.{minor}"));
    }
    is_new_enough
}

/// Says that a test cannot run here. It writes past the test runner, which hides what passing tests print.
pub(crate) fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped {test}: {reason}\n").as_bytes()).unwrap();
}
