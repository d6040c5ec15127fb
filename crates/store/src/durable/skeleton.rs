//! The skeleton as records. Each run and node is numbered by its place among them, and comes before its first use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::codec::{Decoder, Encode};
use crate::error::{Error, Result, ensure};
use crate::options::Shape;
use crate::range::{Range, Translation};
use crate::run::{Run, Size};
use crate::tree::{Draft, Edge, Layer, Node, Slice, SliceState, Tree};

const RUN: u8 = 0;
const NODE: u8 = 1;
const TREE: u8 = 2;

const MEASURED_SLICE: u8 = 0;
const UNMEASURED_SLICE: u8 = 1;
const ERASE: u8 = 2;
const GOTO: u8 = 3;

/// Far above any height that clones are allowed to make, and low enough for walks to recurse.
const MAX_HEIGHT: usize = 512;

/// The names of the merge functions that upserts have used, by id.
pub(crate) type Declared = BTreeMap<u8, String>;

/// How far the numbering of one manifest has come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Numbering {
    /// Tells the marks that this manifest leaves on runs and nodes from those of the manifests before it.
    epoch: u64,
    runs: u64,
    pub nodes: u64,
}

impl Numbering {
    pub(crate) fn restarted(self) -> Self {
        Self { epoch: self.epoch + 1, runs: 0, nodes: 0 }
    }

    fn number(&self, saved_as: &AtomicU64) -> Option<u64> {
        let mark = saved_as.load(Relaxed);
        (mark >> 32 == self.epoch).then_some(mark & u64::from(u32::MAX))
    }

    fn mark(epoch: u64, counter: &mut u64, saved_as: &AtomicU64) -> u64 {
        saved_as.store(epoch << 32 | *counter, Relaxed);
        std::mem::replace(counter, *counter + 1)
    }

    /// Records for `tree` and whatever in it has no number yet.
    pub(crate) fn encode(&mut self, tree: &Tree, declared: &Declared) -> Vec<u8> {
        let (mut out, mut record) = (Vec::new(), vec![TREE]);
        self.encode_contents(&tree.inbox, tree.root.as_slice(), &mut record, &mut out);
        record.count(declared.len());
        for (id, name) in declared {
            record.push(*id);
            record.string(name.as_bytes());
        }
        out.extend(record);
        out
    }

    fn encode_contents(&mut self, layers: &[Layer], edges: &[Edge], record: &mut Vec<u8>, out: &mut Vec<u8>) {
        record.count(layers.len());
        for layer in layers {
            match layer {
                Layer::Slice(slice) => {
                    // Damage is not stored. It may have passed, and otherwise it is found again.
                    record.push(if slice.state == SliceState::Measured { MEASURED_SLICE } else { UNMEASURED_SLICE });
                    record.varint(self.run_number(&slice.run, out));
                    slice.range.encode(record);
                    record.count(slice.translation.strip);
                    record.string(&slice.translation.prefix);
                    slice.size.encode(record);
                }
                Layer::Erase(ranges) => {
                    record.push(ERASE);
                    record.count(ranges.len());
                    ranges.iter().for_each(|range| range.encode(record));
                }
                Layer::Goto(edge) => {
                    record.push(GOTO);
                    self.encode_edge(edge, record, out);
                }
            }
        }
        record.count(edges.len());
        edges.iter().for_each(|edge| self.encode_edge(edge, record, out));
    }

    fn encode_edge(&mut self, edge: &Edge, record: &mut Vec<u8>, out: &mut Vec<u8>) {
        record.varint(self.node_number(&edge.node, out));
        record.string(edge.prefix());
    }

    fn run_number(&mut self, run: &Run, out: &mut Vec<u8>) -> u64 {
        self.number(&run.saved_as).unwrap_or_else(|| {
            out.push(RUN);
            run.encode(out);
            Self::mark(self.epoch, &mut self.runs, &run.saved_as)
        })
    }

