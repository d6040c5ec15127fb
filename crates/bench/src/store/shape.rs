//! The `shape` command: what fan-out and node size do to the cost of inserts and of queries.

use anyhow::Result;

use super::Conditions;
use super::engines::{Kind, Shape};
use super::workload::Workload;
use crate::chart::Chart;
use crate::system::name;

#[derive(clap::Args)]
pub struct Arguments {
    /// The fan-outs to try with leaves of the default size
    #[arg(long, value_delimiter = ',', default_value = "4,8,16,32,64")]
    fanouts: Vec<usize>,
    /// The leaf sizes to try with the default fan-out
    #[arg(long, value_delimiter = ',', default_value = "256,1024,8192")]
    leaves_kib: Vec<usize>,
    #[command(flatten)]
    conditions: Conditions,
}

const DEFAULT: Shape = Shape { fanout: 16, leaf_kib: 4096 };

pub fn run(arguments: &Arguments) -> Result<()> {
    let conditions = &arguments.conditions;
    let is_limited = conditions.prepare()?;
    let by_fanout = arguments.fanouts.iter().map(|&fanout| Shape { fanout, ..DEFAULT });
    let by_leaf = arguments.leaves_kib.iter().map(|&leaf_kib| Shape { leaf_kib, ..DEFAULT });

    let (mut runs, mut cells) = (Vec::new(), Vec::new());
    for shape in by_fanout.chain(by_leaf) {
        let workloads = [Workload::Insert, Workload::Get, Workload::ScanShort];
        let outcomes = conditions.run(Kind::Pandofs, Some(shape), &workloads, is_limited)?;
        let times =
            outcomes.iter().map(|outcome| (format!("{} µs", name(outcome.workload)), 1e6 / outcome.per_second()));
        let amplification = outcomes[0].write_amplification().map(|figure| ("write amp.".to_owned(), figure));
        cells.extend(times.chain(amplification).map(|(column, figure)| (shape.to_string(), column, figure)));
        runs.push((shape.to_string(), outcomes));
    }

    let charts = [Chart::new("The cost of an operation by fan-out and leaf size (less is better)", cells)];
    conditions.report("shape", &charts, &runs, is_limited)?;
    let Some(output) = &conditions.output else { return Ok(()) };
    crate::plot::scatter(&charts[0], "insert µs", "get µs", &output.join("shape.svg"))
}
