//! Compaction: rewriting a run without the parts that no slice refers to, once for all who share the rest.

use std::collections::HashMap;
use std::sync::Arc;

use super::root::Root;
use super::survey::Survey;
use super::worklist::{Effort, Verdict};
use crate::device::SECTOR;
use crate::engine::run_writer::RunWriter;
use crate::error::{Error, Result};
use crate::range::{Direction, Range, Translation};
use crate::run::{Builder, ReadHint, Reader, Run, RunCursor};
use crate::space::{Allocator, Need};
use crate::tree::{Draft, Layer, Node, Slice, SliceState, Usage};

/// Returns whether it compacted any.
pub(super) fn compact_runs(root: &mut Root, writer: &RunWriter, effort: Effort) -> Result<bool> {
    let (Survey { census, runs, .. }, context) = root.survey();
    let (mut successors, mut written_bytes) = (HashMap::new(), 0);
    for (visible_bytes, usage) in runs.best(effort, |id| judge(census.usage(id), &context.reader)) {
        match compact(&usage, visible_bytes, &context.reader, writer) {
            Ok(Some(successor)) => _ = successors.insert(usage.run.id, successor),
            Ok(None) | Err(Error::Damaged(_)) => runs.forget(usage.run.id),
            Err(Error::Full) => break,
            Err(error) => return Err(error),
        }
        written_bytes += visible_bytes + SECTOR;
        if written_bytes >= Allocator::rewrite_bytes(context.shape.leaf_bytes).max(512 << 10) {
            break;
        }
    }
    if successors.is_empty() {
        return Ok(false);
    }
    repoint(root, &successors, |slice, run| Slice { run: run.clone(), ..slice.clone() });
    Ok(true)
}

/// The runs that have least left go first.
fn judge<'a>(usage: Usage<'a>, reader: &Reader) -> Option<Verdict<(u64, Usage<'a>)>> {
    let all_bytes = usage.run.data_bytes();
    if all_bytes <= SECTOR || usage.is_damaged() {
        return None;
    }
    let visible_bytes = usage.visible_share(reader, all_bytes);
    let effort = Effort::least(|effort| all_bytes - visible_bytes >= (all_bytes / effort.run_parts()).max(SECTOR))?;
    Some(Verdict { effort, rank: visible_bytes * 1024 / all_bytes, work: (visible_bytes, usage) })
}

fn compact(usage: &Usage<'_>, visible_bytes: u64, reader: &Reader, writer: &RunWriter) -> Result<Option<Arc<Run>>> {
    let (mut builder, same_keys) = (writer.builder(visible_bytes), Translation::default());
    for range in usage.visible_ranges() {
        copy_range(usage.run, &same_keys, &range, reader, &mut builder)?;
    }
    // It can come out larger if it was compressed better than the store now compresses.
    let built = builder.finish().filter(|built| built.device_bytes() <= usage.run.device_bytes());
    built.map(|built| Ok(writer.write(built, Some(usage.run.origin), Some(Need::Compaction))?.run)).transpose()
}

/// Adds the messages of a range, under the keys that `translation` takes to the run.
pub(super) fn copy_range(
    run: &Arc<Run>,
    translation: &Translation,
    range: &Range,
    reader: &Reader,
    builder: &mut Builder,
) -> Result<()> {
    let cursor = RunCursor::open(reader, run, translation, range.as_ref(), Direction::Forward, ReadHint::Once);
    let Some(mut cursor) = cursor.map_err(|fault| fault.error)? else { return Ok(()) };
    while cursor.advance(reader).map_err(|fault| fault.error)? {
        if let Some(fault) = cursor.fault {
            return Err(fault.error);
        }
        let (kind, payload) = cursor.message();
        builder.add(cursor.key(), kind, payload);
    }
    Ok(())
}

/// Moves every slice of the runs that have a successor, which are given by id. `moved` tells where to.
pub(super) fn repoint<T>(root: &mut Root, successors: &HashMap<u64, T>, moved: impl Fn(&Slice, &T) -> Slice) {
    let census = &root.survey().0.census;
    let on_the_way = census.with_ancestors(successors.keys().flat_map(|id| census.holders(*id)));
    let move_layer = |layer: &Layer| match layer.slice().and_then(|old| Some((old, successors.get(&old.run.id)?))) {
        Some((old, successor)) => Layer::Slice(Slice { state: SliceState::Unmeasured, ..moved(old, successor) }),
        None => layer.clone(),
    };
    let move_layers = |node: &Node| {
        let has_any = node.slices().any(|slice| successors.contains_key(&slice.run.id));
        has_any.then(|| vec![Draft { layers: node.layers.iter().map(move_layer).collect(), ..node.draft() }])
    };
    root.rewrite(|node| on_the_way.contains(&node.id), move_layers);
}
