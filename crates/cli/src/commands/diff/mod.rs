//! `pandofs diff`.

mod patch;

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pandofs_volume::{Access, Change, Kind, Tree};
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::output::{SpelledPath, output_failure, shown};
use crate::place::{Address, Place};
use crate::progress::Progress;

const EXAMPLES: &str = "\
Each line is A (added), D (removed) or M (changed), then the path inside the trees.

Examples:
  pandofs diff work/monday work/project
  pandofs diff --patch work/attempt > attempt.patch
  pandofs diff --quiet work/monday work/project || echo changed
  pandofs diff --json work.img:/monday work.img:/project";

/// Show what differs between two trees of a volume, or what a branch has changed
///
/// Between a clone and its origin, the time taken follows the changes and not the size of the trees. A change of
/// contents, kind, mode, owner, extended attributes or a file's modification time counts. The exit status is 0 if
/// nothing differs, 1 if anything does, and 2 if the trees could not be compared.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
    /// End each line with NUL, and do not escape names
    #[arg(short = 'z', long, group = "form")]
    null: bool,
    /// Print nothing, and stop at the first difference
    #[arg(short, long, group = "form")]
    quiet: bool,
    /// Print a unified diff of the files and symlinks, for `patch -p1` or `git apply`
    #[arg(long, group = "form", conflicts_with = "brief")]
    patch: bool,
    /// Ignore times
    #[arg(long)]
    contents: bool,
    /// Do not list what is inside added and removed directories
    #[arg(long)]
    brief: bool,
    /// The older tree; or alone, a branch to compare with its start
    #[arg(value_name = "A")]
    older: PathBuf,
    /// The newer tree
    #[arg(value_name = "B")]
    newer: Option<PathBuf>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let differs = compare(arguments).map_err(|failure| failure.status(2))?;
    if differs { Err(Failure::silent()) } else { Ok(()) }
}

fn compare(arguments: Arguments) -> Result<bool> {
    let (older, newer) =
        (Place::followed(&arguments.older)?, arguments.newer.as_deref().map(Place::followed).transpose()?);
    newer.iter().try_for_each(|newer| older.require_same_volume(newer))?;
    let form = match arguments {
        Arguments { json: true, .. } => Form::Json,
        Arguments { null: true, .. } => Form::Null,
        Arguments { quiet: true, .. } => Form::Quiet,
        Arguments { patch: true, .. } => Form::Patch,
        _ => Form::Lines,
    };
    let compare = Compare {
        older: older.address(),
        newer: newer.as_ref().map(Place::address),
        form,
        ignores_times: arguments.contents || arguments.patch,
        brief: arguments.brief,
    };
    let (differs, _) = older.connect(Access::Read)?.stream(&compare, &Progress::default(), |_, report| {
        let mut output = io::stdout().lock();
        io::copy(report, &mut output).and_then(|_| output.flush()).map_err(output_failure)
    })?;
    Ok(differs)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Form {
    Lines,
    Null,
    Json,
    Quiet,
    Patch,
}

/// Writes the report as it goes, since it can name millions of paths. It tells whether anything differs.
#[derive(Serialize, Deserialize)]
pub(super) struct Compare {
    older: Address,
    newer: Option<Address>,
    ignores_times: bool,
    form: Form,
    brief: bool,
}

impl Compare {
    fn trees(&self, context: &Context) -> Result<[Tree; 2]> {
        let older = context.hold(&self.older)?;
        let Some(newer) = &self.newer else {
            context.write_back(&[older.id])?;
            return context.volume.branch_trees(older.id).about(&self.older);
        };
        context.write_back(&[older.id, context.node(newer)?])?;
        let (view, paths) = context.observe(&[&self.older, newer])?;
        Ok([view.tree(&paths[0]).about(&self.older)?, view.tree(&paths[1]).about(newer)?])
    }
}

impl Operation for Compare {
    const NAME: &str = "diff";
    type Report = bool;

    fn run(self, context: &mut Context) -> Result<bool> {
        let [older, newer] = self.trees(context)?;
        let mut changes = older.diff(&newer)?;
        let mut output = BufWriter::with_capacity(64 << 10, &mut context.output);
        let mut differs = false;
        if self.form == Form::Json {
            output.write_all(br#"{"changes":["#)?;
        }
        while let Some(change) = changes.next().transpose()? {
            if !change.is_visible() || (self.ignores_times && change.is_only_of_times()) {
                continue;
            }
            if self.form == Form::Quiet {
                return Ok(true);
            }
            if self.form == Form::Json && differs {
                output.write_all(b",")?;
            }
            match self.form {
                Form::Patch => patch::write(&mut output, [&older, &newer], &change)?,
                form => write_change(&mut output, &change, form)?,
            }
            differs = true;
            let is_directory = |entry: &pandofs_volume::Entry| entry.attributes.kind == Kind::Directory;
            let [was, is] = [&change.before, &change.after].map(|entry| entry.as_ref().is_some_and(is_directory));
            if self.brief && was != is {
                changes.skip_children();
            }
        }
        if self.form == Form::Json {
            output.write_all(b"]}\n")?;
        }
        output.flush()?;
        Ok(differs)
    }
}

#[derive(Serialize)]
struct Record {
    change: &'static str,
    path: SpelledPath,
    kind: &'static str,
}

fn write_change(output: &mut impl Write, change: &Change, form: Form) -> io::Result<()> {
    let (letter, word, entry) = match (&change.before, &change.after) {
        (None, Some(entry)) => ('A', "added", entry),
        (Some(entry), None) => ('D', "removed", entry),
        (Some(_), Some(entry)) => ('M', "changed", entry),
        (None, None) => unreachable!("a change has at least one side"),
    };
    let path = if change.path.as_os_str().is_empty() { Path::new(".") } else { &change.path };
    let kind = entry.attributes.kind;
    let slash = if kind == Kind::Directory { "/" } else { "" };
    match form {
        Form::Lines => writeln!(output, "{letter} {}{slash}", shown(path)),
        Form::Null => {
            write!(output, "{letter} ")?;
            output.write_all(path.as_os_str().as_bytes())?;
            write!(output, "{slash}\0")
        }
        Form::Json => Ok(serde_json::to_writer(
            output,
            &Record { change: word, path: SpelledPath::new(path), kind: kind_name(kind) },
        )?),
        Form::Quiet | Form::Patch => Ok(()),
    }
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::File => "file",
        Kind::Directory => "directory",
        Kind::Symlink => "symlink",
        Kind::Fifo => "fifo",
        Kind::Socket => "socket",
        Kind::CharDevice => "character_device",
        Kind::BlockDevice => "block_device",
    }
}
