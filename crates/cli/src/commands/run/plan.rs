//! From the arguments to the directories that a job sees, and what becomes of their copies.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use pandofs_volume::Access;

use super::job::{KeepJob, SourceOf};
use super::{Arguments, outside_state};
use crate::call::Connection;
use crate::commands::branches::branch::MakeBranches;
use crate::commands::branches::merge::{MayMergeInto, Merge};
use crate::commands::rm::Remove;
use crate::failure::{About, Failure, Result};
use crate::output::{note, shown};
use crate::place::{Place, image_path, outermost};
use crate::size::Size;

/// A directory of a mount, with its real path.
pub(super) struct Directory {
    pub(super) path: PathBuf,
    pub(super) place: Place,
}

pub(super) struct Plan {
    pub(super) connection: Connection,
    pub(super) bases: Vec<Directory>,
    /// A branch for each base; none if the copies are to be thrown away.
    pub(super) branches: Vec<Directory>,
    limit_bytes: Option<u64>,
    may_reuse: bool,
    merges: bool,
    /// Whether the branches were made only to be merged.
    is_temporary: bool,
}

impl Directory {
    fn at(typed: &Path) -> Result<Self> {
        if image_path::parse(typed).is_some() {
            return Err(Failure::new("a job needs a mount").advice("run `pandofs mount` first").about(shown(typed)));
        }
        let (place, path) = (Place::followed(typed)?, typed.canonicalize().about(shown(typed))?);
        if path.is_dir() { Ok(Self { path, place }) } else { Err(Failure::new("is not a directory").about(place)) }
    }
}

impl Plan {
    /// Work that is to be kept has its branch from the start, so that no way of ending can lose it.
    pub(super) fn make(arguments: &Arguments) -> Result<Self> {
        let (bases, branches) = match &arguments.branch {
            Some(branch) => Directory::at(branch).and_then(|branch| Ok((vec![source_of(&branch)?], vec![branch])))?,
            None => (bases(&arguments.bases)?, Vec::new()),
        };
        let (connection, limit_bytes) =
            (bases[0].place.connect(Access::Write)?, arguments.limit.map(|Size(bytes)| bytes));
        if arguments.merge {
            connection.call(&MayMergeInto(bases.iter().map(|base| base.place.address()).collect()))?;
        }
        let is_temporary = arguments.merge && arguments.keep.is_none() && branches.is_empty();
        let (may_reuse, merges) = (!arguments.no_reuse, arguments.merge);
        let mut plan = Self { connection, bases, branches, limit_bytes, may_reuse, merges, is_temporary };
        match &arguments.keep {
            Some(keep) => plan.make_branches(&plan.names_in(keep)?)?,
            None if is_temporary => plan.make_branches(&Vec::from_iter(plan.bases.iter().map(temporary_name)))?,
            None => {}
        }
        Ok(plan)
    }

    pub(super) fn job(&self) -> KeepJob {
        let options =
            |base: &Directory| pandofs_fuse::mount_of(&base.path).map(|mount| mount.options).unwrap_or_default();
        KeepJob {
            bases: self.bases.iter().map(|base| (base.place.address(), options(base))).collect(),
            branches: self.branches.iter().map(|branch| branch.place.address()).collect(),
            limit_bytes: self.limit_bytes,
            may_reuse: self.may_reuse,
        }
    }

    fn names_in(&self, keep: &Path) -> Result<Vec<PathBuf>> {
        if self.bases.len() == 1 {
            return Ok(vec![keep.into()]);
        }
        let names = Vec::from_iter(self.bases.iter().map(|base| keep.join(base.path.file_name().unwrap_or_default())));
        if names.iter().collect::<HashSet<_>>().len() < names.len() {
            return Err(Failure::new("two of the bases have the same name").advice("name a directory that holds both"));
        }
        self.bases[0].place.require_same_volume(&Place::target(keep)?)?;
        fs::create_dir_all(keep).about(shown(keep)).map(|()| names)
    }

    fn make_branches(&mut self, names: &[PathBuf]) -> Result<()> {
        let places = names.iter().map(|name| Place::target(name)).collect::<Result<Vec<_>>>()?;
        // A name may lead through the working directory, which its branch may be about to replace.
        let real = |name: &PathBuf| name.canonicalize().or_else(|_| std::path::absolute(name)).about(shown(name));
        let names = names.iter().map(real).collect::<Result<Vec<_>>>()?;
        let pairs = self.bases.iter().map(|base| base.place.address()).zip(self.bases[0].place.addresses_of(&places)?);
        self.connection.call(&MakeBranches {
            pairs: pairs.collect(),
            limit_bytes: self.limit_bytes,
            ..Default::default()
        })?;
        self.branches = names.iter().map(|name| Directory::at(name)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Call it once the job has ended.
    pub(super) fn conclude(&self, has_succeeded: bool) -> Result<()> {
        let mut outcome = Ok(());
        for branch in self.branches.iter().filter(|_| self.merges) {
            let address = branch.place.address();
            if has_succeeded && outcome.is_ok() {
                outcome = Merge::of(address.clone()).carry_out(&self.connection, false);
            }
            if !has_succeeded || outcome.is_err() {
                note(format!("the job's work is kept in the branch {}", shown(&branch.path)));
            } else if self.is_temporary
                && let Err(failure) = self.connection.call(&Remove::of(address))
            {
                note(format!("the job's work is merged, but its branch stays: {failure}"));
            }
        }
        outcome
    }
}

fn bases(typed: &[PathBuf]) -> Result<Vec<Directory>> {
    let bases = typed.iter().map(|path| Directory::at(path).map(|base| (base.path.clone(), base)));
    let (paths, bases): (Vec<_>, Vec<_>) = outermost(bases.collect::<Result<_>>()?).into_iter().unzip();
    for base in &bases {
        bases[0].place.require_same_volume(&base.place)?;
        outside_state::require_inside(&base.path, &paths).about(&base.place)?;
    }
    Ok(bases)
}

fn source_of(branch: &Directory) -> Result<Directory> {
    let source = branch.place.connect(Access::Read)?.call(&SourceOf(branch.place.address()))?;
    let source = Directory::at(&branch.place.locator()(source.as_ref()))?;
    branch.place.require_same_volume(&source.place).map(|()| source)
}

/// Beside the base if this user may make a directory there, and otherwise inside it.
fn temporary_name(base: &Directory) -> PathBuf {
    let mut name = base.path.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect::<String>();
    name += &format!(".job-{:08x}", RandomState::new().hash_one(()) as u32);
    let is_usable = |parent: &&Path| {
        let is_same_volume =
            Place::followed(parent).is_ok_and(|parent| base.place.require_same_volume(&parent).is_ok());
        is_same_volume && rustix::fs::access(*parent, rustix::fs::Access::WRITE_OK).is_ok()
    };
    base.path.parent().filter(is_usable).unwrap_or(&base.path).join(name)
}
