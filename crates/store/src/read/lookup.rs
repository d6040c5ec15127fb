//! Point queries.

use std::sync::Arc;

use bytes::Bytes;

use super::{Version, stack};
use crate::error::{Error, Result};
use crate::memtable::Memtable;
use crate::message::Kind;
use crate::range::{Cut, Direction, Range};
use crate::run::{Fault, Fetch, Reader};
use crate::tree::{Edge, Layer, Slice};

enum Progress {
    /// Older messages may still matter.
    Open,
    /// The rest of the answer is behind this GOTO.
    Sent(Edge),
    /// This is the value beneath the upserts.
    Found(Option<Bytes>),
}

/// One key on its way from the newest message to the oldest.
pub(crate) struct Lookup<'a> {
    key: &'a [u8],
    /// Newest first.
    upserts: Vec<Bytes>,
    progress: Progress,
    ahead_chunks: usize,
}

impl<'a> Lookup<'a> {
    /// Does the part that needs the memtable that takes writes. It waits for nothing, so a lock may be held.
    pub(crate) fn start(key: &'a [u8], active: &Memtable) -> Self {
        let mut lookup = Self { key, upserts: Vec::new(), progress: Progress::Open, ahead_chunks: 0 };
        lookup.visit_memtable(active);
        lookup
    }

    pub(crate) fn finish(mut self, version: &Arc<Version>) -> Result<Option<Bytes>> {
        version.frozen.iter().for_each(|frozen| self.visit_memtable(&frozen.memtable));
        let tree = &version.tree;
        let base = match std::mem::replace(&mut self.progress, Progress::Open) {
            Progress::Open => self.descend(version, &tree.inbox, tree.root.as_slice()),
            Progress::Sent(target) => self.descend(version, &[], &[target]),
            Progress::Found(base) => Ok(base),
        };
        let base = base.map_err(|error| Fault { range: Range::inclusive(self.key, self.key), error }.into_error())?;
        stack::read_ahead(version, self.key, self.ahead_chunks);
        if self.upserts.is_empty() {
            return Ok(base);
        }
        let upserts = self.upserts.iter().rev().map(|deltas| &deltas[..]);
        Ok(version.context.functions.resolve(base.as_deref(), upserts)?.map(Bytes::from))
    }

    /// Takes in a message, and returns the base if it settles that.
    fn take(&mut self, kind: Kind, payload: Bytes) -> Option<Option<Bytes>> {
        match kind {
            Kind::Put => return Some(Some(payload)),
            Kind::Delete => return Some(None),
            Kind::Upsert => self.upserts.push(payload),
        }
        None
    }

    fn visit_memtable(&mut self, memtable: &Memtable) {
        if !matches!(self.progress, Progress::Open) {
            return;
        }
        if let Some(base) =
            memtable.points.get(self.key).and_then(|entry| self.take(entry.kind, entry.shared_payload()))
        {
            self.progress = Progress::Found(base);
        } else if memtable.range_messages() > 0
            && let Some(message) = memtable.nearest_range(&Cut::before(self.key.to_vec()), Direction::Forward)
            && message.range.as_ref().contains(self.key)
        {
            self.progress = message.target.clone().map_or(Progress::Found(None), Progress::Sent);
        }
    }

    fn descend<'t>(
        &mut self,
        version: &Version,
        mut layers: &'t [Layer],
        mut edges: &'t [Edge],
    ) -> Result<Option<Bytes>> {
        let (mut key, mut scratch) = (self.key, Vec::new());
        loop {
            let mut next = None;
            for layer in layers.iter().filter(|layer| layer.range().contains(key)) {
                match layer {
                    Layer::Slice(slice) => match self.visit_slice(&version.context.reader, slice, key, &mut scratch) {
                        Ok(Some(base)) => return Ok(base),
                        Ok(None) => {}
                        Err(Error::Damaged(_)) if version.skips_damage => {}
                        Err(error) => return Err(error),
                    },
                    Layer::Erase(ranges) if holder(ranges, |range| range, key).is_some() => return Ok(None),
                    Layer::Erase(_) => {}
                    Layer::Goto(target) => {
                        next = Some(target);
                        break;
                    }
                }
            }
            let Some(edge) = next.or_else(|| holder(edges, |edge| &edge.range, key)) else { return Ok(None) };
            (key, layers, edges) = (&key[edge.prefix().len()..], &edge.node.layers, &edge.node.edges);
        }
    }

    fn visit_slice(
        &mut self,
        reader: &Reader,
        slice: &Slice,
        key: &[u8],
        scratch: &mut Vec<u8>,
    ) -> Result<Option<Option<Bytes>>> {
        let mut key = &key[slice.translation.strip..];
        if !slice.translation.prefix.is_empty() {
            slice.translation.prefix.clone_into(scratch);
            scratch.extend_from_slice(key);
            key = scratch;
        }
        let index = reader.index(&slice.run)?;
        let Some(number) = index.find(key) else { return Ok(None) };
        let mut fetch = Fetch::default();
        let block = reader.block(&slice.run, &index, number, || number..number + 1, &mut fetch)?;
        self.ahead_chunks = self.ahead_chunks.max(fetch.ahead_chunks);
        Ok(block.find(key).and_then(|at| self.take(block.kind(at), block.shared_payload(at))))
    }
}

/// The one of some sorted, disjoint things whose range holds `key`.
fn holder<'a, T>(items: &'a [T], range: impl Fn(&T) -> &Range, key: &[u8]) -> Option<&'a T> {
    let at = items.partition_point(|item| range(item).end.as_ref() <= Cut::before(key));
    items.get(at).filter(|item| range(item).start.as_ref() <= Cut::before(key))
}
