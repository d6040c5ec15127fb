//! The server's half of a job.

use std::ffi::OsString;
use std::io;

use pandofs_fuse::{JobCopy, Wishes};
use pandofs_volume::Held;
use serde::{Deserialize, Serialize};

use crate::call::{Claim, Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::place::Address;

/// Hands over a [`Started`] for each base. The data socket is the job's line from then on.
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
    const IS_BRIEF: bool = true;
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(self.bases.iter().map(|(base, _)| base).chain(&self.branches).map(Claim::Copy).collect())
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let (site, Self { limit_bytes, may_reuse, .. }) = (context.site, &self);
        let (server, session) = site.server.zip(site.session).ok_or_else(|| Failure::new("a job needs a mount"))?;
        let bases = self.bases.iter().map(|(base, _)| site.hold(base)).collect::<Result<Vec<_>>>()?;
        let mut roots = self.branches.iter().map(|branch| site.hold(branch)).collect::<Result<Vec<_>>>()?;
        let wishes = Vec::from_iter(self.bases.iter().map(|(_, options)| Wishes {
            user: session.uid,
            limit_bytes: *limit_bytes,
            may_reuse: *may_reuse,
            mount_options: options.clone(),
        }));
        let base_nodes = Vec::from_iter(bases.iter().map(|base| base.id));
        let copies = if roots.is_empty() { server.copy_for_job::<Failure>(&base_nodes, &wishes)? } else { Vec::new() };
        copies.iter().try_for_each(|copy| Held::again(site.volume, copy.node()).map(|root| roots.push(root)))?;

        let trees = Vec::from_iter(bases.into_iter().zip(roots));
        let describe = |(index, (base, root)): (usize, &(Held, Held))| {
            let copy = copies.get(index);
            let started = Started { door: copy.map(|copy| copy.door().into()), base: base.id.0, copy: root.id.0 };
            Ok((started, copy.map(JobCopy::own_mount).transpose()?.flatten()))
        };
        let started = trees.iter().enumerate().map(describe).collect::<io::Result<Vec<_>>>()?;
        server.keep_job(trees, copies, session.process, context.output.socket.clone())?;
        Ok(started.into_iter().try_for_each(|(started, mount)| context.output.hand_over(&started, mount))?)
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
