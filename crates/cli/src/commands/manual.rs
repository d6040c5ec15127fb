//! `pandofs manual`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::CommandLine;
use crate::failure::{About, Result};
use crate::output::shown;
use crate::system_helpers;

const EXAMPLES: &str = "\
Examples:
  pandofs manual ~/.local/share/man && man pandofs-clone";

/// Write the man pages
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The directory to make man1 and man8 in
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(Arguments { directory }: Arguments) -> Result<()> {
    let mut command = CommandLine::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, "1", &directory)?;
    system_helpers::commands().iter().try_for_each(|helper| write_pages(helper, "8", &directory))
}

fn write_pages(command: &Command, section: &str, root: &Path) -> Result<()> {
    let man = Man::new(command.clone()).section(section).source(concat!("pandofs ", env!("CARGO_PKG_VERSION")));
    let directory = root.join(format!("man{section}"));
    let path = directory.join(man.get_filename());
    let page = render(&man, command)?;
    fs::create_dir_all(&directory).and_then(|()| fs::write(&path, page)).about(shown(&path))?;
    command.get_subcommands().try_for_each(|command| write_pages(command, section, root))
}

fn render(man: &Man, command: &Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    render_after_help(&command.get_after_help().map(ToString::to_string).unwrap_or_default(), &mut page)?;
    Ok(page)
}

/// A paragraph that starts with a heading becomes a section whose layout is kept, as examples and tables need.
fn render_after_help(text: &str, page: &mut impl Write) -> io::Result<()> {
    let mut roff = Roff::new();
    for paragraph in text.split("\n\n").filter(|paragraph| !paragraph.is_empty()) {
        match paragraph.split_once(":\n").filter(|(heading, _)| !heading.contains('\n')) {
            Some((heading, body)) => {
                roff.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
                body.lines().for_each(|line| _ = roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]));
                roff.control("fi", [])
            }
            None => roff.control("SH", ["NOTES"]).text([roman(paragraph)]),
        };
    }
    roff.to_writer(page)
}
