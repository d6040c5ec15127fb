//! `pandofs export`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use pandofs_archive::{Compression, Error, Summary, Target};
use pandofs_volume::Access;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{archive_failure, require_outside_images};
use crate::call::{Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::output::{note, output_failure, print_json, shown};
use crate::place::{Address, Place};
use crate::progress::Meter;
use crate::{image, standard_streams};

const EXAMPLES: &str = "\
Examples:
  pandofs export /mnt/work/linux linux.tar.zst
  pandofs export work.img:/project ~/project
  pandofs export /mnt/work/srv - | ssh host tar -C /srv -x";

/// Copy a tree, as it is at one moment, to a directory or a tar file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// What to export: a path in a mount, or IMAGE:/path
    tree: PathBuf,
    /// A tar file (*.tar, *.tar.gz, *.tar.zst, *.tar.xz), - for standard output, or else a new or empty directory
    target: PathBuf,
    /// What to write, whatever TARGET is called
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Overwrite an existing tar file, once the new one is whole
    #[arg(long, alias = "force")]
    replace: bool,
    /// Print what was exported, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "dir")]
    Directory,
    Tar,
    #[value(name = "tar.gz", aliases = ["tgz", "gzip", "gz"])]
    Gzip,
    #[value(name = "tar.zst", aliases = ["zstd", "zst"])]
    Zstd,
    #[value(name = "tar.xz", alias = "xz")]
    Xz,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let tree = Place::followed(&arguments.tree)?;
    if tree.image().is_some_and(|image| image::is_same(&image, &arguments.target)) {
        let refusal = Failure::usage("it is the volume's own image").advice("choose another name");
        return Err(refusal.about(shown(&arguments.target)));
    }
    require_outside_images(&arguments.target)?;
    let target = open(&arguments)?;
    let connection = tree.connect(Access::Read)?;
    let export = Export { tree: tree.address(), wants_total: io::stderr().is_terminal() };
    let (Summary { entries, data_bytes, .. }, warnings) =
        connection.stream(&export, &Meter::bytes("Exporting"), |_, output| {
            target.receive(output).map_err(|error| match error {
                Error::File { cause, .. } if cause.kind() == io::ErrorKind::BrokenPipe => output_failure(cause),
                error => archive_failure(error, &shown(&arguments.tree)),
            })
        })?;
    connection.close()?;
    warnings.iter().for_each(|warning| note(format_args!("{}: {warning}", shown(&arguments.target))));
    if arguments.json {
        print_json(&json!({ "entries": entries, "data_bytes": data_bytes, "warnings": warnings }))?;
    }
    Ok(())
}

fn open(arguments: &Arguments) -> Result<Target> {
    let path = &arguments.target;
    let is_output = path == Path::new("-") || path == Path::new("/dev/stdout");
    let compression = match arguments.format {
        Some(Format::Directory) => None,
        Some(Format::Tar) => Some(Compression::None),
        Some(Format::Gzip) => Some(Compression::Gzip),
        Some(Format::Zstd) => Some(Compression::Zstd),
        Some(Format::Xz) => Some(Compression::Xz),
        None => compression_by_name(path, is_output)?,
    };
    let opened = match compression {
        _ if is_output => return standard_output(compression, arguments.json),
        None => Target::directory(path),
        Some(compression) => Target::tar(path, compression, arguments.replace),
    };
    opened.map_err(|error| match error {
        Error::File { cause, .. } if cause.kind() == io::ErrorKind::AlreadyExists => {
            let advice =
                if compression.is_some() { "choose another name, or pass --replace" } else { "name a new directory" };
            Failure::new(cause).advice(advice).about(shown(path))
        }
        error => archive_failure(error, &shown(path)),
    })
}

/// `None` stands for a directory.
fn compression_by_name(path: &Path, is_output: bool) -> Result<Option<Compression>> {
    let is_stream = is_output || fs::metadata(path).is_ok_and(|status| Target::is_stream(&status));
    let compression = Compression::from_name(path).or(is_stream.then_some(Compression::None));
    let name = path.to_string_lossy().to_ascii_lowercase();
    let is_other_archive =
        [".bz2", ".tbz2", ".lz4", ".zip", ".gz", ".zst", ".xz"].iter().any(|end| name.ends_with(end));
    if compression.is_none() && is_other_archive {
        let advice = "end it in .tar, .tar.gz, .tar.zst or .tar.xz, or pass --format";
        return Err(Failure::usage("the name suggests a format that export does not write")
            .advice(advice)
            .about(shown(path)));
    }
    Ok(compression)
}

fn standard_output(compression: Option<Compression>, json: bool) -> Result<Target> {
    match compression {
        None => Err(Failure::usage("a directory cannot go to standard output").advice("name a new directory")),
        _ if json => {
            Err(Failure::usage("the archive and the JSON cannot share standard output").advice("name a tar file"))
        }
        Some(compression) => {
            Ok(Target::open_tar(standard_streams::output()?, Path::new("standard output"), compression))
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Export {
    tree: Address,
    /// The total costs a pass over the metadata, which is wasted if no progress is drawn.
    wants_total: bool,
}

impl Operation for Export {
    const NAME: &str = "export";
    type Report = Summary;

    fn run(self, context: &mut Context) -> Result<Summary> {
        context.write_back(&[context.node(&self.tree)?])?;
        let (view, path) = context.observe_one(&self.tree)?;
        let tree = view.tree(&path).about(&self.tree)?;
        let progress = context.progress;
        if self.wants_total {
            // If there is damage, the export itself will meet it and can say where.
            progress.set_total(tree.usage().map_or(0, |usage| usage.apparent_bytes));
        }
        let name = Path::new(path.file_name().unwrap_or_default());
        pandofs_archive::export(&tree, name, &mut context.output, &|bytes| progress.add(bytes)).about(&self.tree)
    }
}
