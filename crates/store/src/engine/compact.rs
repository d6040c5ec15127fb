//! Compaction: rewriting a run without the parts that no slice refers to.

use std::collections::HashMap;
use std::sync::Arc;

use super::maintain::Maintainer;
use super::{Effort, Engine};
use crate::device::SECTOR;
use crate::error::{Error, Result};
use crate::range::Direction;
use crate::run::{Appetite, Builder, Run, RunCursor};
use crate::space::Need;
use crate::tree::{Census, Draft, Edge, Knowledge, Layer, Node, Slice, Translation, Usage};

impl Engine {
    /// Rewrites runs without what no slice refers to, once for all who share the rest.
    pub(super) fn compact_runs(
        &self,
        root: &Edge,
        census: &Census<'_>,
        effort: Effort,
        maintainer: &mut Maintainer,
    ) -> Result<bool> {
        let mut candidates = Vec::new();
        for usage in census.runs.values().filter(|usage| !usage.is_damaged()) {
            let (run, all_bytes) = (usage.run, usage.run.data_bytes());
            if all_bytes <= SECTOR || maintainer.unreadable_runs.contains(&run.id) {
                continue;
            }
            let visible_bytes = usage.visible_share(&self.context.reader, all_bytes);
            if all_bytes - visible_bytes >= (all_bytes / effort.run_parts()).max(SECTOR) {
                candidates.push((visible_bytes, usage));
            }
        }
        candidates.sort_by_key(|(visible_bytes, usage)| visible_bytes * 1024 / usage.run.data_bytes());

        let (mut successors, mut written_bytes) = (HashMap::new(), 0);
        for (visible_bytes, usage) in candidates {
            match self.compact(usage, visible_bytes) {
                Ok(Some(successor)) => _ = successors.insert(usage.run.id, successor),
                Ok(None) | Err(Error::Damaged(_)) => _ = maintainer.unreadable_runs.insert(usage.run.id),
                Err(Error::Full) => break,
                Err(error) => return Err(error),
            }
            written_bytes += visible_bytes + SECTOR;
            if written_bytes >= 2 * self.shape.leaf_bytes.max(1 << 18) {
                break;
            }
        }
        if successors.is_empty() {
            return Ok(false);
        }
        let moved = |layer: &Layer| match layer.slice().and_then(|slice| Some((slice, successors.get(&slice.run.id)?)))
        {
            Some((slice, run)) => {
                Layer::Slice(Slice { run: run.clone(), knowledge: Knowledge::Unmeasured, ..slice.clone() })
            }
            None => layer.clone(),
        };
        let repoint = |node: &Node| {
            let draft = || Draft { layers: node.layers.iter().map(moved).collect(), ..node.draft() };
            node.slices().any(|slice| successors.contains_key(&slice.run.id)).then(|| vec![draft()])
        };
        self.replace_root(self.reshaper().rewrite(root, |_| true, repoint), 0);
        Ok(true)
    }

    fn compact(&self, usage: &Usage<'_>, visible_bytes: u64) -> Result<Option<Arc<Run>>> {
        let (reader, same_keys) = (&self.context.reader, Translation::default());
        let mut builder = Builder::new(self.disk(), self.shape, self.compression, visible_bytes);
        for range in usage.visible_ranges() {
            let cursor =
                RunCursor::open(reader, usage.run, &same_keys, range.as_ref(), Direction::Forward, Appetite::Once);
            let Some(mut cursor) = cursor.map_err(|fault| fault.error)? else { continue };
            while cursor.advance(reader).map_err(|fault| fault.error)? {
                if let Some(fault) = cursor.fault {
                    return Err(fault.error);
                }
                let (kind, payload) = cursor.message();
                builder.add(cursor.key(), kind, payload);
            }
        }
        // It can come out larger if it was compressed better than the store now compresses.
        let built = builder.finish().filter(|built| built.device_bytes() <= usage.run.device_bytes());
        built.map(|built| Ok(self.write_run(built, Some(usage.run.origin), Some(Need::Compaction))?.run)).transpose()
    }
}
