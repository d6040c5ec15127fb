//! The figures of all trials, as tables, JSON and plots.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::trial::{Figure, Unit};
use crate::chart::Chart;
use crate::{plot, system};

/// Btrfs with zstd is there to show how much of a lead is compression, and is not among these.
const PEERS: [&str; 4] = ["ext4", "xfs", "btrfs", "overlayfs"];

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub disk: String,
    pub file_system: String,
    #[serde(flatten)]
    pub figure: Figure,
}

pub struct Report {
    pub disks: Vec<String>,
    pub samples: Vec<Sample>,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

impl Report {
    /// The median over the runs, and over the rounds of a workload that has them.
    fn medians(&self, disk: &str, title: &str, pick: impl Fn(&Figure) -> Option<f64>) -> Chart {
        let mut cells: Vec<(&String, &String, Vec<f64>)> = Vec::new();
        for Sample { file_system, figure, .. } in self.samples.iter().filter(|sample| sample.disk == disk) {
            let Some(value) = pick(figure) else { continue };
            match cells.iter_mut().find(|cell| (cell.0, cell.1) == (&figure.row, file_system)) {
                Some(cell) => cell.2.push(value),
                None => cells.push((&figure.row, file_system, vec![value])),
            }
        }
        let cells = cells.into_iter().map(|(row, column, values)| (row.clone(), column.clone(), median(values)));
        Chart::new(format!("{title}, on the {disk} disk"), cells)
    }

    /// Each chart with the name that its plot and its JSON go by.
    fn charts(&self, disk: &str) -> Vec<(&'static str, Chart)> {
        let of_unit = |title, unit| self.medians(disk, title, |figure| (figure.unit == unit).then_some(figure.value));
        let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        let mut charts = vec![
            ("seconds", of_unit("Seconds (less is better)", Unit::Seconds)),
            ("latency", of_unit("Milliseconds (less is better)", Unit::Milliseconds)),
            ("rate", of_unit("Operations a second (more is better)", Unit::PerSecond)),
            ("space", of_unit("KiB (less is better)", Unit::Kib)),
            ("reads", self.medians(disk, "Read requests", |figure| Some(figure.traffic?.reads as f64))),
            ("written", self.medians(disk, "MiB written", |figure| Some(mib(figure.traffic?.written_bytes)))),
            ("memory", self.medians(disk, "The server's peak MiB", |figure| figure.server_peak_bytes.map(mib))),
            ("lead", self.leads(disk)),
        ];
        charts.retain(|(_, chart)| !chart.rows.is_empty());
        charts
    }

    fn leads(&self, disk: &str) -> Chart {
        let cost = |figure: &Figure| if figure.unit == Unit::PerSecond { figure.value.recip() } else { figure.value };
        let costs = self.medians(disk, "The cost of the best peer over that of pandofs", |figure| Some(cost(figure)));
        let leads = costs.rows.iter().filter_map(|row| {
            let best = PEERS.iter().filter_map(|peer| costs.get(row, peer)).reduce(f64::min)?;
            Some((row.clone(), "lead".to_owned(), best / costs.get(row, "pandofs").filter(|ours| *ours > 0.0)?))
        });
        Chart::new(costs.title.as_str(), leads)
    }

    /// The leads in time and in space, with a column for each disk.
    fn overview(&self) -> Chart {
        let is_cost = |row: &String| {
            let mut figures = self.samples.iter().map(|sample| &sample.figure);
            figures.any(|figure| figure.row == *row && matches!(figure.unit, Unit::Seconds | Unit::Kib))
        };
        let mut cells = Vec::new();
        for disk in &self.disks {
            let leads = self.leads(disk);
            let cell = |row: &String| Some((row.clone(), format!("{disk} disk"), leads.get(row, "lead")?));
            cells.extend(leads.rows.iter().filter(|row| is_cost(row)).filter_map(cell));
        }
        Chart::new("The lead of pandofs over the best of ext4, XFS, Btrfs and overlayfs", cells)
    }

    /// Joins the samples of saved reports.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut report = Self { disks: Vec::new(), samples: Vec::new() };
        for path in paths {
            let samples = |text: String| Vec::deserialize(&serde_json::from_str::<Value>(&text)?["samples"]);
            report.samples.extend(samples(system::read(path)?).with_context(|| path.display().to_string())?);
        }
        for sample in &report.samples {
            if !report.disks.contains(&sample.disk) {
                report.disks.push(sample.disk.clone());
            }
        }
        Ok(report)
    }

    pub fn tables(&self) -> String {
        self.disks.iter().flat_map(|disk| self.charts(disk)).map(|(_, chart)| chart.to_string()).collect()
    }

    /// `{disk: {chart: {row: {file system: median}}}}`
    pub fn to_json(&self) -> Value {
        let of_disk = |disk| self.charts(disk).iter().map(|(name, chart)| (*name, chart.to_json())).collect::<Value>();
        self.disks.iter().map(|disk| (disk.clone(), of_disk(disk))).collect()
    }

    pub fn save(&self, directory: &Path, scale: f64) -> Result<()> {
        let (machine, medians) = (system::machine()?, self.to_json());
        let report = json!({ "machine": machine, "scale": scale, "medians": medians, "samples": self.samples });
        system::write(directory.join("fs.json"), format!("{report:#}\n"))?;
        self.draw(directory)
    }

    pub fn draw(&self, directory: &Path) -> Result<()> {
        for disk in &self.disks {
            for (name, chart) in self.charts(disk).iter().filter(|(_, chart)| chart.columns.len() > 1) {
                plot::bars(chart, &directory.join(format!("fs-{disk}-{name}.svg")))?;
            }
        }
        plot::leads(&self.overview(), &directory.join("fs-leads.svg"))
    }
}
