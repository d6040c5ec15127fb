//! The commands, one to a module. Each has `Arguments`, `run`, and the operations that it needs.

mod age;
mod allow;
mod archives;
pub(crate) mod audit;
mod backups;
mod branches;
pub(crate) mod clone;
mod completions;
mod destination;
mod diff;
mod du;
mod grow;
mod info;
mod label;
mod list;
mod manual;
pub(crate) mod mkfs;
mod mount;
mod restart;
mod retention;
mod rm;
mod run;
mod snapshotter;
mod stats;
pub(crate) mod sync;
pub(crate) mod unmount;

use clap::{CommandFactory, FromArgMatches};

use self::archives::{export, import};
use self::audit::{check, salvage, scrub};
use self::backups::{bucket, pull, push, receive, send};
use self::branches::{branch, merge, reset};
use self::retention::{prune, snapshot};
use crate::call::{Registered, register};
use crate::failure::Result;

/// All that a server does for commands.
pub(crate) const OPERATIONS: &[Registered] = &[
    register::<age::EmptyCache>(),
    register::<allow::Allow>(),
    register::<audit::Verify>(),
    register::<branch::MakeBranches>(),
    register::<clone::CloneTree>(),
    register::<diff::Compare>(),
    register::<du::Measure>(),
    register::<export::Export>(),
    register::<grow::Grow>(),
    register::<import::Import>(),
    register::<info::Describe>(),
    register::<label::Label>(),
    register::<list::ListClones>(),
    register::<merge::MayMergeInto>(),
    register::<merge::Merge>(),
    register::<pull::PreparePull>(),
    register::<push::NotePush>(),
    register::<push::Survey>(),
    register::<receive::ReceiveSnapshot>(),
    register::<reset::Reset>(),
    register::<retention::directory::Prune>(),
    register::<rm::Remove>(),
    register::<run::job::KeepJob>(),
    register::<run::job::SourceOf>(),
    register::<send::SendSnapshot>(),
    register::<snapshot::TakeSnapshot>(),
    register::<snapshotter::operations::ChangeTree>(),
    register::<snapshotter::operations::ListTrees>(),
    register::<snapshotter::operations::MeasureTree>(),
    register::<stats::Expose>(),
    register::<stats::Sample>(),
    register::<sync::MakeDurable>(),
];

const OVERVIEW: &str = "\
A TREE or PATH is an ordinary path inside a mount, or IMAGE:/path for a volume that is not mounted.
Sizes are written like 512M, 1.5GiB or 10g.
The exit status is 0 for success, 1 for failure or damage, and 2 for wrong usage.
That of diff is 1 for differences, and 2 for any failure.

Examples:
  pandofs mount --create work.img work
  pandofs run work/project -- make -C work/project test
  pandofs clone work/project work/experiment
  pandofs diff work/project work/experiment
  pandofs rm work/experiment
  pandofs unmount work";

/// A file system that clones any file or directory in a millisecond
#[derive(clap::Parser)]
#[command(name = "pandofs", version, after_help = OVERVIEW, defer = true)]
pub(crate) enum CommandLine {
    Mkfs(mkfs::Arguments),
    Mount(mount::Arguments),
    #[command(alias = "umount")]
    Unmount(unmount::Arguments),
    Restart(restart::Arguments),
    Sync(sync::Arguments),
    Run(run::Arguments),
    Clone(clone::Arguments),
    Branch(branch::Arguments),
    Reset(reset::Arguments),
    Merge(merge::Arguments),
    Snapshot(snapshot::Arguments),
    Prune(prune::Arguments),
    Rm(rm::Arguments),
    #[command(alias = "ls")]
    List(list::Arguments),
    Diff(diff::Arguments),
    Allow(allow::Arguments),
    Du(du::Arguments),
    Info(info::Arguments),
    Stats(stats::Arguments),
    Check(check::Arguments),
    Scrub(scrub::Arguments),
    Salvage(salvage::Arguments),
    Grow(grow::Arguments),
    Label(label::Arguments),
    Import(import::Arguments),
    Export(export::Arguments),
    Send(send::Arguments),
    Receive(receive::Arguments),
    Push(push::Arguments),
    Pull(pull::Arguments),
    Bucket(bucket::Arguments),
    Snapshotter(snapshotter::Arguments),
    Age(age::Arguments),
    Completions(completions::Arguments),
    Manual(manual::Arguments),
}

impl CommandLine {
    /// Parses the arguments, or exits. Only the command that they name is built, so that it starts sooner.
    pub(crate) fn of_process() -> Self {
        let brief = Self::command();
        let is_named = std::env::args_os().nth(1).is_some_and(|name| brief.find_subcommand(name).is_some());
        let matches = if is_named { brief } else { Self::described() }.try_get_matches();
        let mut matches = matches.unwrap_or_else(|error| {
            // Every other status of `run` is its command's.
            if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|name| name == "run") {
                let _ = error.print();
                std::process::exit(run::OWN_FAILURE.into());
            }
            error.exit()
        });
        Self::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
    }

    /// Every command, with its arguments and its help.
    fn described() -> clap::Command {
        let mut command = Self::command();
        command.build();
        command
    }

    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Mkfs(arguments) => mkfs::run(arguments),
            Self::Mount(arguments) => mount::run(arguments),
            Self::Unmount(arguments) => unmount::run(arguments),
            Self::Restart(arguments) => restart::run(arguments),
            Self::Sync(arguments) => sync::run(arguments),
            Self::Clone(arguments) => clone::run(arguments),
            Self::Run(arguments) => run::run(arguments),
            Self::Branch(arguments) => branch::run(arguments),
            Self::Reset(arguments) => reset::run(arguments),
            Self::Merge(arguments) => merge::run(arguments),
            Self::Allow(arguments) => allow::run(arguments),
            Self::Snapshot(arguments) => snapshot::run(arguments),
            Self::Prune(arguments) => prune::run(arguments),
            Self::Rm(arguments) => rm::run(arguments),
            Self::List(arguments) => list::run(arguments),
            Self::Diff(arguments) => diff::run(arguments),
            Self::Du(arguments) => du::run(arguments),
            Self::Info(arguments) => info::run(arguments),
            Self::Stats(arguments) => stats::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Scrub(arguments) => scrub::run(arguments),
            Self::Salvage(arguments) => salvage::run(arguments),
            Self::Grow(arguments) => grow::run(arguments),
            Self::Label(arguments) => label::run(arguments),
            Self::Import(arguments) => import::run(arguments),
            Self::Export(arguments) => export::run(arguments),
            Self::Send(arguments) => send::run(arguments),
            Self::Receive(arguments) => receive::run(arguments),
            Self::Push(arguments) => push::run(arguments),
            Self::Pull(arguments) => pull::run(arguments),
            Self::Bucket(arguments) => bucket::run(arguments),
            Self::Snapshotter(arguments) => snapshotter::run(arguments),
            Self::Age(arguments) => age::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
            Self::Manual(arguments) => manual::run(arguments),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_a_summary_and_examples() {
        CommandLine::command().debug_assert();
        for command in CommandLine::described().get_subcommands().filter(|command| command.get_name() != "help") {
            let name = command.get_name();
            assert!(command.get_about().is_some(), "{name}");
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("pandofs {name}")), "{name}");
        }
    }
}
