//! `pandofs completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::CommandLine;
use crate::failure::Result;
use crate::output::output_failure;

const EXAMPLES: &str = "\
Examples:
  source <(pandofs completions bash)
  pandofs completions fish > ~/.config/fish/completions/pandofs.fish";

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut CommandLine::command(), "pandofs", &mut script);
    io::stdout().write_all(&script).map_err(output_failure)
}
