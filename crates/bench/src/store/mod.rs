//! The `store` command: the key-value store beside its peers.

mod data;
mod engines;
pub mod job;
pub mod shape;
mod workload;
mod zipf;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::cgroup::Group;
use crate::chart::Chart;
use crate::system::{self, name};
use engines::{Kind, Settings, Shape};
use job::{Job, Outcome};
use workload::Workload;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these engines
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Kind>,
    /// Only these workloads; what they depend on runs too, and is not reported
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    #[command(flatten)]
    conditions: Conditions,
}

/// What `store` and `shape` have in common.
#[derive(clap::Args)]
struct Conditions {
    /// Multiplies the six million records, and the time of the timed workloads
    #[arg(long, default_value = "1", value_parser = system::parse_scale)]
    scale: f64,
    /// The memory of each engine, its page cache included
    #[arg(long, default_value = "256", value_parser = clap::value_parser!(u64).range(64..1 << 30))]
    memory_mib: u64,
    /// Where the stores are made; it should be on a disk
    #[arg(long, default_value = "/var/tmp")]
    directory: PathBuf,
    /// A directory to write the full report and the plot to
    #[arg(long)]
    output: Option<PathBuf>,
    /// Prints JSON, and sends the tables to standard error
    #[arg(long)]
    json: bool,
}

impl Conditions {
    /// Fails early if the report could not be written, and returns whether memory can be limited.
    fn prepare(&self) -> Result<bool> {
        self.output.as_ref().map(std::fs::create_dir_all).transpose()?;
        let trial = Group::with_memory(self.memory_mib << 20).inspect_err(|error| {
            eprintln!("warning: {error:#}");
            eprintln!("warning: memory is not limited, which favours engines that use the page cache; run as root");
        });
        Ok(trial.is_ok())
    }

    fn run(&self, engine: Kind, shape: Option<Shape>, workloads: &[Workload], limit: bool) -> Result<Vec<Outcome>> {
        let (scratch, memory_bytes) = (system::scratch_directory(&self.directory)?, self.memory_mib << 20);
        let group = limit.then(|| Group::with_memory(memory_bytes)).transpose()?;
        let job = Job {
            engine,
            settings: Settings { directory: scratch.path().join("store"), memory_bytes, shape },
            workloads: workloads.to_vec(),
            scale: self.scale,
            group: group.as_ref().map(|group| group.path.clone()),
        };
        job.run(&shape.map_or(name(engine), |shape| shape.to_string()))
    }

    /// `--json` prints the first chart.
    fn report(&self, command: &str, charts: &[Chart], runs: &[(String, Vec<Outcome>)], limited: bool) -> Result<()> {
        let tables: String = charts.iter().map(Chart::to_string).collect();
        if self.json {
            eprint!("{tables}");
            println!("{:#}", charts[0].to_json());
        } else {
            print!("{tables}");
        }
        let Some(output) = &self.output else { return Ok(()) };
        let report = json!({
            "machine": system::machine()?,
            "scale": self.scale,
            "memory_mib": self.memory_mib,
            "memory_is_limited": limited,
            "runs": runs.iter().map(|(label, outcomes)| (label.clone(), json!(outcomes))).collect::<serde_json::Value>(),
        });
        system::write(output.join(format!("{command}.json")), format!("{report:#}\n"))
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (engines, reported) = (system::chosen(&arguments.engines), system::chosen(&arguments.workloads));
    engines.iter().try_for_each(|engine| engine.check_installed())?;
    let mut needed = [&reported[..], &[Workload::Insert]].concat();
    needed.extend(reported.contains(&Workload::GetAfterUpserts).then_some(Workload::Upsert));
    let (conditions, needed) = (&arguments.conditions, system::chosen(&needed));
    let is_limited = conditions.prepare()?;

    // The failure of one engine is no reason to lose the figures of the others.
    let (mut runs, mut failures) = (Vec::new(), Vec::new());
    for engine in engines {
        match conditions.run(engine, None, &needed, is_limited) {
            Ok(mut outcomes) => {
                outcomes.retain(|outcome| reported.contains(&outcome.workload));
                runs.push((name(engine), outcomes));
            }
            Err(error) => failures.push(format!("{error:#}")),
        }
        system::check_interrupt()?;
    }

    let charts = charts(&runs);
    conditions.report("store", &charts, &runs, is_limited)?;
    if let Some(output) = &conditions.output {
        crate::plot::bars(&charts[0], &output.join("store.svg"))?;
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

fn charts(runs: &[(String, Vec<Outcome>)]) -> [Chart; 5] {
    let chart = |title, figure: fn(&Outcome) -> Option<f64>| {
        let outcomes = runs.iter().flat_map(|(engine, outcomes)| outcomes.iter().map(move |outcome| (engine, outcome)));
        let cells =
            outcomes.filter_map(|(engine, outcome)| Some((name(outcome.workload), engine.clone(), figure(outcome)?)));
        Chart::new(title, cells)
    };
    let rates = chart("Operations a second (more is better)", |outcome| Some(outcome.per_second()));
    let leads = rates.rows.iter().flat_map(|row| rates.columns.iter().map(move |column| (row, column)));
    let leads = leads.filter(|(_, column)| *column != "pandofs").filter_map(|(row, column)| {
        Some((row.clone(), column.clone(), rates.get(row, "pandofs")? / rates.get(row, column)?))
    });
    let leads = Chart::new("The rate of pandofs over each peer's", leads);
    [
        rates,
        leads,
        chart("Bytes written to the device for each byte given", Outcome::write_amplification),
        chart("Space afterwards, for each byte of keys and values", |outcome| {
            outcome.write_amplification().map(|_| outcome.space_amplification)
        }),
        chart("Cut short as too slow, after this many operations", |outcome| {
            outcome.is_cut_short.then_some(outcome.operations as f64)
        }),
    ]
}
