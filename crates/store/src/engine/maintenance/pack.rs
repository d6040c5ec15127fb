//! Packing: rewriting many tiny runs as one, for all who share them.
//!
//! A run takes two sectors however little it holds, and each removal from a full store may leave one. Those of
//! different leaves cannot be merged. So each visible part gets a number in front of its keys, and the slices get that
//! number in their translations.

use std::collections::HashMap;

use super::compact::{copy_range, repoint};
use super::root::Root;
use super::survey::Survey;
use super::worklist::{Effort, Verdict};
use crate::device::SECTOR;
use crate::engine::run_writer::RunWriter;
use crate::error::{Error, Result};
use crate::range::{Range, Translation};
use crate::run::{Builder, Reader};
use crate::space::Need;
use crate::tree::{Slice, Usage};

/// The most that the runs of one pack may show.
pub(super) const PACK_BYTES: u64 = 4 * SECTOR;
/// Fewer runs are not worth a checkpoint.
const PACK_RUNS_MIN: usize = 8;

/// A visible range of an old run, and what stands for the first `strip` bytes of its keys in the pack.
struct Part {
    range: Range,
    strip: usize,
    number: [u8; 4],
}

/// Returns whether it has packed any, or found that one cannot be read.
pub(super) fn pack_runs(root: &mut Root, writer: &RunWriter) -> Result<bool> {
    let (Survey { census, tiny_runs, .. }, context) = root.survey();
    let (mut members, mut bytes) = (Vec::new(), 0);
    for (visible_bytes, usage) in tiny_runs.best(Effort::Thorough, |id| judge(census.usage(id), &context.reader)) {
        bytes += visible_bytes;
        members.extend((bytes <= PACK_BYTES).then_some(usage));
    }
    if members.len() < PACK_RUNS_MIN {
        return Ok(false);
    }
    let (mut builder, mut numbers, mut parts) = (writer.builder(PACK_BYTES), 0.., HashMap::new());
    for usage in &members {
        match add_parts(&mut builder, usage, &mut numbers, &context.reader) {
            Err(Error::Damaged(_)) => {
                tiny_runs.forget(usage.run.id);
                return Ok(true);
            }
            added => parts.insert(usage.run.id, added?),
        };
    }
    // It can come out larger if they were compressed better than the store now compresses.
    let old_bytes = members.iter().map(|usage| usage.run.device_bytes()).sum();
    let Some(built) = builder.finish().filter(|built| built.device_bytes() < old_bytes) else { return Ok(false) };
    let pack = match writer.write(built, None, Some(Need::Compaction)) {
        Err(Error::Full) => return Ok(false),
        written => written?.run,
    };
    repoint(root, &parts, |slice, parts| Slice {
        run: pack.clone(),
        translation: translate(slice, parts),
        ..slice.clone()
    });
    Ok(true)
}

/// The runs that have least left go first.
fn judge<'a>(usage: Usage<'a>, reader: &Reader) -> Option<Verdict<(u64, Usage<'a>)>> {
    if usage.run.data_bytes() > SECTOR || usage.is_damaged() {
        return None;
    }
    let visible_bytes = usage.visible_share(reader, usage.run.data_bytes());
    let is_tiny = visible_bytes <= PACK_BYTES / PACK_RUNS_MIN as u64;
    is_tiny.then_some(Verdict { effort: Effort::Thorough, rank: visible_bytes, work: (visible_bytes, usage) })
}

/// Each part loses the prefix that its slices supply. So a pack that is packed again keeps none of its old numbers.
fn add_parts(
    builder: &mut Builder,
    usage: &Usage<'_>,
    numbers: &mut impl Iterator<Item = u32>,
    reader: &Reader,
) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for (range, number) in usage.visible_ranges().into_iter().zip(numbers.map(u32::to_be_bytes)) {
        let prefix = usage.supplied_prefix(&range);
        let (strip, to_old) = (prefix.len(), Translation { strip: number.len(), prefix });
        copy_range(usage.run, &to_old, &range.as_ref().rebased(strip, &number), reader, builder)?;
        parts.push(Part { range, strip, number });
    }
    Ok(parts)
}

/// The translation that takes a slice's keys to where its part lies in the pack.
fn translate(slice: &Slice, parts: &[Part]) -> Translation {
    let (start, old) = (slice.range_in_run().start, &slice.translation);
    let part = &parts[parts.partition_point(|part| part.range.end <= start)];
    Translation { strip: old.strip, prefix: [&part.number, &old.prefix[part.strip..]].concat() }
}
