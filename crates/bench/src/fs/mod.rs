//! The `fs` command: the file system beside those of the kernel.

mod checkout;
mod disk;
mod report;
mod shell;
mod subject;
mod trial;
pub mod workloads;

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::system::{self, chosen, name};
use disk::{Disk, Speed};
use report::{Report, Sample};
use subject::{Kind, Subject};
use trial::Trial;
use workloads::Workload;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these file systems
    #[arg(long, value_delimiter = ',')]
    file_systems: Vec<Kind>,
    /// Only these workloads
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Only these disks
    #[arg(long, value_delimiter = ',')]
    disks: Vec<Speed>,
    /// Multiplies the size of every workload but the source tree
    #[arg(long, default_value = "1", value_parser = system::parse_scale)]
    scale: f64,
    /// How many times to run everything; the figures are medians
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// How long the sustained writes go on
    #[arg(long, default_value = "60", value_parser = clap::value_parser!(u64).range(1..))]
    sustain_seconds: u64,
    /// The source tree, as a tar file that is plain or compressed with xz
    #[arg(long, default_value = "/usr/src/linux-source-6.1.tar.xz")]
    source: PathBuf,
    /// Where to keep the built checkout of the `jobs` workload, as a tar file; it is made if it is missing
    #[arg(long)]
    checkout: Option<PathBuf>,
    /// The program to measure; by default a release build of this repository is made
    #[arg(long, env = "PANDOFS")]
    pandofs: Option<PathBuf>,
    /// Where the disk's backing file is made
    #[arg(long, default_value = "/var/tmp")]
    directory: PathBuf,
    /// A directory to write the full report and the plots to
    #[arg(long)]
    output: Option<PathBuf>,
    /// Prints JSON, and sends the tables to standard error
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (kinds, workloads) = (chosen(&arguments.file_systems), chosen(&arguments.workloads));
    check_tools(&kinds, &workloads)?;
    arguments.output.as_ref().map(std::fs::create_dir_all).transpose()?;
    let pandofs = match &arguments.pandofs {
        // Jobs run it from another directory.
        Some(given) if given.components().count() > 1 => std::path::absolute(given)?,
        None if kinds.contains(&Kind::Pandofs) => build_pandofs()?,
        name => name.clone().unwrap_or_default(),
    };
    let scratch = system::scratch_directory(&arguments.directory)?;
    let [backing, source, root] = ["disk", "source.tar", "mount"].map(|name| scratch.path().join(name));
    let needs_source = workloads.iter().any(|workload| workload.needs_source());
    let source_bytes = if needs_source { decompress(&arguments.source, &source)? } else { 0 };
    let checkout = arguments.checkout.clone().unwrap_or_else(|| scratch.path().join("checkout.tar"));
    if workloads.contains(&Workload::Jobs) && !checkout.exists() {
        checkout::pack(&source, &checkout, scratch.path())?;
    }
    disk::make_backing(&backing, 1024 + ((8192.0 * arguments.scale) as u64).max((4 * source_bytes) >> 20))?;
    std::fs::create_dir(&root)?;

    let speeds = chosen(&arguments.disks);
    let mut report = Report { disks: speeds.iter().copied().map(name).collect(), samples: Vec::new() };
    let (mut answers, mut failures) = (HashMap::new(), Vec::new());
    for speed in speeds {
        let disk = Disk::attach(&backing, speed)?;
        // The file systems take turns, so that a slow spell of the machine falls on all of them.
        let turns = (0..arguments.runs).flat_map(|_| &workloads);
        let turns = turns.flat_map(|&workload| kinds.iter().map(move |&kind| (workload, kind)));
        for (workload, kind) in turns.filter(|&(workload, kind)| workload.suits(kind)) {
            let (label, start) = (format!("{} disk: {}: {}", name(speed), name(workload), name(kind)), Instant::now());
            let mut trial = Trial {
                subject: Subject::new(kind, &disk, root.clone(), &pandofs),
                scale: arguments.scale,
                sustain: Duration::from_secs(arguments.sustain_seconds),
                source: &source,
                checkout: &checkout,
                filled_bytes: 0,
                scratch: scratch.path(),
                answers: &mut answers,
                figures: Vec::new(),
            };
            let outcome = trial.subject.format().and_then(|()| workload.run(&mut trial));
            system::check_interrupt()?;
            match outcome.and(trial.subject.unmount()) {
                Ok(()) => {
                    eprintln!("{label}: done in {:.1} s", start.elapsed().as_secs_f64());
                    let sample = |figure| Sample { disk: name(speed), file_system: name(kind), figure };
                    report.samples.extend(trial.figures.into_iter().map(sample));
                }
                Err(error) => {
                    eprintln!("{label}: {error:#}");
                    failures.push(label);
                }
            }
            arguments.output.as_ref().map(|output| report.save(output, arguments.scale)).transpose()?;
        }
    }

    if arguments.json {
        eprint!("{}", report.tables());
        println!("{:#}", report.to_json());
    } else {
        print!("{}", report.tables());
    }
    ensure!(failures.is_empty(), "these failed, and have no figures: {}", failures.join("; "));
    Ok(())
}

/// Prints the tables of saved runs as one, and draws their plots.
pub fn join_reports(reports: &[PathBuf], output: &Path) -> Result<()> {
    let report = Report::load(reports)?;
    print!("{}", report.tables());
    std::fs::create_dir_all(output)?;
    report.draw(output)
}

fn check_tools(kinds: &[Kind], workloads: &[Workload]) -> Result<()> {
    ensure!(system::run!("id", "-u")?.trim() == "0", "making loop devices needs root");
    let mut tools = vec![("losetup", "mount"), ("wipefs", "util-linux"), ("xz", "xz-utils")];
    tools.extend(kinds.iter().filter_map(|kind| kind.maker()));
    tools.extend(workloads.iter().flat_map(|workload| workload.tools()));
    let path = std::env::var_os("PATH").unwrap_or_default();
    tools.retain(|(program, _)| !std::env::split_paths(&path).any(|directory| directory.join(program).exists()));
    tools.dedup();
    let packages: Vec<_> = tools.into_iter().map(|(_, package)| package).collect();
    ensure!(packages.is_empty(), "programs are missing; on Debian, apt-get install {}", packages.join(" "));
    Ok(())
}

fn build_pandofs() -> Result<PathBuf> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--package", "pandofs", "--target-dir", "target"]).current_dir(&repository);
    ensure!(cargo.status().is_ok_and(|status| status.success()), "cannot build pandofs; name one with --pandofs");
    Ok(repository.join("target/release/pandofs"))
}

/// Returns the size of the plain file.
fn decompress(source: &Path, plain: &Path) -> Result<u64> {
    let mut xz = Command::new("xz");
    xz.args(["--decompress", "--stdout", "--force", "--threads=0", "--"]).arg(source).stdout(File::create(plain)?);
    system::output_of(&mut xz, &[0]).context("no source tree; apt-get install linux-source-6.1, or give --source")?;
    File::open(plain)?.sync_all()?;
    Ok(plain.metadata()?.len())
}
