//! The server's half of a job.

use std::ffi::OsString;
use std::io::{self, Write};

use pandofs_volume::{BranchTerms, Held};
use serde::{Deserialize, Serialize};

use crate::call::{Claim, Context, Operation};
use crate::failure::{About, Failure, Result};
use crate::place::Address;

/// Writes a [`Started`] on a line, and keeps the job until its input ends.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeepJob {
    pub(super) bases: Vec<Address>,
    /// One for each base, or none for copies that go with the job.
    pub(super) branches: Vec<Address>,
    pub(super) limit_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Started {
    /// The name in each base under which its copy can be opened, unless that is a branch.
    pub(super) door: String,
    /// The node of each base and of its copy.
    pub(super) nodes: Vec<[u64; 2]>,
}

impl Operation for KeepJob {
    const NAME: &str = "job";
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(self.bases.iter().chain(&self.branches).map(Claim::Copy).collect())
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let site = context.site;
        let (server, session) = site.server.zip(site.session).ok_or_else(|| Failure::new("a job needs a mount"))?;
        let hold =
            |addresses: &[Address]| addresses.iter().map(|address| site.hold(address)).collect::<Result<Vec<_>>>();
        let (bases, is_hidden) = (hold(&self.bases)?, self.branches.is_empty());
        let copies = if is_hidden {
            let terms =
                self.limit_bytes.map(|bytes| BranchTerms { limit_bytes: Some(bytes), ..BranchTerms::default() });
            terms.iter().for_each(|_| server.enforce_limits());
            let nodes = Vec::from_iter(bases.iter().map(|base| base.id));
            let _frozen = site.freeze(&nodes)?;
            let copies = site.volume.clone_out_of_sight(&nodes, terms.as_ref())?;
            copies.into_iter().map(|node| Held::adopt(site.volume, node)).collect()
        } else {
            hold(&self.branches)?
        };
        let trees = Vec::from_iter(bases.iter().zip(&copies).map(|(base, copy)| (base.id, copy.id)));
        let running = server.begin_job(&trees, is_hidden, session.process, context.output.socket.clone())?;

        let nodes = trees.iter().map(|(base, copy)| [base.0, copy.0]).collect();
        writeln!(context.output, "{}", serde_json::to_string(&Started { door: running.job.door.clone(), nodes })?)?;
        // It ends in the same way whether the keeper has finished or died.
        let _ = io::copy(&mut context.input, &mut io::sink());
        if !is_hidden {
            site.write_back(&Vec::from_iter(copies.iter().map(|copy| copy.id)))?;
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
