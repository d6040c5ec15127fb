//! A shell that stays alive between commands, so that the steps of one job can be timed one by one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Begins the line that follows a command's output, and that holds its exit status.
const STATUS_MARK: &str = "pandofs-bench-status=";

/// Dropping it ends the shell, and waits for that.
pub struct Shell {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    /// `command` must start a shell that reads its standard input.
    pub fn start(command: &mut Command) -> Result<Self> {
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.with_context(|| format!("cannot run {command:?}"))?;
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, output })
    }

    /// Runs one line of shell, and returns what it printed.
    pub fn call(&mut self, line: &str) -> Result<String> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{{ {line}; }} </dev/null; echo {STATUS_MARK}$?\n").as_bytes())?;
        let mut printed = String::new();
        while self.output.read_line(&mut printed)? > 0 {
            if let Some((printed, status)) = printed.split_once(STATUS_MARK) {
                ensure!(status.trim() == "0", "`{line}` ended with status {}", status.trim());
                return Ok(printed.to_owned());
            }
        }
        bail!("the shell ended during `{line}`")
    }

    /// Like dropping it, but fails unless the shell ends well.
    pub fn finish(mut self) -> Result<()> {
        let status = self.process.wait()?;
        ensure!(status.success(), "the shell ended with {status}");
        Ok(())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // `wait` closes the shell's input first.
        crate::system::warn_on(self.process.wait().context("cannot wait for the shell"));
    }
}
