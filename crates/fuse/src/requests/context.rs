//! The parts of a connection that answering a request may touch. Each guards its own state.

use std::sync::Arc;

use pandofs_volume::{Attributes, NodeId, Volume};

use crate::cache::KernelCache;
use crate::channel::Channel;
use crate::connection::Common;
use crate::control::Control;
use crate::handover::Kernel;
use crate::interest::Interest;
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::listings::Listings;
use crate::loans::Loans;
use crate::mappings::Mappings;
use crate::mount_point::MountPoint;
use crate::numbers::InodeNumbers;
use crate::preload::Preload;
use crate::primer::Primer;
use crate::protocol::{Outcome, Reply};
use crate::traffic::Traffic;

pub(crate) struct Context {
    pub(crate) volume: Volume,
    pub(crate) control: Arc<Control>,
    pub(crate) numbers: Arc<InodeNumbers>,
    pub(crate) jobs: Arc<Jobs>,

    pub(crate) kernel: Kernel,
    pub(crate) channel: Arc<Channel>,
    pub(crate) mount_point: Arc<MountPoint>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) cache: KernelCache,
    pub(crate) mappings: Mappings,
    pub(crate) limits: Limits,
    pub(crate) listings: Listings,
    pub(crate) interest: Interest,
    pub(crate) preload: Preload,
    pub(crate) primer: Primer,
    /// It is there if the connection shows only the copy of a job.
    pub(crate) private: Option<Private>,
}

/// The kernel opens files on such a connection without asking. Its root holds nothing but the door to the copy.
pub(crate) struct Private {
    pub(crate) tree: NodeId,
    pub(crate) loans: Loans,
}

impl Context {
    pub(crate) fn new(
        common: &Common,
        kernel: Kernel,
        channel: Channel,
        mount_point: MountPoint,
        only: Option<NodeId>,
    ) -> Self {
        let Common { volume, control, numbers, jobs, .. } = common.clone();
        let (channel, mount_point, traffic) = (Arc::new(channel), Arc::new(mount_point), Arc::<Traffic>::default());
        Self {
            cache: KernelCache::new(common, kernel, channel.clone(), mount_point.clone()),
            mappings: Mappings::new(
                volume.clone(),
                channel.clone(),
                mount_point.clone(),
                traffic.clone(),
                only.is_some(),
            ),
            limits: Limits::new(volume.clone()),
            listings: Listings::default(),
            interest: Interest::default(),
            preload: Preload::new(volume.clone(), channel.clone()),
            primer: Primer::new(volume.clone(), channel.clone(), mount_point.clone()),
            private: only.map(|tree| Private { tree, loans: Loans::default() }),
            volume,
            control,
            numbers,
            jobs,
            kernel,
            channel,
            mount_point,
            traffic,
        }
    }

    pub(crate) fn skips_open(&self) -> bool {
        self.private.is_some()
    }

    /// Whether the kernel may know a node through this connection.
    pub(crate) fn may_show(&self, node: NodeId) -> bool {
        self.private.as_ref().is_none_or(|private| private.loans.has(node))
    }

    /// Notes that the kernel gets a use of a node.
    pub(super) fn lend(&self, node: NodeId) {
        self.private.as_ref().inspect(|private| private.loans.lend(node));
    }

    /// Answers with an entry, and so leaves the kernel the use of its node that has been counted.
    pub(super) fn hand_over<'a>(&self, entry: Attributes, reply: &'a mut Reply) -> &'a mut Reply {
        self.lend(entry.node());
        reply.entry(&self.numbers.status(entry))
    }

    pub(super) fn forget(&self, node: NodeId, uses: u64) {
        if self.private.as_ref().is_some_and(|private| private.loans.take_back(node, uses)) {
            self.limits.release(node);
            self.mappings.open_files.forget(node);
        }
        self.volume.forget(node, uses);
    }

    /// Call it before adding up to `bytes` to a file.
    pub(super) fn charge(&self, file: NodeId, bytes: u64) -> Outcome {
        self.private.as_ref().inspect(|private| self.limits.open_unseen(file, private.tree));
        self.limits.charge(file, bytes)
    }
}
