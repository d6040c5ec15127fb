//! `pandofs info`.

use std::path::PathBuf;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::Result;
use crate::output::{SpelledPath, counted, print, print_json, shown};
use crate::place::Place;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs info work
  pandofs info --json work.img";

/// Its servers do not say which release they are.
pub(super) const FIRST_RELEASE: &str = "0.1.0";

/// Describe a volume: its format, space, state and tree
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A directory of a mount, or an image
    #[arg(value_name = "DIR|IMAGE")]
    volume: PathBuf,
}

#[derive(Serialize)]
struct Report<'a> {
    image: SpelledPath,
    mount: Option<MountReport>,
    #[serde(flatten)]
    volume: &'a Description,
}

#[derive(Serialize)]
struct MountReport {
    directory: SpelledPath,
    read_only: bool,
    server_pid: u32,
    server_version: String,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let place = Place::volume(&arguments.volume)?;
    let (Answer { volume, release }, server_pid) = place.connect(Access::Read)?.call(&Describe)?;
    let mount = place.mount().map(|mount| MountReport {
        directory: SpelledPath::new(&mount.directory),
        read_only: mount.read_only || volume.failure.is_some(),
        server_pid,
        server_version: release,
    });
    let report = Report { image: SpelledPath::new(place.image().unwrap_or_default()), mount, volume: &volume };
    if arguments.json { print_json(&report) } else { print_text(&report) }
}

fn print_text(Report { image, mount, volume }: &Report) -> Result<()> {
    let Description { space, tree, .. } = volume;
    let state = match (&volume.failure, mount) {
        (Some(failure), _) => format!("read-only after a failure: {failure}"),
        (None, Some(MountReport { read_only: true, .. })) => "mounted read-only".into(),
        (None, Some(_)) => "mounted".into(),
        (None, None) => "not mounted".into(),
    };
    let server_version = mount.as_ref().map(|mount| mount.server_version.clone());
    let mount = mount.as_ref().map(|mount| format!("{}, served by process {}", mount.directory, mount.server_pid));
    let shape = format!(
        "height {}, {}, {}, {}",
        tree.height,
        counted(tree.nodes, "node", "nodes"),
        counted(tree.leaves, "leaf", "leaves"),
        counted(tree.runs, "run", "runs"),
    );
    let lines = [
        ("Image", Some(image.to_string())),
        ("State", Some(state)),
        ("Mount", mount),
        ("Server version", server_version),
        ("Identity", Some(volume.id.clone())),
        ("UUID", Some(volume.uuid.clone())),
        ("Label", volume.label.as_ref().map(shown)),
        ("Format version", Some(volume.format_version.to_string())),
        ("Compression", Some(volume.compression.clone())),
        ("Size", Some(Size(space.total_bytes).to_string())),
        ("Used", Some(Size(space.used_bytes).to_string())),
        ("Free", Some(Size(space.free_bytes).to_string())),
        ("Being reclaimed", Some(Size(space.reclaiming_bytes).to_string())),
        ("Tree", Some(shape)),
        ("Deepest path", Some(counted(tree.max_layers, "layer", "layers"))),
    ];
    lines.iter().try_for_each(|(label, value)| value.iter().try_for_each(|value| print(format!("{label:17}{value}"))))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Describe;

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    #[serde(flatten)]
    volume: Description,
    /// That of the program that has the volume open.
    #[serde(default = "first_release")]
    pub(super) release: String,
}

fn first_release() -> String {
    FIRST_RELEASE.into()
}

#[derive(Serialize, Deserialize)]
struct Description {
    id: String,
    /// A server of the first release gives none, and `restart` must understand its answer.
    #[serde(default)]
    uuid: String,
    label: Option<String>,
    format_version: u32,
    compression: String,
    /// Why the volume turned read-only, if it did.
    failure: Option<String>,
    space: Space,
    tree: Shape,
}

#[derive(Serialize, Deserialize)]
struct Space {
    total_bytes: u64,
    used_bytes: u64,
    free_bytes: u64,
    reclaiming_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Shape {
    height: u64,
    nodes: u64,
    leaves: u64,
    runs: u64,
    max_layers: u64,
}

impl Operation for Describe {
    const NAME: &str = "info";
    /// With the id of the process that has the volume open.
    type Report = (Answer, u32);

    fn run(self, context: &mut Context) -> Result<Self::Report> {
        let (info, space) = (context.volume.info(), context.volume.space());
        let description = Description {
            id: format!("{:032x}", info.id),
            uuid: super::label::uuid(info.id),
            label: Some(info.label).filter(|label| !label.is_empty()),
            format_version: info.format_version,
            compression: info.compression.to_string(),
            space: Space {
                total_bytes: space.total_bytes,
                used_bytes: space.used_bytes,
                free_bytes: space.free_bytes,
                reclaiming_bytes: info.reclaiming_bytes,
            },
            tree: Shape {
                height: info.height,
                nodes: info.nodes,
                leaves: info.leaves,
                runs: info.runs,
                max_layers: info.max_layers,
            },
            failure: info.failure.or_else(|| context.volume.migration_refusal().map(|refusal| refusal.to_string())),
        };
        Ok((Answer { volume: description, release: env!("CARGO_PKG_VERSION").into() }, std::process::id()))
    }
}
