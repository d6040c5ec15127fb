//! Making batches durable: by a log record if they are few, and by a checkpoint otherwise.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::commit_log::CommitLog;
use super::health::Health;
use super::run_writer::RunWriter;
use super::sealer::Sealer;
use super::versions::{Sealed, Versions};
use crate::device::{Extent, SECTOR, in_mib};
use crate::durable::manifest::Manifest;
use crate::durable::superblock::{Repairs, Superblock};
use crate::error::{Error, Result};
use crate::options::validate_label;
use crate::tree::Tree;

pub(crate) struct Committer {
    /// That of the superblock, for those who must not wait for a checkpoint.
    pub id: u128,
    health: Arc<Health>,
    versions: Arc<Versions>,
    runs: Arc<RunWriter>,
    sealer: Arc<Sealer>,
    log: CommitLog,
    checkpoint: Mutex<Checkpoint>,
}

/// What the device holds.
struct Checkpoint {
    /// The last one that was written.
    superblock: Superblock,
    manifest: Manifest,
    /// The durable tree, and then one that is being written. Holding them keeps their runs in place.
    trees: Vec<Arc<Tree>>,
}

impl Committer {
    pub(super) fn new(
        health: &Arc<Health>,
        versions: &Arc<Versions>,
        runs: &Arc<RunWriter>,
        sealer: &Arc<Sealer>,
        log: CommitLog,
        superblock: Superblock,
        manifest: Manifest,
    ) -> Self {
        let id = superblock.id;
        let checkpoint = Mutex::new(Checkpoint { superblock, manifest, trees: vec![versions.tree()] });
        let (health, versions, runs, sealer) = (health.clone(), versions.clone(), runs.clone(), sealer.clone());
        Self { id, health, versions, runs, sealer, log, checkpoint }
    }

    pub(crate) fn sync(&self) -> Result<()> {
        let sequence = self.versions.sequence();
        if self.log.is_durable(sequence) || !self.health.opened_for_writing() {
            return Ok(());
        }
        let committed = self.health.guard(|| {
            if self.log.commit(sequence)? {
                return Ok(());
            }
            let checkpoint = &mut *self.checkpoint.lock();
            // The checkpoint that this has waited for may have let the log take over again.
            self.health.ensure_writable()?;
            if self.log.commit(sequence)? {
                return Ok(());
            }
            self.sealer.seal_all()?;
            self.write_checkpoint(checkpoint)
        });
        // Closing makes everything durable too.
        committed.or_else(|error| if self.log.is_durable(sequence) { Ok(()) } else { Err(error) })
    }

    /// Makes the tree durable if it has changed, which frees what it no longer holds. Returns whether it had.
    pub(super) fn checkpoint(&self) -> Result<bool> {
        let checkpoint = &mut *self.checkpoint.lock();
        let is_due = self.is_behind(checkpoint);
        if is_due {
            self.health.guard(|| self.write_checkpoint(checkpoint))?;
        }
        Ok(is_due)
    }

    /// Replaces a manifest that is mostly dead by a smaller one, given how many nodes are alive.
    pub(super) fn shrink_manifest(&self, live_nodes: Option<usize>) -> Result<()> {
        self.replace_manifest_if(|manifest| live_nodes.is_some_and(|nodes| manifest.is_hollow(nodes)))
    }

    /// Writes a new manifest, which has nothing dead, if the present one is worth that.
    pub(super) fn replace_manifest_if(&self, is_wasteful: impl FnOnce(&Manifest) -> bool) -> Result<()> {
        let checkpoint = &mut *self.checkpoint.lock();
        if is_wasteful(&checkpoint.manifest) {
            checkpoint.manifest.retire();
            self.health.guard(|| self.write_checkpoint(checkpoint))?;
        }
        Ok(())
    }

    fn is_behind(&self, checkpoint: &Checkpoint) -> bool {
        !Arc::ptr_eq(&checkpoint.trees[0], &self.versions.tree())
    }

    fn write_checkpoint(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let (Sealed { tree, sequence, declared }, disk) = (self.versions.sealed(), self.runs.disk());
        checkpoint.trees.push(tree.clone());

        // 1. The new headers join the runs on the device. A crash leaves the old checkpoint and its log, which name
        //    none of this.
        checkpoint.manifest.save(&tree, &declared, disk, self.runs.allocator())?;
        disk.flush()?;

        // 2. The other slot gets the new superblock. A crash leaves either checkpoint, and both are whole.
        checkpoint.superblock.sequence = sequence;
        checkpoint.superblock.manifest = checkpoint.manifest.place.clone();
        self.write_superblock(checkpoint)?;

        // 3. Only now may the space of the old tree and the old manifest be used again.
        checkpoint.trees = vec![tree];
        checkpoint.manifest.confirm();
        self.versions.note_checkpoint(sequence);
        Ok(())
    }

