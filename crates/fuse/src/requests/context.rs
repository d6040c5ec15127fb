//! The parts of a mount that answering a request may touch. Each guards its own state.

use std::sync::Arc;

use pandofs_volume::Volume;

use crate::cache::KernelCache;
use crate::channel::Channel;
use crate::control::Control;
use crate::handshake::Kernel;
use crate::interest::Interest;
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::listings::Listings;
use crate::mappings::Mappings;
use crate::numbers::InodeNumbers;
use crate::preload::Preload;
use crate::traffic::Traffic;

pub(crate) struct Context {
    pub(crate) volume: Volume,
    pub(crate) kernel: Kernel,
    pub(crate) channel: Arc<Channel>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) cache: Arc<KernelCache>,
    pub(crate) mappings: Arc<Mappings>,
    pub(crate) control: Arc<Control>,
    pub(crate) numbers: InodeNumbers,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) listings: Arc<Listings>,
    pub(crate) interest: Interest,
    pub(crate) preload: Preload,
}
