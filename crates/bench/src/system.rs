//! Running programs, reading the kernel's counters, and stopping tidily.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns signals into errors, so that destructors remove the mounts, loop devices and control groups.
pub fn catch_interrupts() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Relaxed), "interrupted");
    Ok(())
}

/// Runs a program with arguments of mixed types, and gives what it printed.
macro_rules! run {
    ($program:expr $(, $argument:expr)* $(,)?) => {
        $crate::system::output_of(std::process::Command::new($program)$(.arg($argument))*, &[0])
    };
}
pub(crate) use run;

pub fn output_of(command: &mut Command, good_statuses: &[i32]) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {:?}; is it installed?", command.get_program()))?;
    let is_good = output.status.code().is_some_and(|status| good_statuses.contains(&status));
    ensure!(is_good, "{command:?} ended with {}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// For destructors, which cannot return a failure.
pub fn warn_on<T>(outcome: Result<T>) {
    if let Err(error) = outcome {
        eprintln!("warning: {error:#}");
    }
}

pub fn read(path: impl AsRef<Path>) -> Result<String> {
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.as_ref().display()))
}

pub fn write(path: impl AsRef<Path>, text: impl AsRef<str>) -> Result<()> {
    std::fs::write(&path, text.as_ref()).with_context(|| format!("cannot write {}", path.as_ref().display()))
}

/// The number after `label` in a file of labelled lines, such as `/proc/self/io`.
pub fn counter(path: impl AsRef<Path>, label: &str) -> Result<u64> {
    let text = read(path)?;
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(number.with_context(|| format!("the kernel does not report {label}"))?.parse()?)
}

pub fn scratch_directory(parent: &Path) -> Result<tempfile::TempDir> {
    let made = parent.canonicalize().and_then(|parent| tempfile::TempDir::with_prefix_in("pandofs-bench-", parent));
    made.with_context(|| format!("cannot make a directory in {}", parent.display()))
}

/// Writes to this much memory and frees it. A virtual machine may have returned idle memory to its host, and
/// whichever file system used it first would pay for fetching it back.
pub fn touch_memory(bytes: u64) {
    std::hint::black_box(vec![1u8; bytes as usize]);
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What a report needs to say about where it was made.
pub fn machine() -> Result<serde_json::Value> {
    let processors = read("/proc/cpuinfo")?;
    let processor = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    Ok(serde_json::json!({
        "processor": processor,
        "cores": cores(),
        "memory_bytes": counter("/proc/meminfo", "MemTotal:")? << 10,
        "kernel": read("/proc/sys/kernel/osrelease")?.trim(),
    }))
}

/// What the command line calls a value.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

/// The values that a filter names, in their usual order. An empty filter takes them all.
pub fn chosen<T: ValueEnum + PartialEq>(filter: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| filter.is_empty() || filter.contains(value)).cloned().collect()
}

pub fn parse_scale(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!((0.001..=100.0).contains(&scale), "it must be from 0.001 to 100");
    Ok(scale)
}
