//! `pandofs import`.

use std::path::{Path, PathBuf};

use pandofs_archive::{Error, Plan, Summary};
use pandofs_volume::{Access, Caller, Error as VolumeError};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{archive_failure, require_outside_images, source};
use crate::call::{Context, Operation};
use crate::commands::destination;
use crate::failure::{About, Result};
use crate::output::{note, print_json, shown};
use crate::place::{Address, Place};
use crate::progress::Meter;

const EXAMPLES: &str = "\
Examples:
  pandofs import linux-6.1.tar.xz /mnt/work/linux
  pandofs import ~/project work.img:/project
  ssh host tar -C /srv -c . | pandofs import - /mnt/work/srv
  pandofs import --read-only oci:layout:bookworm /mnt/work/images/debian
  docker save debian:bookworm | pandofs import docker-archive:- /mnt/work/debian";

/// Make a tree from a directory, a tar file or a container image, all or nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A directory, a tar file (plain, gzip, zstd or xz), - for standard input, or an image: oci:LAYOUT[:TAG],
    /// oci-archive:FILE[:TAG] or docker-archive:FILE[:TAG], where FILE may be - too
    source: PathBuf,
    /// The new tree: a path in a mount, or IMAGE:/path. It may be an empty directory
    tree: PathBuf,
    /// Swap out what is at TREE, atomically
    #[arg(long)]
    replace: bool,
    /// Make TREE a snapshot
    #[arg(long)]
    read_only: bool,
    /// Make everything yours, and clear setuid and setgid bits where that changes the owner
    #[arg(long)]
    no_same_owner: bool,
    /// Do not keep an image's layers in the volume's /.oci-layers for other images to share
    #[arg(long)]
    no_keep_layers: bool,
    /// Print what was imported, as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let source_name =
        if arguments.source == Path::new("-") { "standard input".into() } else { shown(&arguments.source) };
    require_outside_images(&arguments.source)?;
    // Opening an archive can take long, and can use up a pipe.
    let tree = Place::target(&arguments.tree)?;
    let source = source::open(&arguments.source, &source_name)?;
    let mut settings = pandofs_archive::Import::default();
    settings.replace = arguments.replace;
    settings.read_only = arguments.read_only;
    let Caller { uid, gid, .. } = Caller::current();
    settings.importer = Some((uid, gid));
    settings.owner = settings.importer.filter(|_| arguments.no_same_owner);
    settings.discard_layers = arguments.no_keep_layers;
    let import = Import { tree: tree.address(), source_name, plan: source.plan(), settings };

    let connection = tree.connect(Access::Write)?;
    let meter = Meter::bytes("Importing");
    meter.set_total(source.size_bytes().unwrap_or(0));
    let (summary, ()) = connection.stream(&import, &meter, |input, replies| {
        source
            .send(input, replies, &|bytes| meter.add(bytes))
            .map_err(|error| archive_failure(error, &import.source_name))
    })?;
    drop(meter);
    connection.close()?;

    let Summary { entries, data_bytes, reused_layers, warnings, .. } = summary;
    warnings.iter().for_each(|warning| note(format_args!("{}: {warning}", import.source_name)));
    if arguments.json {
        print_json(
            &json!({ "entries": entries, "data_bytes": data_bytes, "reused_layers": reused_layers, "warnings": warnings }),
        )?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Import {
    tree: Address,
    source_name: String,
    plan: Plan,
    settings: pandofs_archive::Import,
}

impl Operation for Import {
    const NAME: &str = "import";
    type Report = Summary;

    fn run(self, context: &mut Context) -> Result<Summary> {
        let (site, tree) = (context.site, &self.tree);
        destination::require_directory(site, tree)?;
        destination::fill(site, (tree, self.settings.replace), &mut context.input, |input| {
            let received = self.settings.receive(&self.plan, input, &mut context.output, site.volume, &tree.path());
            received.map_err(|error| match error {
                Error::Volume { source: VolumeError::Exists, .. } => destination::taken(),
                error => archive_failure(error, &self.source_name),
            })
        })
        .about(tree)
    }
}
