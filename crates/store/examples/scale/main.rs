//! Measures what grows with a volume: memory, opening, a sync and a round of upkeep, at 10 GB and at 10 TB.
//!
//! These follow the skeleton and not the data. So each store here has as many leaves as the volume that it stands for,
//! the same fan-out and keys like a volume's, but leaves of only a kilobyte.
//!
//! ```sh
//! cargo run --release -p pandofs-store --example scale
//! ```

mod heap;
mod sparse;

use std::time::Duration;

use pandofs_store::{Batch, Compression, Options, Result, Stats, Store};
use rustix::time::{ClockId, clock_gettime};

use sparse::SparseDevice;

const LEAF_BYTES: usize = 1024;
/// Enough that a run keeps its index on the device, as a real one does.
const BLOCKS_PER_LEAF: u64 = 8;
/// A clone's source is a project, which stands for up to two gibibytes.
const LEAVES_PER_PROJECT: u64 = 64;
const RECORDS_PER_PROJECT: u64 = 4;
const SAMPLES: u64 = 101;
/// How many blocks change before a round of upkeep.
const ROUND_WRITES: u64 = 16;

struct Model {
    name: &'static str,
    leaves: u64,
    clones: u64,
}

/// The leaf sizes are those that volumes of these sizes get by default.
const MODELS: [Model; 2] = [
    Model { name: "10 GB", leaves: 10_000_000_000 >> 22, clones: 10 },
    Model { name: "10 TB", leaves: 10_000_000_000_000 >> 25, clones: 10_000 },
];

fn options() -> Options {
    let shape = Options::default().leaf_bytes(LEAF_BYTES).block_bytes(64).compression(Compression::None);
    // A small cache leaves the heap to the skeleton.
    shape.background(false).table_bytes(1 << 20).cache_bytes(4 << 20)
}

fn prefix(family: char, tree: &str, number: u64) -> String {
    format!("{family}t\0home\0{tree}\0project-{number:06}\0")
}

fn block_key(tree: &str, number: u64, block: u64) -> String {
    let file = block / BLOCKS_PER_LEAF;
    format!("{}source\0module-{:02}\0file-{file:03}.dat\0\0b{block:03}", prefix('D', tree, number), file / 8)
}

fn block() -> Vec<u8> {
    // Its key takes the other half of its share of a leaf.
    vec![7; LEAF_BYTES / BLOCKS_PER_LEAF as usize / 2]
}

impl Model {
    fn projects(&self) -> u64 {
        self.leaves.div_ceil(LEAVES_PER_PROJECT)
    }

    fn build(&self, device: SparseDevice, random: &mut fastrand::Rng) -> Result<()> {
        let (store, blocks) = (Store::create_on(device, options())?, LEAVES_PER_PROJECT * BLOCKS_PER_LEAF);
        let data = (0..self.projects() * blocks).map(|at| block_key("projects", at / blocks, at % blocks));
        let records = (0..self.projects() * RECORDS_PER_PROJECT)
            .map(|at| format!("{}\0{}", prefix('M', "projects", at / RECORDS_PER_PROJECT), at % RECORDS_PER_PROJECT));
        store.load(data.chain(records).map(|key| Ok((key, block()))))?;
        for clone in 0..self.clones {
            let (mut batch, source) = (Batch::new(), random.u64(..self.projects()));
            for family in ['D', 'M'] {
                batch.clone_prefix(prefix(family, "projects", source), prefix(family, "clones", clone));
            }
            batch.put(block_key("clones", clone, random.u64(..blocks)), block());
            store.write(batch)?;
        }
        store.reclaim()?;
        store.close()
    }

    fn overwrite(&self, store: &Store, random: &mut fastrand::Rng) -> Result<()> {
        let block_number = random.u64(..LEAVES_PER_PROJECT * BLOCKS_PER_LEAF);
        store.put(block_key("projects", random.u64(..self.projects()), block_number), block())
    }

    fn measure(&self) -> Result<()> {
        let (device, random) = (SparseDevice::default(), &mut fastrand::Rng::with_seed(0));
        self.build(device.clone(), random)?;
        println!("{} with {} clones", self.name, self.clones);

        let (heap_bytes, started) = (heap::bytes(), processor_time());
        let store = Store::open_on(device.clone(), options())?;
        let Stats { reads, read_bytes, .. } = store.stats();
        println!("  open: {:.1?}, {reads} reads of {read_bytes} bytes", processor_time() - started);
        let grown_mib = || heap::bytes().saturating_sub(heap_bytes) as f64 / f64::from(1 << 20);
        println!("  heap after opening: {:.1} MiB", grown_mib());
        println!("  first round of upkeep: {}", Cost::of(&store, || store.reclaim())?);
        println!("  heap after that: {:.1} MiB", grown_mib());

        let mut median = |writes: u64, work: &dyn Fn() -> Result<()>| -> Result<String> {
            let mut costs = Vec::new();
            for _ in 0..SAMPLES {
                (0..writes).try_for_each(|_| self.overwrite(&store, random))?;
                costs.push(Cost::of(&store, work)?);
            }
            costs.sort();
            Ok(format!("median {}; worst {}", costs[costs.len() / 2], costs[costs.len() - 1]))
        };
        println!("  sync of one write: {}", median(1, &|| store.sync())?);
        println!("  upkeep after {ROUND_WRITES} writes: {}", median(ROUND_WRITES, &|| store.reclaim())?);
        let info = store.info();
        println!("  height {}, {} nodes, {} leaves, {} runs", info.height, info.nodes, info.leaves, info.runs);
        store.close()
    }
}

/// The store has no threads, so this is all of its work, and none of what else the machine does.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("processor time is not negative")
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    time: Duration,
    requests: u64,
    written_bytes: u64,
}

impl Cost {
    fn of(store: &Store, work: impl FnOnce() -> Result<()>) -> Result<Cost> {
        let (before, started) = (store.stats(), processor_time());
        work()?;
        let (time, after) = (processor_time() - started, store.stats());
        let requests = |stats: Stats| stats.reads + stats.writes + stats.flushes;
        let written_bytes = after.written_bytes - before.written_bytes;
        Ok(Cost { time, requests: requests(after) - requests(before), written_bytes })
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:.1?}, {} requests, {} bytes written", self.time, self.requests, self.written_bytes)
    }
}

fn main() -> Result<()> {
    MODELS.iter().try_for_each(Model::measure)
}
