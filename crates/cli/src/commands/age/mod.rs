//! `pandofs age`: aging a file system with a git history, a method from the research behind BetrFS.

mod history;
mod plot;
mod scan;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

use self::history::History;
pub(super) use self::scan::EmptyCache;
use self::scan::{Cost, Scanner};
use crate::failure::{About, Failure, Result};
use crate::output::{SpelledPath, note, print, print_json, print_table, shown};
use crate::progress::Meter;

const EXAMPLES: &str = "\
Examples:
  pandofs age ~/src/git /mnt/test/aging
  pandofs age --pulls 2000 --every 100 --output ext4 ~/src/linux /mnt/ext4/aging
  pandofs age --cold-command 'umount /mnt/test && mount /mnt/test' ~/src/git /mnt/test/aging";

/// Age any file system by replaying a git history, and plot what a cold scan costs
///
/// It pulls the history into DIR/aged one first-parent commit at a time. Now and then it copies that tree afresh and
/// times `grep -r` on both, with cold caches. A file system ages if the two costs part.
///
/// To make the caches cold it empties those of the whole machine, which needs root. It says so when it cannot.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Replay only the newest COUNT commits
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    pulls: u32,
    /// Measure after each COUNT pulls [default: ten times in all]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// A shell command that makes the caches cold, such as a remount
    #[arg(long, value_name = "COMMAND")]
    cold_command: Option<String>,
    /// Write NAME.json and NAME.svg
    #[arg(short, long, value_name = "NAME", default_value = "age")]
    output: PathBuf,
    /// Print the JSON too, in place of a table
    #[arg(long)]
    json: bool,
    /// A local git repository; it is only read
    repository: PathBuf,
    /// An empty or missing directory on the file system to age
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

#[derive(Serialize)]
struct Report {
    repository: SpelledPath,
    directory: SpelledPath,
    /// If false, the scans were served partly from memory.
    cold: bool,
    samples: Vec<Sample>,
}

#[derive(Serialize)]
struct Sample {
    pulls: usize,
    aged: Cost,
    clean: Cost,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let history = History::read(&arguments.repository, arguments.pulls)?;
    let [json_file, plot_file] = ["json", "svg"].map(|extension| arguments.output.with_added_extension(extension));
    let directory = empty_directory(&arguments.directory)?;
    let (aged, clean) = (directory.join("aged"), directory.join("clean"));
    let scanner = Scanner::new(&directory, arguments.cold_command);
    if !scanner.can_be_cold() {
        note("cannot make the caches cold, so the figures understate aging; run as root, or pass --cold-command");
    }

    let mut report = Report {
        repository: SpelledPath::new(&arguments.repository),
        directory: SpelledPath::new(&arguments.directory),
        cold: scanner.can_be_cold(),
        samples: Vec::new(),
    };
    let total = history.commits.len();
    let every = arguments.every.map_or(total.div_ceil(10), |every| every as usize);
    let meter = Meter::count("Aging", "pulls");
    meter.set_total(total as u64);
    for (pulls, commit) in (1..).zip(&history.commits) {
        history.pull(commit, &aged)?;
        meter.add(1);
        if pulls == 1 || pulls % every == 0 || pulls == total {
            let aged_cost = scanner.cost(&aged)?;
            // A copy that shared blocks would share their age.
            run_tool(Command::new("cp").args(["-a", "--reflink=never", "--"]).args([&aged, &clean]))?;
            report.samples.push(Sample { pulls, aged: aged_cost, clean: scanner.cost(&clean)? });
            fs::remove_dir_all(&clean).about(shown(&clean))?;
            // A long run that is interrupted keeps what it has measured.
            fs::write(&json_file, serde_json::to_string_pretty(&report)? + "\n").about(shown(&json_file))?;
            fs::write(&plot_file, plot::draw(&report)?).about(shown(&plot_file))?;
        }
    }
    drop(meter);
    if arguments.json {
        return print_json(&report);
    }
    print_samples(&report.samples)?;
    print(format!("\nWrote {} and {}", shown(json_file), shown(plot_file)))
}

fn empty_directory(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path).about(shown(path))?;
    if fs::read_dir(path).about(shown(path))?.any(|entry| !entry.is_ok_and(|it| it.file_name() == "lost+found")) {
        return Err(Failure::new("is not empty").advice("name a new directory on that file system").about(shown(path)));
    }
    path.canonicalize().about(shown(path))
}

fn print_samples(samples: &[Sample]) -> Result<()> {
    let rows = samples.iter().map(|Sample { pulls, aged, clean }| {
        let reads = |cost: &Cost| cost.reads.map_or("-".into(), |reads| reads.to_string());
        let disk_ratio = aged.disk_seconds.zip(clean.disk_seconds).filter(|&(_, clean)| clean > 0.0);
        [
            pulls.to_string(),
            format!("{:.3} s", aged.seconds),
            format!("{:.3} s", clean.seconds),
            format!("{:.2}", aged.seconds / clean.seconds),
            reads(aged),
            reads(clean),
            disk_ratio.map_or("-".into(), |(aged, clean)| format!("{:.2}", aged / clean)),
        ]
    });
    let heading = ["PULLS", "AGED", "CLEAN", "RATIO", "AGED READS", "CLEAN READS", "DISK RATIO"];
    print_table(heading, &[0, 1, 2, 3, 4, 5, 6], &rows.collect::<Vec<_>>())
}

/// Runs another program, and returns its standard output.
fn run_tool(command: &mut Command) -> Result<String> {
    run_tool_allowing(command, 0)
}

fn run_tool_allowing(command: &mut Command, highest_status: i32) -> Result<String> {
    let name = shown(command.get_program());
    let missing = |error| Failure::from(error).advice("install it").about(&name);
    let output = command.stdin(Stdio::null()).output().map_err(missing)?;
    if output.status.code().is_some_and(|status| status <= highest_status) {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Failure::new(format!("{name} failed ({}): {}", output.status, said.lines().next().unwrap_or("no message"))))
}
