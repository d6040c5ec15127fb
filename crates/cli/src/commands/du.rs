//! `pandofs du`.

use std::path::PathBuf;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{About, Result};
use crate::output::{SpelledPath, print_json, print_table, shown};
use crate::place::{Address, Place, outermost};
use crate::progress::Meter;
use crate::size::Size;

const EXAMPLES: &str = "\
Examples:
  pandofs du work/experiment
  pandofs du --json work/snapshots/*";

/// Show how large trees look, and what removing them would free
///
/// APPARENT is the sum of the files' lengths. EXCLUSIVE is the space that nothing outside the tree shares. The total
/// is what removing all the paths together would free, which can be far more than the sum.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Files or directories, all in one volume
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Row<'a> {
    path: SpelledPath,
    #[serde(flatten)]
    usage: &'a Usage,
}

#[derive(Serialize)]
struct Listing<'a> {
    paths: Vec<Row<'a>>,
    total: &'a Usage,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let places = arguments.paths.iter().map(|path| Place::original(path)).collect::<Result<Vec<_>>>()?;
    let measure = Measure { trees: places[0].addresses_of(&places)? };
    let (each, total) = places[0].connect(Access::Read)?.watch(&measure, &Meter::count("Measuring", "trees"))?;
    let named = arguments.paths.iter().zip(&each);
    if arguments.json {
        let paths = named.map(|(path, usage)| Row { path: SpelledPath::new(path), usage }).collect();
        return print_json(&Listing { paths, total: &total });
    }
    let cells = |name: String, usage: &Usage| {
        [Size(usage.apparent_bytes).to_string(), Size(usage.exclusive_bytes).to_string(), usage.files.to_string(), name]
    };
    let mut rows: Vec<_> = named.map(|(path, usage)| cells(shown(path), usage)).collect();
    if rows.len() > 1 {
        rows.push(cells("total".into(), &total));
    }
    print_table(["APPARENT", "EXCLUSIVE", "FILES", "PATH"], &[0, 1, 2], &rows)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Measure {
    trees: Vec<Address>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Usage {
    apparent_bytes: u64,
    exclusive_bytes: u64,
    files: u64,
    directories: u64,
}

impl Operation for Measure {
    const NAME: &str = "du";
    /// For each tree, and for all together.
    type Report = (Vec<Usage>, Usage);

    fn run(self, context: &mut Context) -> Result<Self::Report> {
        // A store through a mapping changes no length, so none is written back.
        context.volume.seal()?;
        let (view, paths) = context.observe(&Vec::from_iter(&self.trees))?;
        context.progress.set_total(self.trees.len() as u64);
        let mut measured = Vec::new();
        for (path, address) in paths.into_iter().zip(&self.trees) {
            let usage = view.tree(&path).and_then(|tree| tree.usage()).about(address)?;
            let exclusive_bytes = view.exclusive_bytes(&[&path]).about(address)?;
            let (apparent_bytes, files, directories) = (usage.apparent_bytes, usage.files, usage.directories);
            measured.push((path, Usage { apparent_bytes, exclusive_bytes, files, directories }));
            context.progress.add(1);
        }

        // A tree inside another counts once.
        let outermost = outermost(measured.clone());
        let exclusive_bytes = match &outermost[..] {
            [(_, only)] => only.exclusive_bytes,
            _ => view.exclusive_bytes(&outermost.iter().map(|(path, _)| path).collect::<Vec<_>>())?,
        };
        let mut total = Usage { exclusive_bytes, ..Usage::default() };
        for (_, usage) in outermost {
            total.apparent_bytes = total.apparent_bytes.saturating_add(usage.apparent_bytes);
            total.files += usage.files;
            total.directories += usage.directories;
        }
        Ok((measured.into_iter().map(|(_, usage)| usage).collect(), total))
    }
}
