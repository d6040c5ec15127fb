//! Opening a store, from the superblock to the skeleton to the log, and closing it.

use std::sync::Arc;

use super::pace::Pace;
use super::{Engine, Foundation};
use crate::device::{Device, Disk};
use crate::durable::log::Log;
use crate::durable::manifest::Manifest;
use crate::durable::superblock::Superblock;
use crate::error::{Error, Result, ensure};
use crate::options::Options;
use crate::space::Allocator;
use crate::tree::{Layer, Tree, unique_nodes};

pub(crate) fn open(device: impl Device, options: Options) -> Result<Engine> {
    let (disk, salvage) = (Disk::new(device, options.cache_bytes), options.salvage);
    let (superblock, repairs) = Superblock::read(&disk, salvage)?;
    let foundation = Foundation::new(disk, superblock.clone(), &options);
    let Foundation { disk, allocator, .. } = &foundation;
    let (manifest, loaded) = Manifest::open(disk, superblock.manifest.clone(), superblock.shape, allocator)?;
    loaded.declared.iter().try_for_each(|(id, name)| options.functions.require(*id, name))?;
    let end = claim_runs(&loaded.tree, allocator)?;
    let needed_bytes = if disk.device.host_free_bytes().is_some() { end } else { superblock.size_bytes };
    ensure(salvage || needed_bytes <= disk.device.len_bytes()?, "the image has been cut short")?;

    let mut engine = foundation.assemble(manifest, loaded, options);
    if !superblock.is_clean {
        match replay(&engine, &superblock) {
            Err(damage @ Error::Damaged(_)) if salvage => engine.passed_over = Some(damage),
            replayed => replayed?,
        }
    }
    if engine.health.opened_for_writing() {
        engine.committer.begin_writing(repairs)?;
    }
    Ok(engine)
}

fn replay(engine: &Engine, superblock: &Superblock) -> Result<()> {
    let recovered = Log::recover(&engine.context.reader.disk, superblock)?;
    for batch in recovered.batches {
        engine.backlog.add(engine.versions.replay(batch)?);
    }
    recovered.loss.map_or(Ok(()), Err)
}

/// Marks the space of every run as used, and returns where the last one ends.
fn claim_runs(tree: &Tree, allocator: &Arc<Allocator>) -> Result<u64> {
    let nodes = unique_nodes(tree.tops(), |_| true);
    let mut end = 0;
    for slice in nodes.iter().flat_map(|node| &node.layers).chain(&tree.inbox).filter_map(Layer::slice) {
        if slice.run.lease.get().is_none() {
            let lease = allocator.claim(slice.run.extents.clone())?;
            end = slice.run.lease.get_or_init(|| lease).extents.iter().fold(end, |end, extent| extent.end().max(end));
        }
    }
    Ok(end)
}

/// Stops the threads, leaves everything in the tree and marks the store clean. It makes up to `merges` merges first.
pub(crate) fn close(engine: &Engine, merges: usize) -> Result<()> {
    let Engine { health, maintainer, .. } = engine;
    let _alone = engine.writer.exclude();
    engine.scheduler.stop();
    if !health.opened_for_writing() || health.is_closed() {
        return Ok(());
    }
    engine.committer.close(|has_changed| {
        for _ in 0..if has_changed { merges } else { 0 } {
            maintainer.merge(Pace::Steady)?;
        }
        Ok(maintainer.hold_still())
    })?;
    engine.allocator.give_back();
    Ok(())
}