    fn node_number(&mut self, node: &Node, out: &mut Vec<u8>) -> u64 {
        self.number(&node.saved_as).unwrap_or_else(|| {
            let mut record = vec![NODE];
            record.count(node.height);
            self.encode_contents(&node.layers, &node.edges, &mut record, out);
            out.extend(record);
            Self::mark(self.epoch, &mut self.nodes, &node.saved_as)
        })
    }
}

/// What the records so far describe.
pub(crate) struct Loader {
    shape: Shape,
    runs: Vec<Arc<Run>>,
    nodes: Vec<Arc<Node>>,
    pub numbering: Numbering,
    pub tree: Tree,
    pub declared: Declared,
}

impl Loader {
    pub(crate) fn new(shape: Shape) -> Self {
        let (numbering, tree, declared) = (Numbering::default().restarted(), Tree::default(), Declared::new());
        Self { shape, runs: Vec::new(), nodes: Vec::new(), numbering, tree, declared }
    }

    pub(crate) fn load(&mut self, records: &[u8]) -> Result<()> {
        let input = &mut Decoder(records);
        while !input.is_empty() {
            match input.byte()? {
                RUN => {
                    let run = Run::decode(input)?;
                    Numbering::mark(self.numbering.epoch, &mut self.numbering.runs, &run.saved_as);
                    self.runs.push(Arc::new(run));
                }
                NODE => {
                    let height = input.at_most(MAX_HEIGHT)?;
                    let (layers, edges) = self.contents(input)?;
                    let draft = Draft { height, layers, edges };
                    draft.verify()?;
                    let edge = draft.close(self.shape).filter(|edge| edge.prefix().is_empty());
                    let node = edge.ok_or_else(|| Error::damaged("a node is empty or not lifted"))?.node;
                    Numbering::mark(self.numbering.epoch, &mut self.numbering.nodes, &node.saved_as);
                    self.nodes.push(node);
                }
                TREE => {
                    let (inbox, mut edges) = self.contents(input)?;
                    inbox.iter().try_for_each(Layer::verify)?;
                    ensure(edges.len() <= 1, "a tree has two roots")?;
                    self.tree = Tree { inbox, root: edges.pop() };
                    let name =
                        |input: &mut Decoder<'_>| Ok((input.byte()?, String::from_utf8_lossy(input.string()?).into()));
                    self.declared = input.list(name)?.into_iter().collect();
                }
                _ => return Err(Error::damaged("a record of the skeleton is of no known kind")),
            }
        }
        Ok(())
    }

    fn contents(&self, input: &mut Decoder<'_>) -> Result<(Vec<Layer>, Vec<Edge>)> {
        Ok((input.list(|input| self.layer(input))?, input.list(|input| self.edge(input))?))
    }

    fn layer(&self, input: &mut Decoder<'_>) -> Result<Layer> {
        Ok(match input.byte()? {
            code @ (MEASURED_SLICE | UNMEASURED_SLICE) => Layer::Slice(Slice {
                run: numbered(&self.runs, input)?,
                range: Range::decode(input)?,
                translation: Translation { strip: input.at_most(usize::MAX)?, prefix: input.string()?.to_vec() },
                size: Size::decode(input)?,
                state: if code == MEASURED_SLICE { SliceState::Measured } else { SliceState::Unmeasured },
            }),
            ERASE => Layer::Erase(input.list(Range::decode)?),
            GOTO => Layer::Goto(self.edge(input)?),
            _ => return Err(Error::damaged("a layer is of no known kind")),
        })
    }

    fn edge(&self, input: &mut Decoder<'_>) -> Result<Edge> {
        let node = numbered(&self.nodes, input)?;
        Ok(Edge::new(input.string()?, node))
    }
}

fn numbered<T>(items: &[Arc<T>], input: &mut Decoder<'_>) -> Result<Arc<T>> {
    items.get(input.at_most(usize::MAX)?).cloned().ok_or_else(|| Error::damaged("a record names one that is missing"))
}
