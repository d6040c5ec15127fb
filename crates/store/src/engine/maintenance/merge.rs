//! Running merges: rewriting some of a node's slices as fewer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::engine::pace::{Pace, Pacer};
use crate::engine::run_writer::RunWriter;
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::pool::in_parallel;
use crate::range::{Direction, RangeRef};
use crate::read::{Context, Merger, Source};
use crate::run::{Fault, ReadHint, RunCursor};
use crate::space::Need;
use crate::tree::policy::{self, Plan};
use crate::tree::{Draft, Layer, Node, Slice};

/// The most jobs that a round looks through for those that are the same.
const MAX_JOBS: usize = 256;

pub(super) struct Job<'a> {
    pub node: &'a Node,
    pub plan: Plan<'a>,
    pub need: Need,
}

impl Job<'_> {
    fn input_bytes(&self) -> u64 {
        policy::total(self.plan.inputs()).bytes
    }

    /// Clones of one node often have the same layers. They then share the merge, and so the result.
    fn is_same_merge(&self, other: &Self) -> bool {
        self.plan.inputs() == other.plan.inputs() && self.plan.is_bottom() == other.plan.is_bottom()
    }
}

pub(super) struct Merges {
    context: Arc<Context>,
    runs: Arc<RunWriter>,
    pacer: Arc<Pacer>,
    count: AtomicU64,
}

impl Merges {
    pub(super) fn new(context: &Arc<Context>, runs: &Arc<RunWriter>, pacer: &Arc<Pacer>) -> Self {
        Self { context: context.clone(), runs: runs.clone(), pacer: pacer.clone(), count: AtomicU64::new(0) }
    }

    pub(super) fn runs(&self) -> &RunWriter {
        &self.runs
    }

    pub(super) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// A job that may use the reserve is always tried, since it may write far less than it reads.
    pub(super) fn has_room_for(&self, job: &Job<'_>) -> bool {
        job.need != Need::Ordinary || self.runs.allocator().promise(job.input_bytes(), job.need).is_ok()
    }

    /// Runs the first of `jobs`, a few leaves' worth at most. Returns what their nodes are to become, by id.
    pub(super) fn run<'a>(&self, jobs: impl Iterator<Item = Job<'a>>, pace: Pace) -> Result<HashMap<u64, Draft>> {
        let (threads, shape) = (self.pacer.merge_threads(pace), self.context.shape);
        let mut groups: Vec<Vec<Job<'_>>> = Vec::new();
        // Threads that have several jobs each spend less of a round waiting for the last.
        let leaves = if pace == Pace::Hurried && threads > 1 { 4 * threads } else { threads };
        let mut budget_bytes = shape.leaf_bytes.max(1 << 18) * leaves as u64;
        for job in jobs.take(MAX_JOBS) {
            if let Some(group) = groups.iter_mut().find(|group| group[0].is_same_merge(&job)) {
                group.push(job);
            } else if budget_bytes > 0 && self.has_room_for(&job) {
                budget_bytes = budget_bytes.saturating_sub(job.input_bytes() + shape.small_bytes());
                groups.push(vec![job]);
            }
        }

        let mut drafts = HashMap::new();
        for (group, outcome) in groups.iter().zip(in_parallel(&groups, threads, |group| self.merge(&group[0]))) {
            let outputs = match outcome {
                Err(Error::Full) => continue,
                outcome => outcome?,
            };
            for Job { node, plan, .. } in group {
                let (newer, older) = (&plan.slices[..plan.window.start], &plan.slices[plan.window.end..]);
                let slices = newer.iter().copied().chain(&outputs).chain(older.iter().copied());
                let layers = slices.cloned().map(Layer::Slice).collect();
                drafts.insert(node.id, Draft { height: node.height, layers, edges: node.edges.clone() });
            }
        }
        Ok(drafts)
    }

    /// The slices to put in place of a job's inputs. If one is damaged, they are the same with the damage set apart.
    fn merge(&self, job: &Job<'_>) -> Result<Vec<Slice>> {
        let (inputs, is_bottom, context) = (job.plan.inputs(), job.plan.is_bottom(), &*self.context);
        let set_apart = |culprit: Option<&Slice>, fault: &Fault| {
            tracing::warn!("merging goes around data that is {}", fault.error);
            let pieces = |input: &&Slice| match culprit {
                Some(culprit) if !std::ptr::eq(*input, culprit) => vec![(*input).clone()],
                _ => input.isolate(&fault.range),
            };
            inputs.iter().flat_map(pieces).collect()
        };
        let (mut sources, mut opened) = (Vec::new(), Vec::new());
        for &input in inputs {
            let range = input.range.as_ref();
            match RunCursor::open(
                &context.reader,
                &input.run,
                &input.translation,
                range,
                Direction::Forward,
                ReadHint::Once,
            ) {
                Ok(cursor) => {
                    opened.extend(cursor.is_some().then_some(input));
                    sources.extend(cursor.map(Source::Run));
                }
                Err(fault) => return Ok(set_apart(Some(input), &fault)),
            }
        }

        let range = inputs.iter().map(|input| input.range.as_ref()).reduce(RangeRef::hull).unwrap_or(RangeRef::ALL);
        let (mut merger, mut fault) = (Merger::new(sources, range, Direction::Forward, is_bottom), None);
        let outputs = self.runs.write_all(job.input_bytes(), Some(job.need), |sink| {
            while merger.advance(context).map_err(|found| fault.insert(found).1.error.clone())? {
                let (kind, payload) = merger.message();
                if !(is_bottom && kind == Kind::Delete) {
                    sink.add(merger.key(), kind, payload)?;
                }
            }
            Ok(())
        });
        self.count.fetch_add(1, Relaxed);
        match (outputs, fault) {
            (Err(Error::Damaged(_)), Some((source, fault))) => {
                Ok(set_apart(source.map(|source| opened[source]), &fault))
            }
            (outputs, _) => outputs,
        }
    }
}
