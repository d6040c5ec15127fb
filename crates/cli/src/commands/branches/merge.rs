//! `pandofs merge`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use pandofs_volume::{Access, MergeOptions, Merged, NodePath, Stale};
use serde::{Deserialize, Serialize};

use super::edit_in_place;
use crate::call::{Connection, Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::output::{SpelledPath, counted, print, print_json, shown};
use crate::place::{Address, Place};

const EXAMPLES: &str = "\
Examples:
  pandofs merge work/attempt
  pandofs merge --exclude '*.o' --exclude /target --into work/release work/attempt";

/// Apply what a branch has changed to its source
///
/// The merge is atomic and durable, and takes or leaves whole files. If both sides have changed a path differently, it
/// changes nothing, prints those paths and exits with 1. The branch stays, and can be merged again.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Change this directory, in place of the source
    #[arg(long, value_name = "TREE")]
    into: Option<PathBuf>,
    /// Leave out the paths that match; without a slash it matches a name at any depth
    #[arg(long, value_name = "GLOB", value_parser = |text: &str| parse_glob(text).map(|_| text.to_owned()))]
    exclude: Vec<String>,
    /// Do nothing if the source has changed at all since the branch started
    #[arg(long)]
    only_if_unchanged: bool,
    /// Let the branch win every conflict
    #[arg(long)]
    force: bool,
    /// Print the conflicts as JSON
    #[arg(long)]
    json: bool,
    /// A branch, as `pandofs branch` and `pandofs run --keep` make
    branch: PathBuf,
}

/// A pattern for paths from the root of a tree, read as in `.gitignore`.
fn parse_glob(text: &str) -> std::result::Result<Pattern, glob::PatternError> {
    let text = text.trim_end_matches('/');
    let rooted = text.strip_prefix("./").or(text.strip_prefix('/')).unwrap_or(text);
    Pattern::new(&if text.contains('/') { rooted.into() } else { format!("**/{text}") })
}

pub(crate) fn run(Arguments { into, exclude, only_if_unchanged, force, json, branch }: Arguments) -> Result<()> {
    let branch = Place::followed(&branch)?.writable()?;
    let target = into.map(|tree| Place::followed(&tree)?.writable()).transpose()?;
    target.iter().try_for_each(|target| branch.require_same_volume(target))?;
    let connection = branch.connect(Access::Write)?;
    let target = target.as_ref().map(Place::address);
    Merge { target, exclude, only_if_unchanged, force, ..Merge::of(branch.address()) }.carry_out(&connection, json)?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Merge {
    branch: Address,
    target: Option<Address>,
    exclude: Vec<String>,
    only_if_unchanged: bool,
    force: bool,
}

impl Merge {
    /// All of a branch, into its source.
    pub(crate) fn of(branch: Address) -> Self {
        Self { branch, target: None, exclude: Vec::new(), only_if_unchanged: false, force: false }
    }

    /// Whether a path is to be left out. The root never is.
    fn exclusion(&self) -> Result<impl Fn(&Path) -> bool> {
        let patterns = self.exclude.iter().map(|text| parse_glob(text)).collect::<std::result::Result<Vec<_>, _>>()?;
        let whole_names = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        Ok(move |path: &Path| {
            path.parent().is_some()
                && patterns.iter().any(|pattern| pattern.matches_with(&path.to_string_lossy(), whole_names))
        })
    }

    /// Prints the conflicts, if there are any, and fails.
    pub(crate) fn carry_out(&self, connection: &Connection, json: bool) -> Result<()> {
        let conflicts = connection.call(self)?;
        let paths = conflicts
            .iter()
            .map(|path| SpelledPath::new(if path.is_empty() { ".".as_ref() } else { path.as_os_str() }));
        if json {
            print_json(&serde_json::json!({ "conflicts": Vec::from_iter(paths) }))?;
        } else {
            paths.into_iter().try_for_each(print)?;
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        let paths = counted(conflicts.len() as u64, "path", "paths");
        let failure = match self.force {
            true => Failure::new(format!("not merged: excluded files lie below {paths} that the branch replaces"))
                .advice("move them away, or exclude those paths too"),
            false => Failure::new(format!("not merged: both sides have changed {paths}"))
                .advice("make those the same, or run `pandofs merge` with --exclude or --force"),
        };
        Err(failure.about(&self.branch))
    }
}

impl Operation for Merge {
    const NAME: &str = "merge";
    /// The paths in conflict.
    type Report = Vec<OsString>;

    fn run(self, context: &mut Context) -> Result<Vec<OsString>> {
        let branch = context.hold(&self.branch)?;
        let source = context.volume.branch_info(branch.id).about(&self.branch)?.source;
        let (target, path) = match &self.target {
            Some(target) => (context.hold(target)?, context.observe_one(target)?.1),
            None => {
                let gone = Failure::new(format!("its source, {} in the volume, is gone", shown(&source)));
                let found = context.hold_path(&NodePath::from_root(&source));
                (found.map_err(|_| gone.advice("name a directory with --into").about(&self.branch))?, source.clone())
            }
        };
        let is_excluded = self.exclusion()?;
        let options = MergeOptions {
            force: self.force,
            only_if_unchanged: self.only_if_unchanged,
            is_excluded: (!self.exclude.is_empty()).then_some(&is_excluded),
            is_into_other: path != source,
        };

        let subject = self.target.as_ref().map_or_else(|| format!("the source of {}", self.branch), Address::to_string);
        let mut outcome = Ok(Vec::new());
        edit_in_place(context.site, (&path, subject), &[branch.id, target.id], |occupants| {
            outcome = match context.volume.merge((branch.id, target.id), options, occupants)? {
                Merged::Done(stale) => return Ok(stale),
                Merged::Conflicts(paths) => Ok(paths.into_iter().map(Into::into).collect()),
                Merged::TargetChanged => {
                    Err(Failure::new("not merged: the target has changed since the branch started"))
                }
            };
            Ok(Stale::default())
        })?;
        outcome.about(&self.branch)
    }
}

/// Refuses early what would keep a branch of these directories from being merged.
#[derive(Serialize, Deserialize)]
pub(crate) struct MayMergeInto(pub(crate) Vec<Address>);

impl Operation for MayMergeInto {
    const NAME: &str = "may-merge";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        for target in &self.0 {
            if context.volume.metadata_at(&target.path()).about(target)?.read_only {
                return Err(pandofs_volume::Error::Snapshot).about(target);
            }
        }
        Ok(())
    }
}
