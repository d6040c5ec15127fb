//! The running store: how batches become memtables, memtables runs, and runs a tidy tree that is durable.
//!
//! Each part owns its state and its lock. It calls only the parts below it in this table, so that is also the order in
//! which locks are taken.
//!
//! | Part | Its job | Its lock guards |
//! |---|---|---|
//! | [`Scheduler`] | runs the parts below on threads | the threads |
//! | [`Writer`] | orders batches and loads, and enters them | the order of writes |
//! | [`Admission`](admission::Admission) | finds room for a write, reclaiming if it must | |
//! | [`Committer`] | makes writes durable | the superblock and the manifest |
//! | [`CommitLog`](commit_log::CommitLog) | appends small commits | the log |
//! | [`Sealer`] | turns frozen memtables into runs | the order of seals |
//! | [`Maintainer`] | flushes, merges and compacts | the root of the tree |
//! | [`RunWriter`](run_writer::RunWriter), [`Pacer`] | write runs; say how hard to work | |
//! | [`Versions`] | holds what readers see | the memtables and the current tree |
//! | [`Health`] | refuses writes after a failure | |
//!
//! Readers take only the lock of [`Versions`], which is never held while waiting for the device. Each kind of
//! background work is a method that does one step. Threads call these, and so does whoever needs the result now, so a
//! store without threads runs the same code.

mod active;
mod admission;
mod apply;
mod backlog;
mod check;
mod commit_log;
mod committer;
mod create;
mod health;
mod load;
mod maintenance;
mod open;
mod overlay;
mod pace;
mod run_writer;
mod scheduler;
mod sealer;
mod settings;
mod unlogged;
mod versions;
mod writer;

use std::sync::Arc;

use self::admission::Admission;
use self::backlog::Backlog;
use self::commit_log::CommitLog;
use self::committer::Committer;
use self::health::Health;
use self::maintenance::Maintainer;
use self::pace::Pacer;
use self::run_writer::RunWriter;
use self::scheduler::Scheduler;
use self::sealer::Sealer;
use self::settings::{Settings, Wakeups};
use self::versions::Versions;
use crate::device::Disk;
use crate::durable::manifest::Manifest;
use crate::durable::skeleton::Loader;
use crate::durable::superblock::Superblock;
use crate::error::Error;
use crate::options::Options;
use crate::read::Context;
use crate::run::Reader;
use crate::space::Allocator;
pub use check::Report;
pub(crate) use check::check;
pub(crate) use create::create;
pub(crate) use load::load;
pub(crate) use maintenance::Effort;
pub(crate) use open::{close, open};
pub use overlay::Overlay;
pub use writer::Prepared;
pub(crate) use writer::Writer;

/// The parts of one store, wired together.
pub(crate) struct Engine {
    pub settings: Settings,
    pub context: Arc<Context>,
    pub allocator: Arc<Allocator>,
    pub backlog: Arc<Backlog>,
    pub health: Arc<Health>,
    pub versions: Arc<Versions>,
    pub pacer: Arc<Pacer>,
    runs: Arc<RunWriter>,
    pub maintainer: Arc<Maintainer>,
    pub sealer: Arc<Sealer>,
    pub committer: Arc<Committer>,
    pub admission: Arc<Admission>,
    pub writer: Arc<Writer>,
    pub scheduler: Scheduler,
    /// What a salvaging open had to pass over.
    pub passed_over: Option<Error>,
}

/// What must exist before a checkpoint can be loaded.
struct Foundation {
    disk: Arc<Disk>,
    allocator: Arc<Allocator>,
    wakeups: Wakeups,
    superblock: Superblock,
}

impl Foundation {
    fn new(disk: Disk, superblock: Superblock, options: &Options) -> Self {
        let (disk, wakeups) = (Arc::new(disk), Wakeups::default());
        let discards = options.writable() && (options.discard || disk.device.host_free_bytes().is_some());
        let (home, end, leaf_bytes) = (superblock.home_extent(), superblock.size_bytes, superblock.shape.leaf_bytes);
        let allocator = Allocator::new(disk.clone(), home, end, leaf_bytes, discards, wakeups.commit.clone());
        Self { disk, allocator: Arc::new(allocator), wakeups, superblock }
    }

    fn assemble(self, manifest: Manifest, loaded: Loader, options: Options) -> Engine {
        let Self { disk, allocator, wakeups, superblock } = self;
        let settings = Settings::new(&superblock, &options);
        let backlog = Arc::new(Backlog::default());
        let health = Arc::new(Health::new(options.writable(), backlog.clone()));
        let reader = Reader::new(disk.clone(), options.cache_bytes, options.background);
        let context = Arc::new(Context { reader, functions: options.functions, shape: settings.shape });
        let versions = Arc::new(Versions::new(&superblock, loaded, context.clone(), wakeups.commit.clone()));
        let pacer = Arc::new(Pacer::new(settings, &context, &versions, &allocator));
        let runs = Arc::new(RunWriter::new(settings, &context, &allocator, superblock.next_origin));
        let maintainer = Arc::new(Maintainer::new(&context, &health, &versions, &runs, &pacer));
        let sealer = Arc::new(Sealer::new(&health, &backlog, &versions, &runs, &pacer, &maintainer, &wakeups));
        let log = CommitLog::new(&disk, &versions, &superblock);
        let committer = Arc::new(Committer::new(&health, &versions, &runs, &sealer, log, superblock, manifest));
        let admission = Arc::new(Admission::new(settings, &allocator, &versions, &maintainer, &sealer, &committer));
        let writer = Arc::new(Writer::new(&health, &backlog, &versions, &pacer, &sealer, &admission, &wakeups));
        let scheduler = Scheduler::new(&allocator, &versions, &pacer, &maintainer, &sealer, &committer, wakeups);
        Engine {
            settings,
            context,
            allocator,
            backlog,
            health,
            versions,
            pacer,
            runs,
            maintainer,
            sealer,
            committer,
            admission,
            writer,
            scheduler,
            passed_over: None,
        }
    }
}
