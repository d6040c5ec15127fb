//! Making batches durable: by a log record if they are few, and by a checkpoint otherwise.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Engine;
use crate::device::{Extent, SECTOR, in_mib};
use crate::durable::journal::Journal;
use crate::durable::log::Log;
use crate::durable::superblock::Superblock;
use crate::error::{Error, Result};
use crate::tree::Tree;

pub(super) struct Committer {
    /// The last one that was written.
    pub superblock: Superblock,
    pub journal: Journal,
    pub log: Log,
    /// The tree of the durable checkpoint, and then that of one being written. Holding them keeps their runs in place.
    pub trees: Vec<Arc<Tree>>,
}

impl Engine {
    /// Callers that arrive during a commit share the next one.
    pub(crate) fn sync(&self) -> Result<()> {
        let target = self.state.read().sequence;
        let is_durable = || self.durable_sequence.load(Acquire) >= target;
        if is_durable() || !self.is_writable {
            return Ok(());
        }
        let mut committer = self.committer.lock();
        if is_durable() {
            return Ok(());
        }
        self.guarded(|| {
            if self.commit_to_log(&mut committer)? {
                return Ok(());
            }
            self.seal_all()?;
            self.write_checkpoint(&mut committer)
        })
    }

    fn commit_to_log(&self, committer: &mut Committer) -> Result<bool> {
        let durable_sequence = self.durable_sequence.load(Acquire);
        let Some(batches) = self.state.write().unlogged.take_after(durable_sequence) else { return Ok(false) };
        if !committer.log.append(self.disk(), committer.superblock.generation, durable_sequence + 1, &batches)? {
            return Ok(false);
        }
        self.disk().flush()?;
        self.durable_sequence.fetch_max(durable_sequence + batches.len() as u64, Release);
        Ok(true)
    }

    /// Makes the tree durable if it has changed, which frees what it no longer holds. Returns whether it had.
    pub(super) fn checkpoint(&self) -> Result<bool> {
        let mut committer = self.committer.lock();
        let is_due = !Arc::ptr_eq(&committer.trees[0], &self.tree());
        if is_due {
            self.guarded(|| self.write_checkpoint(&mut committer))?;
        }
        Ok(is_due)
    }

    pub(crate) fn journal_bytes(&self) -> u64 {
        2 * self.committer.lock().journal.place.capacity_bytes()
    }

    /// Replaces a journal that is mostly dead by a smaller one.
    pub(super) fn shrink_journal(&self) -> Result<()> {
        let mut committer = self.committer.lock();
        if committer.journal.is_hollow(&self.tree()) {
            committer.journal.retire();
            self.guarded(|| self.write_checkpoint(&mut committer))?;
        }
        Ok(())
    }

    pub(super) fn write_checkpoint(&self, committer: &mut Committer) -> Result<()> {
        let (tree, sequence, declared) = {
            let state = self.state.read();
            (state.version.tree.clone(), state.version.sealed_sequence, state.declared.clone())
        };
        committer.trees.push(tree.clone());

        // 1. The new headers join the runs on the device. A crash leaves the old checkpoint and its log, which name
        //    none of this.
        committer.journal.save(&tree, &declared, self.disk(), &self.allocator)?;
        self.disk().flush()?;

        // 2. The other slot gets the new superblock. A crash leaves either checkpoint, and both are whole.
        committer.superblock.sequence = sequence;
        committer.superblock.journal = committer.journal.place.clone();
        self.write_superblock(committer)?;

        // 3. Only now may the space of the old tree, the old journal and the old log records be used again.
        committer.trees = vec![tree];
        committer.journal.confirm();
        committer.log.release(sequence);
        self.state.write().unlogged.checkpoint_sequence = sequence;
        self.durable_sequence.fetch_max(sequence, Release);
        Ok(())
    }

    pub(super) fn write_superblock(&self, committer: &mut Committer) -> Result<()> {
        let superblock = &mut committer.superblock;
        superblock.generation += 1;
        superblock.log_start = committer.log.start_after(superblock.sequence);
        superblock.next_origin = self.next_origin.load(Relaxed);
        superblock.write(self.disk())?;
        Ok(self.disk().flush()?)
    }

    /// The format's version on the device, and the label.
    pub(crate) fn version_and_label(&self) -> (u32, String) {
        let superblock = &self.committer.lock().superblock;
        (superblock.version, superblock.label.clone())
    }

    pub(crate) fn set_label(&self, label: &str) -> Result<()> {
        self.ensure_writable()?;
        let mut committer = self.committer.lock();
        committer.superblock.label = crate::options::validate_label(label)?;
        self.guarded(|| self.write_superblock(&mut committer))
    }

    pub(crate) fn grow(&self, size_bytes: u64) -> Result<()> {
        self.ensure_writable()?;
        let mut committer = self.committer.lock();
        let (old_bytes, size_bytes) = (committer.superblock.size_bytes, size_bytes / SECTOR * SECTOR);
        self.disk().check_size(size_bytes)?;
        let refusal = if old_bytes == Extent::LIMIT {
            "it has no size limit; it grows for as long as its host has room".into()
        } else if size_bytes < old_bytes {
            format!("it has {} MiB already, and cannot shrink", in_mib(old_bytes))
        } else {
            committer.superblock.size_bytes = size_bytes;
            self.guarded(|| self.write_superblock(&mut committer))?;
            self.allocator.grow(size_bytes);
            self.bells.maintain.ring();
            return Ok(());
        };
        Err(Error::Invalid(refusal))
    }
}
