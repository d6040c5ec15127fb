//! The same files, created by one process and by several.

use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::Result;

use super::{Trial, small};
use crate::system;

const FILES: u64 = 64_000;
const FILE_BYTES: usize = 8192;

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let program = std::env::current_exe()?;
    for processes in [1, 4, 16] {
        trial.subject.format()?;
        let files = trial.scaled(FILES).div_ceil(processes);
        let directories: Vec<_> = (0..processes).map(|number| trial.subject.root.join(number.to_string())).collect();
        let create = |directory: &Path| {
            system::output_of(Command::new(&program).arg("fs-job").arg(directory).arg(files.to_string()), &[0])
        };
        trial.warm(&format!("create-by-{processes}"), |_| {
            thread::scope(|scope| {
                let waiters: Vec<_> = directories.iter().map(|directory| scope.spawn(|| create(directory))).collect();
                waiters.into_iter().try_for_each(|waiter| waiter.join().expect("waiting does not panic").map(drop))
            })
        })?;
        trial.restate_as_rate(files * processes);
        directories.iter().try_for_each(|directory| small::check(directory, files, FILE_BYTES))?;
    }
    Ok(())
}

/// One of the processes.
pub fn serve(directory: &Path, files: u64) -> Result<()> {
    small::create(directory, files, FILE_BYTES)
}
