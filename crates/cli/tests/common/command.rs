//! Running commands and judging how they end.

use std::path::Path;
use std::process::{Command, Output};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_pandofs");

/// This build's `pandofs`, with arguments of any types that name an `OsStr`.
macro_rules! pandofs {
    ($($argument:expr),* $(,)?) => {{
        let mut command = std::process::Command::new($crate::common::PROGRAM);
        $(command.arg(&$argument);)*
        command
    }};
}
pub(crate) use pandofs;

pub(crate) trait Run {
    /// Asserts the exit status.
    fn exits(&mut self, status: i32) -> Output;

    /// Returns standard output.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        String::from_utf8_lossy(&self.exits(0).stdout).into_owned()
    }

    /// Returns standard error.
    #[track_caller]
    fn fails(&mut self, status: i32) -> String {
        String::from_utf8_lossy(&self.exits(status).stderr).into_owned()
    }

    #[track_caller]
    fn json(&mut self) -> serde_json::Value {
        self.json_with_status(0)
    }

    /// Returns the report on standard output, which must be one object on one line.
    #[track_caller]
    fn json_with_status(&mut self, status: i32) -> serde_json::Value {
        let text = String::from_utf8(self.exits(status).stdout).unwrap();
        assert!(text.starts_with('{') && text.ends_with("}\n") && text.lines().count() == 1, "{text}");
        serde_json::from_str(&text).unwrap()
    }
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Output {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let command = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        let tail = |bytes: &[u8]| String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(4000)..]).into_owned();
        assert_eq!(output.status.code(), Some(status), "{command}\n{}{}", tail(&output.stdout), tail(&output.stderr));
        output
    }
}

/// A strict bash script, with this build's `pandofs` first on the path.
pub(crate) fn shell_command(directory: impl AsRef<Path>, script: &str) -> Command {
    let programs = Path::new(PROGRAM).parent().unwrap().display();
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]).current_dir(directory);
    command.env("PATH", format!("{programs}:{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap()));
    command
}

/// Runs a script that must succeed, and returns its standard output.
#[track_caller]
pub(crate) fn shell(directory: impl AsRef<Path>, script: &str) -> String {
    shell_command(directory, script).succeeds()
}
