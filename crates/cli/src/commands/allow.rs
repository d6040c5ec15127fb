//! `pandofs allow`.

use std::ffi::CString;
use std::path::PathBuf;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::place::{Address, Place};

const EXAMPLES: &str = "\
Examples:
  pandofs allow runner /srv/work/ci
  pandofs allow --revoke runner /srv/work/ci";

/// Let a user clone, branch, run, reset, snapshot, prune and remove trees below a directory
///
/// No file is checked, so the user can remove or replace anything below DIR. Copies keep their owners and modes, and
/// commands that show or bring in contents stay refused.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Take it back
    #[arg(long)]
    revoke: bool,
    /// A name or a number
    user: String,
    /// A directory of a volume
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(Arguments { revoke, user, directory }: Arguments) -> Result<()> {
    let unknown =
        || Failure::new("there is no such user").advice("give a name that `id` knows, or a number").about(&user);
    let user = user_named(&user).or(user.parse().ok()).ok_or_else(unknown)?;
    let directory = Place::followed(&directory)?.writable()?;
    let connection = directory.connect(Access::Write)?;
    connection.call(&Allow { directory: directory.address(), user, is_granted: !revoke })?;
    connection.close()
}

fn user_named(name: &str) -> Option<u32> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string, and no other thread runs yet that could overwrite the record.
    unsafe { libc::getpwnam(name.as_ptr()).as_ref() }.map(|record| record.pw_uid)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Allow {
    directory: Address,
    user: u32,
    is_granted: bool,
}

impl Operation for Allow {
    const NAME: &str = "allow";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        let directory = context.hold(&self.directory)?;
        context.volume.set_grant(directory.id, self.user, self.is_granted).about(&self.directory)?;
        context.volume.sync()?;
        match context.volume.granted_directory(directory.id, self.user)?.filter(|_| !self.is_granted) {
            Some(above) => {
                let cause =
                    format!("the user is still allowed through {:?} of the volume", context.volume.path_of(above)?);
                Err(Failure::new(cause).advice("revoke it there").about(&self.directory))
            }
            None => Ok(()),
        }
    }
}
