//! The server's half of a job.

use std::ffi::OsString;
use std::io;

use pandofs_fuse::{JobCopy, Wishes};
use serde::{Deserialize, Serialize};

use crate::call::{Claim, Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::place::Address;

/// Hands over a [`Started`] for each base, and keeps the job until its input ends. An input that ends properly says that
/// nothing of the job is left.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeepJob {
    /// Each with the options of the mount that it is seen in.
    pub(super) bases: Vec<(Address, String)>,
    /// One for each base, or none for copies that go with the job.
    pub(super) branches: Vec<Address>,
    pub(super) limit_bytes: Option<u64>,
    pub(super) may_reuse: bool,
}

/// A copy that has a mount of its own comes with that.
#[derive(Serialize, Deserialize)]
pub(super) struct Started {
    /// The name under which the copy can be opened, in its own mount or else in its base. A branch needs none.
    pub(super) door: Option<String>,
    pub(super) base: u64,
    pub(super) copy: u64,
}

impl Operation for KeepJob {
    const NAME: &str = "job";
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(self.bases.iter().map(|(base, _)| base).chain(&self.branches).map(Claim::Copy).collect())
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let (site, Self { limit_bytes, may_reuse, .. }) = (context.site, &self);
        let (server, session) = site.server.zip(site.session).ok_or_else(|| Failure::new("a job needs a mount"))?;
        let held_bases = self.bases.iter().map(|(base, _)| site.hold(base)).collect::<Result<Vec<_>>>()?;
        let held_branches = self.branches.iter().map(|branch| site.hold(branch)).collect::<Result<Vec<_>>>()?;
        let [bases, branches] = [&held_bases, &held_branches].map(|held| Vec::from_iter(held.iter().map(|it| it.id)));
        let wishes = Vec::from_iter(self.bases.iter().map(|(_, options)| Wishes {
            user: session.uid,
            limit_bytes: *limit_bytes,
            may_reuse: *may_reuse,
            mount_options: options.clone(),
        }));
        let copies = if branches.is_empty() { server.copy_for_job::<Failure>(&bases, &wishes)? } else { Vec::new() };
        let roots = copies.iter().map(JobCopy::node).chain(branches.iter().copied());
        let trees = Vec::from_iter(bases.iter().copied().zip(roots));
        let _running = server.begin_job(trees.clone(), session.process, context.output.socket.clone());

        for (index, (base, root)) in trees.into_iter().enumerate() {
            let copy = copies.get(index);
            let started = Started { door: copy.map(|copy| copy.door().into()), base: base.0, copy: root.0 };
            context.output.hand_over(&started, copy.map(JobCopy::own_mount).transpose()?.flatten())?;
        }
        if io::copy(&mut context.input, &mut io::sink()).is_ok() {
            copies.into_iter().for_each(JobCopy::leave_as_spare);
        }
        if !branches.is_empty() {
            site.write_back(&branches)?;
            site.volume.sync()?;
        }
        Ok(())
    }
}

/// Where the source of a branch is, from the volume's root.
#[derive(Serialize, Deserialize)]
pub(crate) struct SourceOf(pub(super) Address);

impl Operation for SourceOf {
    const NAME: &str = "source";
    const IS_BRIEF: bool = true;
    type Report = OsString;

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(vec![Claim::Copy(&self.0)])
    }

    fn run(self, context: &mut Context) -> Result<OsString> {
        Ok(context.volume.branch_info(context.hold(&self.0)?.id).about(&self.0)?.source.into())
    }
}