    fn write_superblock(&self, Checkpoint { superblock, .. }: &mut Checkpoint) -> Result<()> {
        superblock.generation += 1;
        superblock.log_start = self.log.start_after(superblock.sequence);
        superblock.next_origin = self.runs.next_origin();
        superblock.write(self.runs.disk())?;
        self.runs.disk().flush()?;
        self.log.follow(superblock);
        Ok(())
    }

    /// Writes the first checkpoint of a new store, to both slots.
    pub(super) fn format(&self) -> Result<()> {
        let checkpoint = &mut *self.checkpoint.lock();
        self.write_checkpoint(checkpoint)?;
        self.write_superblock(checkpoint)?;
        self.versions.start_logging();
        Ok(())
    }

    /// Starts a new log. A crash before that is durable leaves the store as it was found.
    pub(super) fn begin_writing(&self, repairs: Repairs) -> Result<()> {
        let checkpoint = &mut *self.checkpoint.lock();
        checkpoint.superblock.secure(repairs, &mut checkpoint.manifest, self.runs.disk(), self.runs.allocator())?;
        let has_crashed = !std::mem::take(&mut checkpoint.superblock.is_clean);
        if has_crashed {
            self.sealer.seal_all()?;
            self.write_checkpoint(checkpoint)?;
        } else {
            self.write_superblock(checkpoint)?;
        }
        self.versions.start_logging();
        Ok(())
    }

    /// Leaves everything in the tree and marks the store clean. `settle` is told whether the tree has changed, and
    /// returns something that keeps it from changing further.
    pub(super) fn close<Still>(&self, settle: impl FnOnce(bool) -> Result<Still>) -> Result<()> {
        let checkpoint = &mut *self.checkpoint.lock();
        self.health.guard(|| {
            self.sealer.seal_all()?;
            let _still = settle(self.is_behind(checkpoint))?;
            checkpoint.superblock.is_clean = true;
            if self.is_behind(checkpoint) {
                self.write_checkpoint(checkpoint)?;
            } else {
                self.write_superblock(checkpoint)?;
            }
            // With the same state in both slots, no damage can bring back an older one.
            self.write_superblock(checkpoint)?;
            self.health.close();
            Ok(())
        })
    }

    /// How many copies of the superblock and the manifest are bad.
    pub(super) fn bad_copies(&self) -> u64 {
        let (Checkpoint { superblock, manifest, .. }, disk) = (&*self.checkpoint.lock(), self.runs.disk());
        // A crash can leave a superblock half written, and that is no damage.
        let is_settled = self.health.opened_for_writing() || superblock.is_clean;
        u64::from(is_settled && superblock.has_bad_copy(disk)) + manifest.bad_copies(disk)
    }

    /// Writes all copies anew, from memory.
    pub(super) fn rewrite_copies(&self) -> Result<()> {
        let checkpoint = &mut *self.checkpoint.lock();
        checkpoint.manifest.retire();
        self.health.guard(|| self.write_checkpoint(checkpoint).and_then(|()| self.write_superblock(checkpoint)))
    }

    /// The last superblock, and the space that the manifest takes.
    pub(crate) fn describe(&self) -> (Superblock, u64) {
        let checkpoint = self.checkpoint.lock();
        (checkpoint.superblock.clone(), 2 * checkpoint.manifest.place.capacity_bytes())
    }

    /// No run has this origin or a later one.
    pub(crate) fn next_origin(&self) -> u64 {
        self.runs.next_origin()
    }

    /// How long ago the last commit was, and how many batches have come since.
    pub(crate) fn lag(&self) -> (Duration, u64) {
        self.log.lag(self.versions.sequence())
    }

    pub(crate) fn set_label(&self, label: &str) -> Result<()> {
        self.health.ensure_writable()?;
        let checkpoint = &mut *self.checkpoint.lock();
        checkpoint.superblock.label = validate_label(label)?;
        self.health.guard(|| self.write_superblock(checkpoint))
    }

    pub(crate) fn grow(&self, size_bytes: u64) -> Result<()> {
        self.health.ensure_writable()?;
        let checkpoint = &mut *self.checkpoint.lock();
        let (old_bytes, size_bytes) = (checkpoint.superblock.size_bytes, size_bytes / SECTOR * SECTOR);
        self.runs.disk().check_size(size_bytes)?;
        let refusal = if old_bytes == Extent::LIMIT {
            "it has no size limit; it grows for as long as its host has room".into()
        } else if size_bytes < old_bytes {
            format!("it has {} MiB already, and cannot shrink", in_mib(old_bytes))
        } else {
            checkpoint.superblock.size_bytes = size_bytes;
            self.health.guard(|| self.write_superblock(checkpoint))?;
            self.runs.allocator().grow(size_bytes);
            return Ok(());
        };
        Err(Error::Invalid(refusal))
    }
}
